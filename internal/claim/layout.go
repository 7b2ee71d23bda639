package claim

import (
	"fmt"
	"strconv"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// reserved is in no lock's name, so nobody else's keys are among a hand-off queue's.
const reserved = "/~handoff"

// A layout is the prefix of a hand-off queue's keys.
type layout string

func layoutOf(name string) layout { return layout(name + reserved + "/") }

func (l layout) nodes() string          { return string(l) + "node/" }
func (l layout) node(id nodeID) string  { return l.nodes() + string(id) }
func (l layout) inbox(id nodeID) string { return string(l) + "inbox/" + string(id) }
func (l layout) tail() string           { return string(l) + "tail" }

// rivals is the prefix of the nodes that cannot hold together with this one.
func (l layout) rivals(id nodeID) string {
	if id.writes() {
		return l.nodes()
	}
	return l.nodes() + "w"
}

// A nodeID is w<lease> or r<lease>-<n>. It says all that a scan needs, so that scans read keys only.
type nodeID string

func writerID(lease clientv3.LeaseID) nodeID        { return nodeID(fmt.Sprintf("w%x", lease)) }
func readerID(lease clientv3.LeaseID, n int) nodeID { return nodeID(fmt.Sprintf("r%x-%d", lease, n)) }

func (id nodeID) writes() bool { return strings.HasPrefix(string(id), "w") }

func (id nodeID) lease() clientv3.LeaseID {
	hex, _, _ := strings.Cut(strings.TrimLeft(string(id), "rw"), "-")
	lease, _ := strconv.ParseInt(hex, 16, 64)
	return clientv3.LeaseID(lease)
}

// A place tells a node from the earlier and later ones of the same ID.
type place struct {
	id      nodeID
	created int64
}

func (p place) writes() bool   { return p.id.writes() }
func (p place) String() string { return string(p.id) + "@" + strconv.FormatInt(p.created, 10) + " " }

// A baton lists places: first the one that it lets in, then the writers that follow it with nobody in between.
type baton string

// batonOf lists the writers at the start of a queue.
func batonOf(queue []place) baton {
	var b strings.Builder
	for _, p := range queue {
		if !p.writes() {
			break
		}
		b.WriteString(p.String())
	}
	return baton(b.String())
}

func (b baton) cut() (first place, rest baton) {
	head, tail, _ := strings.Cut(string(b), " ")
	id, revision, _ := strings.Cut(head, "@")
	created, _ := strconv.ParseInt(revision, 10, 64) // 0 is nobody's
	return place{nodeID(id), created}, baton(tail)
}
