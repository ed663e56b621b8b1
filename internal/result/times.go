package result

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
)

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
