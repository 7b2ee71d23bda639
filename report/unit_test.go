package report

import (
	"math"
	"testing"
)

func TestUnitFormat(t *testing.T) {
	for unit, values := range map[Unit]map[float64]string{
		Seconds:   {2.314: "2.31 s", 0.157: "157 ms", 0.00084: "0.84 ms", 0.9997: "1.00 s", 0.000003: "0.003 ms", 0: "0 ms", -0.5: "-500 ms", math.NaN(): "-"},
		Count:     {1798: "1,798", 1798.5: "1,799", 5.021: "5.02", 0: "0"},
		Share:     {1: "100%", 0.99999: ">99.9%", 0.997: "99.7%", 0.5: "50%", 0.00001: "<0.1%", 0: "0%"},
		PerSecond: {412.3: "412/s", 20.26: "20.3/s", 12345: "12,345/s"},
	} {
		for value, want := range values {
			if got := unit.Format(value); got != want {
				t.Errorf("%v %s: got %q, want %q", value, unit, got, want)
			}
		}
	}
}
