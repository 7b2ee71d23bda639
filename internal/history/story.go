package history

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
)

// Tell returns what led to a finding: as a few lines, and as a timeline on which the breach is marked.
func (r *Record) Tell(f Finding) (lines []string, timeline report.Timeline) {
	var steps []Step
	add := func(at clock.Instant, who string, kind report.SpanKind, lasting bool, format string, args ...any) {
		if at != 0 && at <= f.to.Add(watchLag) {
			what := strings.ReplaceAll(fmt.Sprintf(format, args...), r.Prefix, "")
			steps = append(steps, Step{Who: who, What: what, Kind: kind, At: at, Lasting: lasting, Passing: !lasting})
		}
	}
	for _, c := range present(f.calls) {
		add(c.Asked, c.Who, report.SpanWaiting, true, "asks for %s", c.Name)
		add(c.Cancelled, c.Who, report.SpanWaiting, false, "is told to give up")
		if c.Err != nil {
			add(c.Returned, c.Who, report.SpanRefused, true, "gets an error: %.120v", c.Err)
			continue
		}
		add(c.Returned, c.Who, report.SpanActive, true, "holds%s", words.When(r.Tokens, fmt.Sprint(", with token ", c.Token)))
		add(c.Lost, c.Who, report.SpanRefused, true, "says that it has lost the lock")
		add(c.Releasing, c.Who, report.SpanWaiting, true, "releases")
		if c.ReleaseErr != nil {
			add(c.Released, c.Who, report.SpanRefused, false, "cannot release: %.120v", c.ReleaseErr)
		}
	}
	for _, k := range present(f.keys) {
		add(k.Put, "etcd", report.SpanActive, false, "has %s for %s, at revision %d", k.Key, k.Owner, k.Revision)
		end, _ := r.endOf(k)
		how := map[ending]string{overwritten: "overwrites %s's key", expired: "deletes %s's key as its lease expires"}[end]
		add(k.Gone, "etcd", report.SpanFault, false, "%s, at revision %d", fmt.Sprintf(cmp.Or(how, "deletes %s's key"), k.Owner), k.GoneRevision)
	}
	for _, m := range present(f.messages) { // A reply is seen on its way, and a fault may keep it from its client for long.
		add(m.At, m.Who, report.SpanWaiting, false, "%s %s", cmp.Or(words.When(m.IsReply(), "is sent:"), "sends:"), m)
	}
	for _, fault := range r.Faults {
		add(fault.From, cmp.Or(fault.Who, "etcd"), report.SpanFault, false, "%s%s", fault.What,
			words.When(fault.Effect != Kills && fault.To.Sub(fault.From) > watchLag, ", for "+Seconds(fault.To.Sub(fault.From))))
	}
	if steps == nil {
		return nil, timeline
	}
	slices.SortStableFunc(steps, func(a, b Step) int { return cmp.Compare(a.At, b.At) })
	start, drawn := steps[0].At, new(Timeline)
	for _, step := range steps {
		lines = append(lines, fmt.Sprintf("%6.2f s  %s %s", step.At.Sub(start).Seconds(), step.Who, step.What))
		drawn.Add(step)
	}
	timeline = drawn.Draw(f.Cause.Name, f.to)
	breach := report.Span{Who: f.Promise.Name, What: "is broken", Kind: report.SpanHarm, From: f.from.Sub(start).Seconds(), To: f.to.Sub(start).Seconds()}
	timeline.Spans, timeline.Caption = append(timeline.Spans, breach), ""
	return lines, timeline
}

// present returns the distinct values that are not nil.
func present[T any](values []*T) (distinct []*T) {
	for _, v := range values {
		if v != nil && !slices.Contains(distinct, v) {
			distinct = append(distinct, v)
		}
	}
	return distinct
}
