package stats

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"
)

// exactP counts the ways to deal the samples out that favour one side at least as much.
func exactP(a, b []float64) float64 {
	all := slices.Concat(a, b)
	wins := func(hand uint) (u int) {
		for i, x := range all {
			for j, y := range all {
				if hand>>i&1 == 1 && hand>>j&1 == 0 {
					u += int(max(-1, min(1, x-y)))
				}
			}
		}
		return u
	}
	seen := wins(1<<len(a) - 1)
	var below, above, hands float64
	for hand := range uint(1) << len(all) {
		if bits.OnesCount(hand) == len(a) {
			hands++
			u := wins(hand)
			if u <= seen {
				below++
			}
			if u >= seen {
				above++
			}
		}
	}
	return min(1, 2*min(below, above)/hands)
}

func TestPValueWithTies(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(5, 6))
	draw := func(n int) (values []float64) {
		least, kinds := random.IntN(2), 1+random.IntN(3)
		for range n {
			values = append(values, float64(least+random.IntN(kinds)))
		}
		return values
	}
	for range 150 {
		a, b := draw(6), draw(6+random.IntN(2))
		if got, want := PValue(a, b), exactP(a, b); min(got, want) < 0.5 && math.Abs(got-want) > 1e-9 {
			t.Errorf("%v against %v: p = %v, want %v", a, b, got, want)
		}
	}
}
