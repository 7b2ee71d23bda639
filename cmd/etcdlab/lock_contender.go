package main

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

// origin is the value of lock's key. It leaves out the job's arguments, which may hold secrets.
type origin struct {
	Host    string    `json:"host,omitempty"`
	PID     int       `json:"pid,omitempty"`
	Started time.Time `json:"started,omitzero"`
}

func ownOrigin() origin {
	host, _ := os.Hostname() // A lock works without it.
	return origin{Host: host, PID: os.Getpid(), Started: time.Now().UTC().Truncate(time.Second)}
}

func (i origin) String() string {
	text, _ := json.Marshal(i) // It fails only for a clock that is past the year 9999.
	return string(text)
}

// contender is a holder or a waiter. The origin is empty unless its key is one of lock's.
type contender struct {
	origin
	Key      string `json:"key"`
	Lease    string `json:"lease"`
	Revision int64  `json:"revision"`
	Value    string `json:"value"`
	holds    bool
}

// listContenders returns the holders of a lock, and then its waiters in order.
func listContenders(ctx context.Context, client *clientv3.Client, name string) ([]contender, error) {
	listed, err := locks.Contenders(ctx, client, name)
	var all []contender
	for _, found := range listed {
		c := contender{Key: found.Key, Lease: leaseText(found.Lease), Revision: int64(found.Token), Value: found.Value, holds: found.Holds}
		if json.Unmarshal([]byte(c.Value), &c.origin) != nil || c.PID == 0 {
			c.origin = origin{}
		}
		all = append(all, c)
	}
	return all, err
}

// leaseText is a lease's ID as etcdctl writes it.
func leaseText(lease clientv3.LeaseID) string { return fmt.Sprintf("%016x", lease) }

// String names a contender within a sentence.
func (c contender) String() string {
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
