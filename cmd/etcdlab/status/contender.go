package status

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/locks"
)

// Origin is the value that "etcdlab lock" gives its key. It leaves out the job's arguments, which may hold secrets.
type Origin struct {
	Host    string    `json:"host,omitempty"`
	PID     int       `json:"pid,omitempty"`
	Started time.Time `json:"started,omitzero"`
}

// OwnOrigin describes this process.
func OwnOrigin() Origin {
	host, _ := os.Hostname() // A lock works without it.
	return Origin{Host: host, PID: os.Getpid(), Started: time.Now().UTC().Truncate(time.Second)}
}

func (o Origin) String() string {
	text, _ := json.Marshal(o) // It fails only for a clock that is past the year 9999.
	return string(text)
}

// Contender is a holder or a waiter. Its Origin is empty unless "etcdlab lock" wrote its key.
type Contender struct {
	Origin
	Key      string `json:"key"`
	Lease    string `json:"lease"`
	Revision int64  `json:"revision"`
	Value    string `json:"value"`
	holds    bool
}

// Contenders returns the holders of a lock, and then its waiters in order.
func Contenders(ctx context.Context, client *clientv3.Client, name string) ([]Contender, error) {
	listed, err := locks.Contenders(ctx, client, name)
	var all []Contender
	for _, found := range listed {
		c := Contender{Key: found.Key, Lease: LeaseText(found.Lease), Revision: int64(found.Token), Value: found.Value, holds: found.Holds}
		if json.Unmarshal([]byte(c.Value), &c.Origin) != nil || c.PID == 0 {
			c.Origin = Origin{}
		}
		all = append(all, c)
	}
	return all, err
}

// LeaseText is a lease's ID as etcdctl writes it.
func LeaseText(lease clientv3.LeaseID) string { return fmt.Sprintf("%016x", lease) }

// String names a contender within a sentence.
func (c Contender) String() string {
	switch {
	case c.PID != 0:
		return fmt.Sprintf("pid %d on %s (started %s)", c.PID, printable(c.Host), c.Started.Format(time.RFC3339))
	case c.Value != "":
		return fmt.Sprintf("%s (lease %s)", printable(c.Value), c.Lease)
	default:
		return "lease " + c.Lease
	}
}

// printable makes somebody else's text short, and safe to show on one line of a terminal.
func printable(text string) string {
	const longest = 80
	short := fmt.Sprintf("%.*s", longest, text)
	if short != text {
		short += "…"
	}
	if quoted := strconv.Quote(short); quoted[1:len(quoted)-1] != short {
		return quoted
	}
	return short
}
