package explain

import (
	"context"
	"errors"
	"flag"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "12") // they mostly wait
	labtest.Main(m)
}

func noPause(context.Context) error { return nil }

// shows is what each topic must show, in this order, with its spacing taken out.
var shows = map[string][]string{
	"revisions": {`color red \d+ \d+ 1 - <- new`, `color blue \d+ \d+ 2 - <- changed`, `color <- deleted`, `← color = red`, `has been compacted`},
	"watch":     {`event at revision \d+: put config/color = blue`, `stops watching`, `event at revision \d+: put config/size`, `event at revision \d+: delete`},
	"lease":     {`renew lease \w{4} `, `lets the lease expire, [1-9]`, `a/address <- deleted a/status <- deleted`, `lease not found`, `revoke`, `b/status <- deleted`},
	"cas":       {`false, so .* counter = 1`, `counter 2 `, `A · holds`, `false, so`, `lock <- deleted`},
	"queue":     {`A · holds`, `B → watch lock/\w{4} `, `C → watch`, `B · holds`, `lets the lease expire, [1-9]`, `C · holds`},
	"fencing":   {`lets the lease expire, [1-9]`, `report by B`, `report by A`, `report by B`, `false, so`, `report by B`, `accepted`, `stale fencing token`},
	"election":  {`leads: nobody`, `leads: A`, `leads: B`, `lets the lease expire, [1-9]`, `leads: C`},
	"discovery": {`: none`, `: one:80`, `: one:80, two:80`, `: two:80`, `lets the lease expire, [1-9]`, `: none`},
	"raft":      {` leader \d+ \d+ \d+ red`, `leaderless \d+ \d+ \d+ red`, `no answer`, `yellow`, `m4 learner`, `m4 follower \d+ \d+ \d+ yellow`},
}

func TestEveryTopicShowsWhatItSays(t *testing.T) {
	t.Parallel()
	for _, topic := range Topics {
		t.Run(topic.Name, func(t *testing.T) {
			if topic.Members > 1 && testing.Short() {
				t.Skip("starts a cluster, and waits for its elections")
			}
			t.Parallel()
			l := labtest.Shared()
			if topic.Members > 0 || topic.Name == "revisions" { // it compacts
				l = labtest.Start(t, max(topic.Members, 1))
			}
			var out strings.Builder
			if err := topic.Play(labtest.Context(t), l, &out, noPause); err != nil {
				t.Fatalf("%v, after:\n%s", err, &out)
			}
			expectNarrow(t, out.String())
			text := strings.Join(strings.Fields(out.String()), " ")
			want := shows[topic.Name]
			if len(want) == 0 || !regexp.MustCompile(strings.Join(want, ".*")).MatchString(text) || strings.Contains(text, "etcdserverpb") {
				t.Errorf("want %q in:\n%s", want, &out)
			}
		})
	}
}

func expectNarrow(t *testing.T, text string) {
	t.Helper()
	for line := range strings.SplitSeq(text, "\n") {
		if utf8.RuneCountInString(line) > width {
			t.Errorf("too wide: %s", line)
		}
	}
}

func TestSomebodysClusterIsLeftAsItWas(t *testing.T) {
	t.Parallel()
	ctx, owner := labtest.Context(t), labtest.Start(t, 1)
	theirs := must.Get(lab.Open(ctx, lab.Config{Endpoints: owner.Endpoints()}))
	defer theirs.Close()
	var out strings.Builder
	libtest.Is(t, revisionsTopic.Play(ctx, theirs, &out, noPause), nil)
	quit := errors.New("quit")
	libtest.Is(t, leaseTopic.Play(ctx, theirs, &out, func(context.Context) error { return quit }), quit)

	client := labtest.Client(t, labtest.SandboxOn(t, owner))
	_, err := client.Get(ctx, "any", clientv3.WithRev(1))
	libtest.Is(t, err, nil)
	if keys, leases := must.Get(client.Get(ctx, "", clientv3.WithPrefix())), must.Get(client.Leases(ctx)); keys.Count > 0 || len(leases.Leases) > 0 {
		t.Errorf("left %v and %v", keys.Kvs, leases.Leases)
	}
}

func TestOldClustersRevisionsStillFit(t *testing.T) {
	const revision = "123456789012"
	shown := table("Keys:", [][]string{
		{"KEY", "VALUE", "CREATE", "MOD", "VERSION", "LEASE", ""},
		{"api/6dfa", `{"Op":0,"Addr":"one:80","Metadata":null}`, revision, revision, "1", "6dfa", "<- deleted"},
	})
	expectNarrow(t, shown+List())
	if got := wrap("a long,unbroken", 5); !slices.Equal(got, []string{"a", "long,", "unbro", "ken"}) {
		t.Errorf("got %q", got)
	}
}
