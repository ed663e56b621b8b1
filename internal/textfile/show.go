package textfile

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

// Excerpt returns two lines, with no final newline: a line of a file, cut down to the part around a column
// if it is long, and a caret under that column. Columns count characters from 1. An empty line has no excerpt.
func Excerpt(line string, column int) string {
	const shown, ellipsis = 100, "..."
	if line == "" {
		return ""
	}
	// The width of a tab depends on what the caller prints before the excerpt.
	text := []rune(strings.ReplaceAll(Printable(line), "\t", " "))
	caret := min(max(column-1, 0), len(text))
	from := max(min(caret-shown/2, len(text)-shown), 0)
	to := min(from+shown, len(text))
	before, after := string(text[from:caret]), string(text[caret:to])
	if from > 0 {
		before = ellipsis + before
	}
	if to < len(text) {
		after += ellipsis
	}
	return before + after + "\n" + strings.Repeat(" ", cells(before)) + "^"
}

// Quote returns text from a file in a form fit for a message.
func Quote(text string) string {
	const shown = 40
	if cut := fmt.Sprintf("%.*s", shown, text); len(cut) < len(text) {
		text = cut + "..."
	}
	return strconv.Quote(text)
}

// Printable replaces, one for one, the characters that could command a terminal or
// hide from the reader.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r == '\t' || unicode.IsGraphic(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}

// cells returns how many columns of a terminal text takes.
func cells(text string) int {
	total := 0
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.In(r, unicode.Mn, unicode.Me):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			total += 2
		default:
			total++
		}
	}
	return total
}
