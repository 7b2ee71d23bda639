package claim

import (
	"context"
	"strconv"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	// frontPage is how many keys a scan of the front reads, and so how many hand-offs share its cost.
	frontPage = 128
	// turnTime is how long a waiter counts on batons alone for each turn before its predecessor's.
	// In a queue that moves more slowly than that, the cost of a watch does not matter.
	turnTime = 25 * time.Millisecond
	// maxPatience bounds the delay when a baton does not come.
	maxPatience = 500 * time.Millisecond
)

func patienceFor(turns int64) time.Duration { return min(time.Duration(turns)*turnTime, maxPatience) }

// A baton lists keys, each as "<key under the prefix>@<create revision> ", that follow each other
// in the queue with nobody in between. The first is the one that it lets in.
type baton string

func (b baton) cut() (key string, created int64, rest baton) {
	head, tail, _ := strings.Cut(string(b), " ")
	key, revision, _ := strings.Cut(head, "@")
	created, _ = strconv.ParseInt(revision, 10, 64)
	return key, created, baton(tail)
}

// turnsUntil is about how many hand-offs there are until the key that was created at a revision, or 0 without a baton.
func (b baton) turnsUntil(created int64) (turns int64) {
	for at := int64(0); b != "" && at < created && patienceFor(turns) < maxPatience; turns++ {
		// Others may have joined between the baton's last key and this one. Only a few
		// are allowed for, since one of them may be of a kind that passes no batons.
		if _, at, b = b.cut(); b == "" && at < created {
			turns += min(created-at, firstPage)
		}
	}
	return turns
}

// pass writes the rest of the baton into its first key, if that still exists and takes batons.
func (b baton) pass(name string) clientv3.Op {
	key, created, rest := b.cut()
	key = Prefix(name) + key
	return clientv3.OpTxn(
		[]clientv3.Cmp{createdAt(key, created), clientv3.Compare(clientv3.Value(key), "=", takesBatons)},
		[]clientv3.Op{clientv3.OpPut(key, batonMark+string(rest), clientv3.WithIgnoreLease())},
		[]clientv3.Op{clientv3.OpGet(key, clientv3.WithKeysOnly())})
}

// missed reports whether a pass failed because its key had gone.
func (b baton) missed(pass *pb.TxnResponse) bool {
	_, created, _ := b.cut()
	return !pass.Succeeded && only(pass.Responses[0]).GetCreateRevision() != created
}

// front lists the oldest keys from a create revision on, up to the first reader, as of a revision
// from atLeast on. Batons are only for speed, so if it cannot, it lists none.
func (c *Claim) front(ctx context.Context, from, atLeast int64) baton {
	resp, err := readSince(ctx, c.slot.client, atLeast, func(opts ...clientv3.OpOption) []clientv3.Op {
		return []clientv3.Op{clientv3.OpGet(Prefix(c.name), append(opts, clientv3.WithPrefix(), clientv3.WithKeysOnly(), clientv3.WithLimit(frontPage),
			clientv3.WithMinCreateRev(from), clientv3.WithSort(clientv3.SortByCreateRevision, clientv3.SortAscend))...)}
	})
	if err != nil {
		return ""
	}
	var list []byte
	for _, kv := range resp.Responses[0].GetResponseRange().Kvs {
		if IsReader(c.name, kv) {
			break
		}
		if mayContend(c.name, kv) {
			list = append(append(list, kv.Key[len(Prefix(c.name)):]...), '@')
			list = append(strconv.AppendInt(list, kv.CreateRevision, 10), ' ')
		}
	}
	return baton(list)
}

// expectSuccessors is for a writer that has won after a wait. Unless it knows who is next, it finds
// out while it holds. Whoever joins after that finds only the holder ahead, and counts on no baton.
func (c *Claim) expectSuccessors(ctx context.Context, known baton) {
	successors := make(chan baton, 1)
	if c.successors = successors; known != "" {
		successors <- known
		return
	}
	go func() {
		ctx, cancel := context.WithTimeout(withValues(c.slot.session.Context(), ctx), maxPatience)
		defer cancel()
		successors <- c.front(ctx, c.created+1, c.seen)
	}()
}

// wake starts the batons again after the claim has left without passing one. It gives up after
// maxPatience, by when the waiters are looking for themselves.
func (c *Claim) wake(gone int64) {
	ctx, cancel := context.WithTimeout(c.slot.session.Context(), maxPatience)
	defer cancel()
	for {
		front := c.front(ctx, 0, gone)
		if _, first, _ := front.cut(); first < c.created { // nobody, or one that the claim did not keep out
			return
		}
		resp, err := send(ctx, c.slot.client, front.pass(c.name))
		if err != nil || !front.missed((*pb.TxnResponse)(resp)) {
			return
		}
		gone = resp.Header.Revision
	}
}
