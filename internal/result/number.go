package result

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strconv"
)

// A Number is a number that may be unknown. The zero Number is unknown: it is
// null in JSON, an empty cell in CSV and N/A in text, and never 0.
type Number struct {
	value float64
	known bool
}

// Known returns x as a Number, which is unknown if x is not a finite number.
func Known(x float64) Number {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return Number{}
	}
	return Number{x, true}
}

func knownAll(values []float64) []Number {
	numbers := make([]Number, len(values))
	for i, x := range values {
		numbers[i] = Known(x)
	}
	return numbers
}

// Value returns the number and whether it is known.
func (f Number) Value() (float64, bool) { return f.value, f.known }

// IsKnown reports whether the number has a value.
func (f Number) IsKnown() bool { return f.known }

// OrZero returns the number, or 0 if it is unknown.
func (f Number) OrZero() float64 { return f.value }

// Above reports whether f is known and other is lower or unknown.
func (f Number) Above(other Number) bool { return f.known && (!other.known || f.value > other.value) }

// Times returns the number multiplied by factor.
func (f Number) Times(factor float64) Number { return Number{f.value * factor, f.known} }

// Over returns f divided by other. It is unknown if either is, or if other is 0.
func (f Number) Over(other Number) Number {
	if !f.known || !other.known {
		return Number{}
	}
	return Known(f.value / other.value)
}

// Text formats a known number with a format such as "%.2f", and gives N/A otherwise.
func (f Number) Text(format string) string { return f.TextOr(format, "N/A") }

// Cell is like Text for CSV, where an unknown number is an empty cell.
func (f Number) Cell(format string) string { return f.TextOr(format, "") }

func (f Number) TextOr(format, unknown string) string {
	if !f.known {
		return unknown
	}
	return fmt.Sprintf(format, f.value)
}

func (f Number) MarshalJSON() ([]byte, error) {
	// A product or a sum of finite numbers may have overflowed.
	if !f.known || !Known(f.value).known {
		return []byte("null"), nil
	}
	return json.Marshal(f.value)
}

func (f *Number) UnmarshalJSON(text []byte) error {
	*f = Number{}
	if string(text) == "null" {
		return nil
	}
	value, err := strconv.ParseFloat(string(text), 64)
	if err != nil {
		return wrongValue[Number](text)
	}
	*f = Known(value)
	return nil
}

// A Unit is the unit of a number. Its value is its text form.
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

// IsRate reports whether the unit is of work per second, so that a higher number is a better one.
func (u Unit) IsRate() bool { return u == GBPerSecond || u == TOPPerSecond || u == TFLOPPerSecond }

// IsTime reports whether the unit is of a duration.
func (u Unit) IsTime() bool { return u == Microseconds || u == Nanoseconds }

// Scale returns the factor that turns a number into seconds, or into bytes or operations per second.
func (u Unit) Scale() float64 { return cmp.Or(unitScales[u], 1) }

var unitScales = map[Unit]float64{GBPerSecond: 1e9, TOPPerSecond: 1e12, TFLOPPerSecond: 1e12, Microseconds: 1e-6, Nanoseconds: 1e-9}

// Times are the seconds that each iteration took.
type Times []float64

// newTimes records 0, which gives no rate, for what cannot be a time, as when a clock was set back.
// One such value would otherwise keep the whole result from being written or read.
func newTimes(seconds []float64) Times {
	times := make(Times, len(seconds))
	for i, each := range seconds {
		times[i] = max(Known(each).value, 0)
	}
	return times
}

// UnmarshalJSON does without reflection, since these are most of the values in a result.
func (t *Times) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		return nil
	}
	list, isList := bytes.CutPrefix(text, []byte("["))
	if !isList {
		return wrongValue[Times](text)
	}
	list = bytes.TrimSpace(bytes.TrimSuffix(list, []byte("]")))
	*t = make(Times, 0, bytes.Count(list, []byte(","))+1)
	for len(list) > 0 {
		var number []byte
		number, list, _ = bytes.Cut(list, []byte(","))
		number = bytes.TrimSpace(number)
		seconds, err := strconv.ParseFloat(string(number), 64)
		if err != nil || seconds < 0 {
			return wrongValue[Times](number)
		}
		*t = append(*t, seconds)
	}
	return nil
}

// wrongValue returns the kind of error to which the decoder adds the field's name.
func wrongValue[T any](text []byte) error {
	return &json.UnmarshalTypeError{Value: fmt.Sprintf("value: %.20s", text), Type: reflect.TypeFor[T]()}
}
