package history

import (
	"encoding/json"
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

// Sum is the total of all durations, to three digits.
func (d *Durations) Sum() time.Duration {
	return time.Duration(d.histogram.Mean() * float64(d.histogram.TotalCount()) * float64(time.Microsecond))
}

// Distribution encodes the histogram for a result file.
func (d *Durations) Distribution() (report.Distribution, error) {
	return report.NewDistribution(d.histogram)
}

// Merge adds the durations of another histogram.
func (d *Durations) Merge(other *Durations) {
	d.max = max(d.max, other.max)
	d.histogram.Merge(other.histogram) // Both have the same range, so nothing is dropped.
}

type encodedDurations struct {
	Histogram report.Distribution `json:"histogram"`
	Max       time.Duration       `json:"max"`
}

// MarshalJSON keeps the exact maximum beside the histogram.
func (d *Durations) MarshalJSON() ([]byte, error) {
	histogram, err := d.Distribution()
	if err != nil {
		return nil, err
	}
	return json.Marshal(encodedDurations{histogram, d.max})
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (d *Durations) UnmarshalJSON(data []byte) error {
	var encoded encodedDurations
	err := json.Unmarshal(data, &encoded)
	if err == nil {
		d.max = encoded.Max
		d.histogram, err = encoded.Histogram.Histogram()
	}
	return err
}
