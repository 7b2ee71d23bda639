package load

import (
	"time"

	"github.com/etcdlab/etcdlab/internal/history"
)

// Result is what a load did. It can be sent as JSON, and its size does not grow with the load's.
type Result struct {
	// Count is how many operations succeeded.
	Count   int64         `json:"count"`
	Elapsed time.Duration `json:"elapsed"`
	// At a fixed rate, Unserved is how many arrivals were still waiting at the end, and Behind is how
	// long after it was due the last of the others returned.
	Unserved int64         `json:"unserved"`
	Behind   time.Duration `json:"behind"`
	// Waits has the time from when each arrival was due until it was served, or until the end.
	Waits *history.Durations `json:"waits"`
}

// NewResult returns the result of no load, to which others can be added.
func NewResult() Result { return Result{Waits: history.NewDurations()} }

// Rate is the operations a second.
func (r Result) Rate() float64 { return float64(r.Count) / r.Elapsed.Seconds() }

// Merge adds a load that began at the same moment, as on another host.
func (r *Result) Merge(other Result) {
	r.add(other, max(r.Elapsed, other.Elapsed))
}

// Extend adds a load that ran afterwards. The time between the two does not count.
func (r *Result) Extend(later Result) {
	r.add(later, r.Elapsed+later.Elapsed)
}

func (r *Result) add(other Result, elapsed time.Duration) {
	r.Count, r.Elapsed = r.Count+other.Count, elapsed
	r.Unserved, r.Behind = r.Unserved+other.Unserved, max(r.Behind, other.Behind)
	r.Waits.Merge(other.Waits)
}
