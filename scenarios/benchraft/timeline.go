package benchraft

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner/load"
	"github.com/etcdlab/etcdlab/report"
)

const statusPeriod = 100 * time.Millisecond

// Leaders tells who led: "m1 (term 2) → m3 (term 3)".
func (r *Record) Leaders() string {
	var steps []string
	for _, first := range r.terms() {
		steps = append(steps, fmt.Sprintf("%s (term %d)", first.who, first.Term))
	}
	return strings.Join(steps, " → ")
}

// Timeline draws the fault, the members, the writes, and each holder that came to any trouble.
func (r *Record) Timeline() report.Timeline {
	var spans []report.Span
	add := func(who, what string, kind report.SpanKind, from, to clock.Instant) {
		if from != 0 {
			spans = append(spans, report.Span{Who: who, What: what, Kind: kind, From: from.Sub(r.began).Seconds(), To: to.Sub(r.began).Seconds()})
		}
	}
	add("fault", r.fault, report.SpanFault, r.Struck, max(r.Struck, r.Healed))
	add("fault", "catches up", report.SpanWaiting, r.Healed, r.Recovered)
	for _, member := range r.members {
		seen := slices.DeleteFunc(slices.Clone(r.sightings), func(s sighting) bool { return s.who != member })
		for len(seen) > 0 {
			first, n := seen[0], 1
			for n < len(seen) && seen[n].State == first.State && seen[n].Term == first.Term && seen[n].at.Sub(seen[n-1].at) < 10*statusPeriod {
				n++
			}
			kind := map[lab.RaftState]report.SpanKind{lab.Leading: report.SpanActive, lab.Leaderless: report.SpanFault}[first.State]
			if kind == "" {
				kind = report.SpanWaiting
			}
			add(member, fmt.Sprintf("%s, term %d", first.State, first.Term), kind, first.at, seen[n-1].at.Add(statusPeriod/2))
			seen = seen[n:]
		}
	}
	if from, to, ok := r.Traffic.Outage(r.Struck); ok {
		add("writes", "acknowledged", report.SpanActive, r.began, from)
		add("writes", "longest wait", report.SpanWaiting, from, to)
		add("writes", "acknowledged", report.SpanActive, to, r.ended)
	}
	add("dead holder", "within its TTL", report.SpanActive, r.began, min(r.deadDue, r.deadGone))
	add("dead holder", "overstays", report.SpanWaiting, min(r.deadDue, r.deadGone), r.deadGone)
	for i, f := range slices.Concat(r.Ours.Holders, r.Stock.Holders) {
		who := fmt.Sprint([]string{"our holder ", "stock holder "}[i/HoldersEach], 1+i%HoldersEach)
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
	return report.Timeline{Title: "Around the fault", Caption: r.fault + "; led by " + r.Leaders(), Spans: spans}
}

// sighting is what a member said of itself at some moment.
type sighting struct {
	lab.Status
	who string
	at  clock.Instant
}

// pollMembers keeps asking every member where it stands.
func (r *Record) pollMembers(ctx context.Context, l *lab.Lab) (stop func()) {
	var mu sync.Mutex
	return load.Every(ctx, statusPeriod, func(int) {
		var asking sync.WaitGroup
		for _, m := range l.Members() {
			asking.Go(func() {
				if status := m.Status(ctx); status.State != lab.Silent {
					mu.Lock()
					defer mu.Unlock()
					r.sightings = append(r.sightings, sighting{status, m.Name, clock.Now()})
				}
			})
		}
		asking.Wait()
	})
}

// terms returns the first sighting of each term's leader, in order.
func (r *Record) terms() (firsts []sighting) {
	for _, s := range r.sightings {
		if s.State == lab.Leading && (len(firsts) == 0 || s.Term > firsts[len(firsts)-1].Term) {
			firsts = append(firsts, s)
		}
	}
	return firsts
}

// NewTerms counts the Raft terms that began during the trial, including any in which nobody was elected.
func (r *Record) NewTerms() int {
	terms := r.terms()
	return int(terms[len(terms)-1].Term - terms[0].Term)
}
