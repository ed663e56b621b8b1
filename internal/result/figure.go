package result

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
)

// A Figure is a number that may be unknown. The zero Figure is unknown: it is
// null in JSON, an empty cell in CSV and N/A in text, and never 0.
type Figure struct {
	value float64
	known bool
}

// Known returns x as a Figure, which is unknown if x is not a finite number.
func Known(x float64) Figure {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return Figure{}
	}
	return Figure{x, true}
}

func knownAll(numbers []float64) []Figure {
	figures := make([]Figure, len(numbers))
	for i, x := range numbers {
		figures[i] = Known(x)
	}
	return figures
}

// Value returns the number and whether it is known.
func (f Figure) Value() (float64, bool) { return f.value, f.known }

// IsKnown reports whether the figure has a value.
func (f Figure) IsKnown() bool { return f.known }

// OrZero returns the number, or 0 if it is unknown.
func (f Figure) OrZero() float64 { return f.value }

// Above reports whether f is known and other is lower or unknown.
func (f Figure) Above(other Figure) bool { return f.known && (!other.known || f.value > other.value) }

// Times returns the figure multiplied by factor.
func (f Figure) Times(factor float64) Figure { return Figure{f.value * factor, f.known} }

// Over returns f divided by other. It is unknown if either is, or if other is 0.
func (f Figure) Over(other Figure) Figure {
	if !f.known || !other.known {
		return Figure{}
	}
	return Known(f.value / other.value)
}

// Text formats a known figure with a format such as "%.2f", and gives N/A otherwise.
func (f Figure) Text(format string) string { return f.TextOr(format, "N/A") }

// Cell is like Text for CSV, where an unknown figure is an empty cell.
func (f Figure) Cell(format string) string { return f.TextOr(format, "") }

func (f Figure) TextOr(format, unknown string) string {
	if !f.known {
		return unknown
	}
	return fmt.Sprintf(format, f.value)
}

func (f Figure) MarshalJSON() ([]byte, error) {
	// A product or a sum of finite figures may have overflowed.
	if !f.known || !Known(f.value).known {
		return []byte("null"), nil
	}
	return json.Marshal(f.value)
}

func (f *Figure) UnmarshalJSON(text []byte) error {
	if *f = (Figure{}); string(text) == "null" {
		return nil
	}
	value, err := strconv.ParseFloat(string(text), 64)
	if err != nil {
		return wrongValue[Figure](text)
	}
	*f = Known(value)
	return nil
}

// Sum adds figures. It is unknown if any of them is, since a partial total would mislead.
func Sum(figures ...Figure) Figure {
	sum := Figure{known: len(figures) > 0}
	for _, f := range figures {
		if !f.known {
			return Figure{}
		}
		sum.value += f.value
	}
	return sum
}

// Stats summarises the known figures of a list. All are unknown when there are none.
type Stats struct {
	Min, Max, Mean Figure
	// Deviation is the standard deviation of the population.
	Deviation Figure
}

// Summarise returns the statistics of the known figures.
func Summarise(figures []Figure) Stats {
	least, most := math.Inf(1), math.Inf(-1)
	var count, sum, squares float64
	for _, f := range figures {
		if f.known {
			least, most = min(least, f.value), max(most, f.value)
			count, sum = count+1, sum+f.value
		}
	}
	mean := sum / count
	for _, f := range figures {
		if f.known {
			squares += (f.value - mean) * (f.value - mean)
		}
	}
	return Stats{Min: Known(least), Max: Known(most), Mean: Known(mean), Deviation: Known(math.Sqrt(squares / count))}
}

// Percentile interpolates between the two nearest of some sorted samples.
func Percentile(sorted []float64, p int) float64 {
	position := float64(p) / 100 * float64(len(sorted)-1)
	below, above := int(math.Floor(position)), int(math.Ceil(position))
	return sorted[below] + (sorted[above]-sorted[below])*(position-float64(below))
}

// Median returns the middle one of some numbers, or the mean of the two in the middle. There must be at least one.
func Median(numbers []float64) float64 {
	sorted := slices.Clone(numbers)
	slices.Sort(sorted)
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// A Unit is the unit of a figure. Its value is its text form.
type Unit string

// The units.
const (
	GBPerSecond    Unit = "GB/s"
	TOPPerSecond   Unit = "TOP/s"
	TFLOPPerSecond Unit = "TFLOP/s"
	Microseconds   Unit = "us"
	Nanoseconds    Unit = "ns"
	Count          Unit = "count"
)

// IsRate reports whether the unit is of work per second, so that a higher figure is a better one.
func (u Unit) IsRate() bool { return u == GBPerSecond || u == TOPPerSecond || u == TFLOPPerSecond }

// IsTime reports whether the unit is of a duration.
func (u Unit) IsTime() bool { return u == Microseconds || u == Nanoseconds }

// Scale returns the factor that turns a figure into seconds, or into bytes or operations per second.
func (u Unit) Scale() float64 { return cmp.Or(unitScales[u], 1) }

var unitScales = map[Unit]float64{GBPerSecond: 1e9, TOPPerSecond: 1e12, TFLOPPerSecond: 1e12, Microseconds: 1e-6, Nanoseconds: 1e-9}
