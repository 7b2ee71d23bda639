package benchlocks

import (
	"context"
	"slices"

	"github.com/etcdlab/etcdlab/internal/lab/wire"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

var (
	dbBytes = runner.Lower("db_bytes", report.Count)
	logins  = runner.Lower("logins", report.Count)
)

// loginSlack allows for tokens that expire, and for streams that a lock reopens only now and then.
const loginSlack = 0.25

var costTable = report.Table{Title: "Cost to etcd of each acquisition", Columns: []report.Column{
	{Heading: "database bytes", Metric: dbBytes.Name, Explain: "Its writes and deletes take this much of etcd's quota, until they are compacted."},
	{Heading: "logins", Metric: logins.Name, Explain: "Each costs etcd a password hash. They are counted only with --user."},
}}

// startingRevision returns etcd's revision once every worker has warmed up. Only the first worker gets it.
func (s Script) startingRevision(ctx context.Context, t *runner.Trial) (int64, error) {
	if err := t.Together(); err != nil || s.Pace.Worker > 0 {
		return 0, err
	}
	return t.Revision(ctx)
}

// costIsSteady reports whether an acquisition costs the same on any machine. Otherwise speed decides
// how often a lock retries, or who has to wait, and a wait may cost more than a free lock.
func (s Script) costIsSteady() bool {
	neverWaits := s.Names == FreshNames || s.allThreads() == 1
	alwaysWaits := s.Names == 1 && s.Lock.Can(subject.FIFO) && s.Pace.Rate == 0 && !s.hasReaders() && !s.sharesSessions()
	return neverWaits || alwaysWaits
}

// recordCost is called after the timed turns, which began at the revision since.
func (s Script) recordCost(ctx context.Context, t *runner.Trial, since, acquisitions int64, requests wire.Requests, sessions []*subject.Client) {
	if t.Lab.Config().Auth != nil && requests.Total() > 0 && !slices.ContainsFunc(sessions, (*subject.Client).Opaque) {
		metric := logins.Gated().PortableIf(s.costIsSteady())
		metric.Slack = loginSlack
		t.Measure(metric, float64(requests[wire.Login])/float64(acquisitions))
	}
	switch bytes, err := t.Growth(ctx, since, acquisitions); {
	case err != nil:
		t.Note("The database's bytes were not counted, because etcd did not replay the trial's history.")
	case bytes > 0: // A driver may keep its keys elsewhere.
		t.Measure(dbBytes.Gated().PortableIf(s.costIsSteady()), bytes)
	}
}
