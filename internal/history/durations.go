package history

import (
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/etcdlab/etcdlab/report"
)

// longest bounds the histogram, and with it its size.
const longest = 24 * time.Hour

// Durations is a histogram that many goroutines may feed. It is exact to three digits, or to a microsecond.
type Durations struct {
	mu        sync.Mutex
	histogram *hdrhistogram.Histogram
	max       time.Duration // the histogram's own is the edge of a bucket
}

// NewDurations returns an empty histogram.
func NewDurations() *Durations {
	return &Durations{histogram: hdrhistogram.New(1, longest.Microseconds(), 3)}
}

// Record adds a duration. It fails rather than drop one that is out of range.
func (d *Durations) Record(duration time.Duration) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.max = max(d.max, duration)
	return d.histogram.RecordValue(duration.Microseconds())
}

// The rest is for when recording has finished.

// Percentile takes 0 to 100.
func (d *Durations) Percentile(percentile float64) time.Duration {
	return min(time.Duration(d.histogram.ValueAtPercentile(percentile))*time.Microsecond, d.max)
}

// Max is exact.
func (d *Durations) Max() time.Duration { return d.max }

// Distribution encodes the histogram for a result file.
func (d *Durations) Distribution() (report.Distribution, error) {
	return report.NewDistribution(d.histogram)
}
