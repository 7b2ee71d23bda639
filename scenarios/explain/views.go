package explain

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/retry"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/words"
)

// keyView shows the keys, oldest first, and marks what has changed since it last did.
type keyView struct {
	*demo
	last map[string]*mvccpb.KeyValue
}

func (v *keyView) show() (string, error) {
	resp, err := retry.Do(v.ctx, func(ctx context.Context) (*clientv3.GetResponse, error) {
		return v.viewer.Get(ctx, "", clientv3.WithPrefix())
	})
	if err != nil {
		return "", err
	}
	before, now := v.last, map[string]*mvccpb.KeyValue{}
	for _, kv := range resp.Kvs {
		now[string(kv.Key)] = kv
	}
	v.last = now
	either := map[string]*mvccpb.KeyValue{}
	maps.Copy(either, before)
	maps.Copy(either, now)
	title := fmt.Sprintf("Keys at revision %d:", resp.Header.Revision)
	if len(either) == 0 {
		return hang(indent, title+" none"), nil
	}

	rows := [][]string{{"KEY", "VALUE", "CREATE", "MOD", "VERSION", "LEASE", ""}}
	for _, kv := range slices.SortedFunc(maps.Values(either), byAge) {
		key := string(kv.Key)
		if now[key] == nil {
			rows = append(rows, []string{shorten(key), "", "", "", "", "", "<- deleted"})
			continue
		}
		mark := ""
		if kv.CreateRevision != before[key].GetCreateRevision() {
			mark = "<- new"
		} else if kv.ModRevision != before[key].GetModRevision() {
			mark = "<- changed"
		}
		rows = append(rows, []string{
			shorten(key), cmp.Or(string(kv.Value), `""`), fmt.Sprint(kv.CreateRevision), fmt.Sprint(kv.ModRevision), fmt.Sprint(kv.Version),
			cmp.Or(words.When(kv.Lease != 0, shorten(fmt.Sprintf("%x", kv.Lease))), "-"), mark,
		})
	}
	return table(title, rows), nil
}

func byAge(a, b *mvccpb.KeyValue) int {
	return cmp.Or(cmp.Compare(a.CreateRevision, b.CreateRevision), slices.Compare(a.Key, b.Key))
}

// memberView shows what each member says of itself, and its own copy of the raft topic's key.
type memberView struct {
	*demo
	last map[*lab.Member][]string
}

func (v *memberView) show() (string, error) {
	rows := [][]string{{"MEMBER", "ROLE", "TERM", "COMMITTED", "APPLIED", "COPY OF " + raftKey, ""}}
	now := map[*lab.Member][]string{}
	for _, m := range v.lab.Members() {
		row, err := v.ask(m)
		if err != nil {
			return "", err
		}
		now[m] = row
		mark := ""
		if before, known := v.last[m]; v.last != nil && !known {
			mark = "<- new"
		} else if known && !slices.Equal(before, row) {
			mark = "<- changed"
		}
		rows = append(rows, append(slices.Clip(row), mark))
	}
	v.last = now
	return table("Members, each asked on its own:", rows), nil
}

func (v *memberView) ask(m *lab.Member) ([]string, error) {
	status := m.Status(v.ctx)
	if status.State == lab.Silent {
		return []string{m.Name, "no answer", "", "", "", ""}, nil
	}
	client, err := v.connect(lab.Via(m.Endpoint))
	if err != nil {
		return nil, err
	}
	own, err := client.Get(v.ctx, raftKey, clientv3.WithSerializable())
	if err != nil {
		return nil, err
	}
	value := "-"
	for _, kv := range own.Kvs {
		value = string(kv.Value)
	}
	return []string{m.Name, string(status.State), fmt.Sprint(status.Term), fmt.Sprint(status.Committed), fmt.Sprint(status.Applied), value}, nil
}
