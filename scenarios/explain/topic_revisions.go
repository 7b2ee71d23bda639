package explain

import (
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

var revisionsTopic = Topic{Name: "revisions", Summary: "put, get and delete; reading the past; compaction", script: func(d *demo) []step {
	a := d.client("A")
	var first, latest int64
	put := func(key, value string, revision *int64) error {
		resp, err := a.Put(d.ctx, key, value)
		if err == nil {
			*revision = resp.Header.Revision
		}
		return err
	}
	steps := []step{
		{"Client A puts a key. etcd numbers all its writes with one counter, the revision, which is 1 in an empty store. The key records the revision that created it (CREATE) and the last that modified it (MOD).",
			func() error { return put("color", "red", &first) }},
		{"Another key takes the next revision: the counter belongs to the whole store.",
			func() error { return a.put("size", "small") }},
		{"Writing the first key again moves its MOD, but not its CREATE. VERSION counts the writes to this one key.",
			func() error { return a.put("color", "blue") }},
		{"A get returns the latest value. It writes nothing, so the revision stays.",
			func() error { return a.get("color") }},
		{"A delete is a write too, and takes a revision.",
			func() error { _, err := a.Delete(d.ctx, "color"); return err }},
		{"etcd keeps the history, so a get that names an old revision still finds the key as it was then.",
			func() error { return a.get("color", clientv3.WithRev(first)) }},
		{"Put again, the key starts a new life: a new CREATE, and VERSION 1.",
			func() error { return put("color", "green", &latest) }},
	}
	if len(d.lab.Members()) == 0 {
		return append(steps, step{"Compaction would now free the history before a revision. It affects every key of a cluster, so it is shown only without --endpoints.",
			func() error { return nil }})
	}
	return append(steps, step{"History takes space, until compaction drops all of it before some revision. The keys stay, but that past can no longer be read.",
		func() error {
			if _, err := a.Compact(d.ctx, latest); err != nil {
				return err
			}
			return refused(a.get("color", clientv3.WithRev(first)), rpctypes.ErrCompacted)
		}})
}}
