package settings

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Type is a set of values, and how to read one.
type Type[T any] struct {
	// Range completes the sentence "It must be ...".
	Range string
	// Choices lists the values, where there are only a few.
	Choices []string
	Parse   func(text string) (T, bool)
	// Switch lets the flag stand alone, meaning 1.
	Switch bool
	// Repeats lets the flag be given several times. Its values are then joined with commas.
	Repeats bool
}

// Switch is on or off.
var Switch = Type[bool]{
	Range:  "0 or 1",
	Switch: true,
	Parse: func(text string) (on, ok bool) {
		if on, ok = SwitchWord(text); ok {
			return on, true
		}
		n, ok := OneOf(0, 1).Parse(text)
		return n == 1, ok
	},
}

// SwitchWord reads one of the words for on and off.
func SwitchWord(text string) (on, ok bool) {
	switch strings.ToLower(text) {
	case "1", "true", "yes", "on":
		return true, true
	case "0", "false", "no", "off":
		return false, true
	}
	return false, false
}

// Int is a decimal integer from least to most.
func Int(least, most int) Type[int] {
	return integer("an integer"+between(least, most), func(n int) bool { return least <= n && n <= most })
}

// Multiple is a multiple of step from least to most.
func Multiple(step, least, most int) Type[int] {
	return integer(fmt.Sprintf("a multiple of %d%s", step, between(least, most)),
		func(n int) bool { return least <= n && n <= most && n%step == 0 })
}

// OneOf is one of two or more integers.
func OneOf(choices ...int) Type[int] {
	words := Word(strings.Split(join(choices, ","), ",")...)
	values := integer(words.Range, func(n int) bool { return slices.Contains(choices, n) })
	values.Choices = words.Choices
	return values
}

// Word is one of two or more words, exactly as they are written.
func Word(words ...string) Type[string] {
	last := len(words) - 1
	return Type[string]{
		Range: strings.Join(words[:last], ", ") + " or " + words[last], Choices: words,
		Parse: func(text string) (string, bool) { return text, slices.Contains(words, text) },
	}
}

// AnyCase is a [Word] whose letters may be capitals. Its values are in lower case.
func AnyCase(words ...string) Type[string] {
	values := Word(words...)
	values.Parse = func(text string) (string, bool) { return Word(words...).Parse(strings.ToLower(text)) }
	return values
}

func integer(wanted string, valid func(int) bool) Type[int] {
	return Type[int]{Range: wanted, Parse: func(text string) (int, bool) {
		n, err := strconv.Atoi(text)
		return n, err == nil && valid(n)
	}}
}

func between(least, most int) string {
	switch {
	case least == -Unbounded && most == Unbounded:
		return ""
	case most == Unbounded:
		return fmt.Sprintf(", %d or more", least)
	}
	return fmt.Sprintf(" from %d to %d", least, most)
}

func join(numbers []int, separator string) string {
	texts := make([]string, len(numbers))
	for i, n := range numbers {
		texts[i] = strconv.Itoa(n)
	}
	return strings.Join(texts, separator)
}

// List is one or more values with commas between them. Its flag can be repeated.
func List[T any](item Type[T]) Type[[]T] {
	return Type[[]T]{Range: "a list with commas, each " + item.Range, Choices: item.Choices, Repeats: true, Parse: func(text string) ([]T, bool) {
		var list []T
		for field := range strings.SplitSeq(text, ",") {
			value, ok := item.Parse(strings.TrimSpace(field))
			if !ok {
				return nil, false
			}
			list = append(list, value)
		}
		return list, true
	}}
}

// ListOrNone is a [List], or a comma alone for an empty one. An empty variable would count as unset.
func ListOrNone[T any](item Type[T]) Type[[]T] {
	list := List(item)
	return Type[[]T]{Range: list.Range + "; or a comma alone", Repeats: true, Parse: func(text string) ([]T, bool) {
		if text == "," {
			return []T{}, true
		}
		return list.Parse(text)
	}}
}

// Text is any text.
var Text = Type[string]{Range: "any text", Parse: func(text string) (string, bool) { return text, true }}

// Path is the name of a file.
var Path = Type[string]{Range: "a file's name", Parse: func(text string) (string, bool) { return text, text != "" }}

// Duration is a length of time. A bare number counts seconds.
var Duration = Type[time.Duration]{
	Range: "a positive duration such as 90s or 1h30m",
	Parse: func(text string) (time.Duration, bool) {
		if _, err := strconv.ParseFloat(text, 64); err == nil {
			text += "s"
		}
		length, err := time.ParseDuration(text)
		return length, err == nil && length > 0
	},
}
