package history

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/etcdlab/etcdlab/report"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// Step is something that a client or a member did, or that happened to it.
type Step struct {
	Who, What string
	Kind      report.SpanKind
	At        clock.Instant
	// Lasting steps go on until Who's next step. Others are moments.
	Lasting bool
	// Passing moments do not end the step that Who is in.
	Passing bool
}

// Timeline collects the steps of a scripted experiment, to show as evidence. The zero Timeline is ready.
type Timeline struct {
	mu    sync.Mutex
	steps []Step
}

// Add records a step. One without a time happens now.
func (s *Timeline) Add(step Step) {
	s.mu.Lock()
	defer s.mu.Unlock()
	step.At = cmp.Or(step.At, clock.Now())
	s.steps = append(s.steps, step)
}

// Draw returns the steps up to end, and lists them in its caption.
func (s *Timeline) Draw(title string, end clock.Instant) report.Timeline {
	s.mu.Lock()
	defer s.mu.Unlock()
	slices.SortStableFunc(s.steps, func(a, b Step) int { return cmp.Compare(a.At, b.At) })
	timeline := report.Timeline{Title: title}
	var told []string
	for i, step := range s.steps {
		until := step.At
		if step.Lasting {
			until = max(end, step.At)
			if next := slices.IndexFunc(s.steps[i+1:], func(later Step) bool { return later.Who == step.Who && !later.Passing }); next >= 0 {
				until = s.steps[i+1+next].At
			}
		}
		start := s.steps[0].At
		timeline.Spans = append(timeline.Spans, report.Span{
			Who: step.Who, What: step.What, Kind: step.Kind, From: step.At.Sub(start).Seconds(), To: until.Sub(start).Seconds(),
		})
		told = append(told, step.Who+" "+step.What)
	}
	timeline.Caption = strings.Join(told, " → ")
	return timeline
}
