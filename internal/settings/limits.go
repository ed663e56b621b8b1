package settings

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const (
	// Unbounded is the upper limit of a count that has no natural one.
	Unbounded = 1<<31 - 1
	// MaxRepeats bounds the repeats within an iteration, which are queued without a pause.
	MaxRepeats = 1 << 20
	// MaxCombinations bounds the product of the lengths of a preset's lists, since it tries each combination.
	MaxCombinations = 1_000_000
)

var digits = regexp.MustCompile(`\d+`)

// upperBoundHint returns what a range must add if a text was refused only for passing [Unbounded], which no range mentions.
func upperBoundHint(text string, d Description) string {
	smaller := digits.ReplaceAllStringFunc(text, func(number string) string {
		if _, err := strconv.ParseInt(number, 10, 32); err != nil {
			return strconv.Itoa(Unbounded &^ 3) // some counts are of whole words
		}
		return number
	})
	// A range with an upper limit of its own, such as that of a size, has said it.
	if _, ok := d.parse(smaller); !ok || strings.Contains(d.Range, " to ") {
		return ""
	}
	return fmt.Sprintf(", and no number may be larger than %d", Unbounded)
}

// checkCombinations refuses lists that together make too many tests.
func (v *Values) checkCombinations() error {
	product := 1.0
	var lengths []string
	for _, s := range v.slots {
		if length := strings.Count(strings.Trim(s.text, ","), ",") + 1; s.own && s.Repeats && length > 1 {
			product *= float64(length)
			lengths = append(lengths, fmt.Sprintf("%s has %d", s.Name, length))
		}
	}
	if product <= MaxCombinations {
		return nil
	}
	return fmt.Errorf("the lists make more than %d combinations of values, which is the limit: %s", MaxCombinations, strings.Join(lengths, ", "))
}
