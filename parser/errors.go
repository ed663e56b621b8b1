package parser

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

// An Error is a message about a place in a config. Warnings have this form too.
type Error struct {
	File string
	// Line and Column count from 1, and Column counts characters. Both are 0 when
	// the message is about the whole file.
	Line, Column int
	// Text is the line, with U+FFFD for each character that is unsafe to print.
	Text    string
	Message string
	// Surplus reports that the line has more transfers than its count. [Read] returns this among the
	// warnings, so that a stored config still opens. A run that leaves those transfers out must not pass.
	Surplus bool
}

// Error returns "file:line:column: message", less the parts that e lacks.
func (e *Error) Error() string {
	place := e.File
	if e.Line > 0 {
		place = strings.TrimPrefix(fmt.Sprintf("%s:%d:%d", e.File, e.Line, e.Column), ":")
	}
	if place == "" {
		return printable(e.Message)
	}
	return printable(place + ": " + e.Message)
}

// Excerpt returns two lines, with no final newline: the text, cut down to the part
// around the column if it is long, and a caret under the column. It returns "" for
// an error without text.
func (e *Error) Excerpt() string {
	const shown, ellipsis = 100, "..."
	if e.Text == "" {
		return ""
	}
	// The width of a tab depends on what the caller prints before the excerpt.
	text := []rune(strings.ReplaceAll(printable(e.Text), "\t", " "))
	caret := min(max(e.Column-1, 0), len(text))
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

// Errors lists what is wrong with a config, in the order of its lines.
type Errors []*Error

// Error returns the messages, one a line.
func (e Errors) Error() string {
	messages := make([]string, len(e))
	for i, each := range e {
		messages[i] = each.Error()
	}
	return strings.Join(messages, "\n")
}

// Unwrap lets [errors.As] find the first [*Error].
func (e Errors) Unwrap() []error {
	wrapped := make([]error, len(e))
	for i, each := range e {
		wrapped[i] = each
	}
	return wrapped
}

// A problem is an error or a warning that has yet to be tied to a line.
type problem struct {
	// offset counts bytes into the clean line, or into a word while that is being parsed.
	offset  int
	message string
	// outcome says what is left out if the problem is only warned about.
	outcome string
	// limit reports that something is too large.
	limit bool
	// surplus is [Error.Surplus].
	surplus bool
}

func problemAt(offset int, format string, args ...any) *problem {
	return &problem{offset: offset, message: fmt.Sprintf(format, args...)}
}

// omission marks p as a problem that can be passed over, with the given outcome.
func omission(p *problem, outcome string) *problem {
	p.outcome = outcome
	return p
}

// quote returns text from a config in a form fit for a message.
func quote(text string) string {
	const shown = 40
	if cut := fmt.Sprintf("%.*s", shown, text); len(cut) < len(text) {
		text = cut + "..."
	}
	return strconv.Quote(text)
}

// printable replaces, one for one, the characters that could command a terminal or
// hide from the reader.
func printable(text string) string {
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
