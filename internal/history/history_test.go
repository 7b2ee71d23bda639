package history

import (
	"testing"
	"time"

	"github.com/etcdlab/etcdlab/report"
)

func expect(t *testing.T, what string, got Judgement, want report.Verdict) {
	t.Helper()
	if got.Verdict != want || got.Evidence == "" {
		t.Errorf("%s: got %+v, want %s", what, got, want)
	}
}

func TestWitness(t *testing.T) {
	w := func(token, joined int64) Entry { return Entry{Token: token, Joined: joined} }
	r := func(token, joined int64) Entry { return Entry{Token: token, Joined: joined, Shared: true} }
	for _, c := range []struct {
		name            string
		entries         []Entry
		overlap         bool
		exclusion, fifo report.Verdict
		share           float64
	}{
		{"orderly", []Entry{w(1, 1), w(2, 2), w(5, 5)}, false, report.Held, report.Held, 1},
		{"two inside", []Entry{w(1, 1), w(2, 2)}, true, report.Violated, report.Held, 1},
		{"token repeats", []Entry{w(1, 1), w(1, 2)}, false, report.Violated, report.Held, 1},
		{"overtaken", []Entry{w(1, 1), w(2, 9), w(3, 5)}, false, report.Held, report.Violated, 0.5},
		{"join unseen", []Entry{w(1, 0), w(2, 2)}, false, report.Held, report.Unknown, 0},
		{"readers together, in any order", []Entry{r(2, 2), r(1, 1)}, true, report.Held, report.Held, 1},
		{"writer joins a reader", []Entry{r(1, 1), w(2, 2)}, true, report.Violated, report.Held, 1},
		{"reader joins a writer", []Entry{w(1, 1), r(2, 2)}, true, report.Violated, report.Held, 1},
		{"reader passes a writer", []Entry{r(1, 3), r(1, 1), w(2, 2)}, false, report.Held, report.Violated, 1},
		{"writer's token is below a reader's", []Entry{r(5, 1), r(3, 2), w(4, 3)}, false, report.Violated, report.Held, 1},
		{"one entry", []Entry{w(1, 1)}, false, report.Unknown, report.Unknown, 0},
	} {
		var witness Witness
		for _, entry := range c.entries {
			witness.Enter(entry)
			if !c.overlap {
				witness.Leave(entry)
			}
		}
		expect(t, c.name, witness.MutualExclusion(), c.exclusion)
		expect(t, c.name, witness.FIFO(), c.fifo)
		if share, known := witness.FIFOShare(); share != c.share || known != (c.fifo != report.Unknown) {
			t.Errorf("%s: FIFO share %v, %v", c.name, share, known)
		}
	}
}

func TestOneAtATime(t *testing.T) {
	first := Tenure{Who: "a", From: 0, To: 10}
	expect(t, "in turn", OneAtATime([]Tenure{{From: 10, To: 20}, first}), report.Held)
	expect(t, "early", OneAtATime([]Tenure{first, {From: 9, To: 20}}), report.Violated)
	expect(t, "two successors", OneAtATime([]Tenure{first, {From: 11, To: 20}, {From: 12, To: 20}}), report.Violated)
	expect(t, "no successor", OneAtATime([]Tenure{first}), report.Unknown)
}

func TestFirstInQueue(t *testing.T) {
	expect(t, "first", FirstInQueue(Tenure{Joined: 3}, []int64{3, 4}), report.Held)
	expect(t, "second", FirstInQueue(Tenure{Joined: 4}, []int64{3, 4}), report.Violated)
	expect(t, "unseen", FirstInQueue(Tenure{}, []int64{0, 4}), report.Unknown)
}

func TestAccesses(t *testing.T) {
	a, b := Access{Who: "A", Token: 7, Write: true, Value: 1}, Access{Who: "B", Token: 9, Write: true, Value: 2}
	late := Access{Who: "A", Token: 7, Write: true, Value: 2}
	unfenced := Accesses{a, {Who: "A", Value: 1}, {Who: "B", Value: 1}, b, late}
	expect(t, "unfenced", unfenced.NoLostUpdate(), report.Violated)
	late.Refused = true
	fenced := Accesses{a, {Who: "A", Value: 1}, {Who: "B", Value: 1}, b, late}
	expect(t, "fenced", fenced.NoLostUpdate(), report.Held)
	expect(t, "all refused", Accesses{late}.NoLostUpdate(), report.Unknown)
	if unfenced.LostUpdates() != 1 || fenced.LostUpdates() != 0 {
		t.Errorf("lost %d and %d, want 1 and 0", unfenced.LostUpdates(), fenced.LostUpdates())
	}
	if got, want := fenced.Summary(), "A(7) writes → B(9) writes → A(7) refused"; got != want {
		t.Errorf("got %q", got)
	}
}

func TestDurations(t *testing.T) {
	durations := NewDurations()
	for ms := range time.Duration(1000) {
		if err := durations.Record((ms+1)*time.Millisecond + 7); err != nil {
			t.Fatal(err)
		}
	}
	for percentile, want := range map[float64]time.Duration{50: 500 * time.Millisecond, 99: 990 * time.Millisecond} {
		if got := durations.Percentile(percentile); (got - want).Abs() > want/1000 {
			t.Errorf("p%v is %v, want %v", percentile, got, want)
		}
	}
	if want := time.Second + 7; durations.Max() != want || durations.Percentile(100) != want {
		t.Errorf("max %v, p100 %v", durations.Max(), durations.Percentile(100))
	}
	if durations.Record(10*longest) == nil {
		t.Error("a value out of range was dropped silently")
	}
}
