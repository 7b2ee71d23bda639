package status

import (
	"context"
	"fmt"
	"time"
	"unicode/utf8"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/claim"
)

// Record is a key without its value.
type Record struct {
	Key string `json:"key"`
	// KeyBytes is set if the key is not UTF-8, which a JSON string cannot carry.
	KeyBytes []byte `json:"key_base64,omitempty"`
	Lease    string `json:"lease"`
	Revision int64  `json:"revision,omitempty"`
	Lifetime
	// BlockedBy is the oldest key in its way that is no contender.
	BlockedBy string `json:"blocked_by,omitempty"`
	// Unsure marks a holder that may really be waiting, or be data.
	Unsure bool `json:"unsure,omitempty"`
	lease  int64
}

func newRecord(key string, lease int64) Record {
	return Record{Key: key, KeyBytes: unlessText(key), Lease: LeaseText(clientv3.LeaseID(lease)), lease: lease}
}

func unlessText(text string) []byte {
	if utf8.ValidString(text) {
		return nil
	}
	return []byte(text)
}

func (e entry) record() Record {
	k := newRecord(string(e.Key), e.Lease)
	k.Revision = e.CreateRevision
	return k
}

// Contender is a holder, a waiter or an instance. Its Origin is empty unless "etcdlab lock" wrote its key.
type Contender struct {
	Origin
	Record
	Value      string `json:"value"`
	ValueBytes []byte `json:"value_base64,omitempty"`
}

func (p place) contender() Contender {
	c := Contender{Origin: originIn(p.Value), Record: p.record(), Value: claim.Value(p.KeyValue)}
	if c.ValueBytes = unlessText(c.Value); p.blocked() {
		c.BlockedBy = string(p.blocker.Key)
	}
	return c
}

func (q queue) holder(p place) Contender {
	c := p.contender()
	if c.Unsure = q.unsure(p); p.blocker != nil {
		c.BlockedBy = string(p.blocker.Key)
	}
	return c
}

// Contenders returns the queue of a name as "etcdlab lock" waits in it, oldest first.
func Contenders(ctx context.Context, client *clientv3.Client, name string) ([]Contender, error) {
	listed, err := claim.List(ctx, client, name)
	var all []Contender
	for _, kv := range listed {
		all = append(all, place{entry: entry{KeyValue: kv}}.contender())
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
		return fmt.Sprintf("%s (lease %s)", printable(c.Value), c.leaseCell())
	default:
		return "lease " + c.leaseCell()
	}
}
