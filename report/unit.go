package report

import (
	"math"
	"strconv"

	"github.com/dustin/go-humanize"
)

// NoFigure stands where nothing was measured.
const NoFigure = "-"

// Format writes a value for people, to about three digits: "2.31 s", "157 ms", "1,798", "412/s".
func (u Unit) Format(value float64) string {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		return NoFigure
	}
	if value < 0 {
		return "-" + u.Format(-value)
	}
	switch u {
	case Seconds:
		if value < 0.9995 {
			return number(value*1000) + " ms"
		}
		return number(value) + " s"
	case PerSecond:
		return number(value) + "/s"
	case Share:
		return percentage(value)
	case Count, "":
		if value == math.Trunc(value) {
			return humanize.Commaf(value)
		}
		return number(value)
	default:
		return number(value) + " " + string(u)
	}
}

// number keeps every digit before the point, and never rounds something to nothing.
func number(value float64) string {
	switch {
	case value == 0:
		return "0"
	case value < 0.005:
		return strconv.FormatFloat(value, 'g', 1, 64)
	case value < 9.995:
		return strconv.FormatFloat(value, 'f', 2, 64)
	case value < 99.95:
		return strconv.FormatFloat(value, 'f', 1, 64)
	default:
		return humanize.Commaf(math.Round(value))
	}
}

// percentage keeps "100%" for all and "0%" for none, since readers take those for guarantees.
func percentage(share float64) string {
	switch {
	case share > 0 && share < 0.001:
		return "<0.1%"
	case share > 0.999 && share < 1:
		return ">99.9%"
	default:
		return humanize.Commaf(math.Round(share*1000)/10) + "%"
	}
}
