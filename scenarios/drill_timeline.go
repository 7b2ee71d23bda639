package scenarios

import (
	"fmt"
	"slices"
	"strings"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/report"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// leaders tells who led: "m1 (term 2) → m3 (term 3)".
func (d *drill) leaders() string {
	var steps []string
	for _, reign := range d.reigns() {
		steps = append(steps, fmt.Sprintf("%s (term %d)", reign.who, reign.Term))
	}
	return strings.Join(steps, " → ")
}

func (d *drill) timeline() report.Timeline {
	var spans []report.Span
	add := func(who, what string, kind report.SpanKind, from, to clock.Instant) {
		if from != 0 {
			spans = append(spans, report.Span{Who: who, What: what, Kind: kind, From: from.Sub(d.began).Seconds(), To: to.Sub(d.began).Seconds()})
		}
	}
	add("fault", d.victim.Name+" "+d.fault.verb, report.SpanFault, d.struck, max(d.struck, d.healed))
	add("fault", "catches up", report.SpanWaiting, d.healed, d.caughtUp)
	for _, m := range d.lab.Members() {
		seen := slices.DeleteFunc(slices.Clone(d.sightings), func(s sighting) bool { return s.who != m.Name })
		for len(seen) > 0 {
			first, n := seen[0], 1
			for n < len(seen) && seen[n].State == first.State && seen[n].Term == first.Term && seen[n].at.Sub(seen[n-1].at) < 10*rollCall {
				n++
			}
			kind := map[lab.RaftState]report.SpanKind{lab.Leading: report.SpanActive, lab.Leaderless: report.SpanFault}[first.State]
			if kind == "" {
				kind = report.SpanWaiting
			}
			add(m.Name, fmt.Sprintf("%s, term %d", first.State, first.Term), kind, first.at, seen[n-1].at.Add(rollCall/2))
			seen = seen[n:]
		}
	}
	if from, to, ok := d.traffic.Outage(d.struck); ok {
		add("writes", "acknowledged", report.SpanActive, d.began, from)
		add("writes", "longest wait", report.SpanWaiting, from, to)
		add("writes", "acknowledged", report.SpanActive, to, d.ended)
	}
	add("dead holder", "within its TTL", report.SpanActive, d.began, min(d.deadDue, d.deadGone))
	add("dead holder", "overstays", report.SpanWaiting, min(d.deadDue, d.deadGone), d.deadGone)
	for i, f := range slices.Concat(d.ours, d.stock) {
		who := fmt.Sprint([]string{"our holder ", "stock holder "}[i/bystandersEach], 1+i%bystandersEach)
		add(who, "told lost", report.SpanRefused, f.Told, f.Told)
		if f.Revoked() {
			add(who, "etcd revokes its live lease", report.SpanHarm, f.Deleted, f.Deleted)
		} else {
			add(who, "key deleted", report.SpanWaiting, f.Deleted, f.Deleted)
		}
		if f.Overlapped {
			add(who, "rival enters beside it", report.SpanHarm, f.RivalEntered, f.RivalEntered)
		} else {
			add(who, "rival enters", report.SpanActive, f.RivalEntered, f.RivalEntered)
		}
	}
	return report.Timeline{Title: "Around the fault", Caption: d.victim.Name + " " + d.fault.verb + "; led by " + d.leaders(), Spans: spans}
}
