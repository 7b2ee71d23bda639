package report

import (
	"fmt"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// Distribution is a histogram of durations in microseconds, in HdrHistogram's compressed V2 encoding.
type Distribution string

// NewDistribution encodes a histogram of microseconds.
func NewDistribution(histogram *hdrhistogram.Histogram) (Distribution, error) {
	encoded, err := histogram.Encode(hdrhistogram.V2CompressedEncodingCookieBase)
	return Distribution(encoded), err
}

// Histogram decodes the distribution.
func (d Distribution) Histogram() (*hdrhistogram.Histogram, error) {
	histogram, err := hdrhistogram.Decode([]byte(d))
	if err == nil && histogram.ByteSize() > maxHistogram {
		return nil, fmt.Errorf("the histogram is larger than the limit of %d MiB", maxHistogram>>20)
	}
	return histogram, err
}

// Merge pools two distributions. The zero Distribution is empty.
func (d Distribution) Merge(other Distribution) (Distribution, error) {
	if d == "" || other == "" {
		return d + other, nil
	}
	pooled, err := d.Histogram()
	if err != nil {
		return "", err
	}
	more, err := other.Histogram()
	if err != nil {
		return "", err
	}
	if dropped := pooled.Merge(more); dropped > 0 {
		return "", fmt.Errorf("%d values lie outside the histogram's range", dropped)
	}
	return NewDistribution(pooled)
}
