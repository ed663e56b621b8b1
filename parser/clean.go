package parser

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"

	"github.com/go-transferbench/transferbench/internal/textfile"
)

// arrows are what editors make of "->". U+F0E0 is Word's, from the Wingdings font.
const arrows = "→⇒⇨⟶⟹➔➜➝➞➡⭢\uf0e0"

// A line is a line of a config as it was written. The grammars read its clean
// form, and report maps their offsets back.
type line struct {
	file   string
	number int
	text   string
}

// echo returns the text of a line that asks to be printed.
func (l line) echo() (string, bool) {
	text := strings.TrimFunc(l.text, func(r rune) bool { return unicode.IsSpace(r) || invisible(r) })
	if !strings.HasPrefix(text, "##") {
		return "", false
	}
	return textfile.Printable(text), true
}

// clean returns the line as it would have been typed in a plain editor, without
// its comment and with single spaces.
func (l line) clean() string {
	if text := strings.Trim(l.text, " "); isClean(text) {
		return text
	}
	var clean strings.Builder
	clean.Grow(len(l.text))
	for _, r := range l.cleanRunes() {
		clean.WriteRune(r)
	}
	return clean.String()
}

// isClean reports whether text is printable ASCII with no comment and no double space, as most lines are.
func isClean(text string) bool {
	var previous byte
	for _, b := range []byte(text) {
		if b < ' ' || b > '~' || b == '#' || b == ' ' && previous == ' ' {
			return false
		}
		previous = b
	}
	return true
}

// cleanRunes yields each character of the clean line, after the column it came from.
func (l line) cleanRunes() iter.Seq2[int, rune] {
	return func(yield func(int, rune) bool) {
		column, begun, spaced := 0, false, false
		for _, r := range l.text {
			column++
			switch r = plain(r); {
			case r == '#':
				return
			case unicode.IsSpace(r):
				spaced = begun
			case invisible(r):
			default:
				if spaced && !yield(column-1, ' ') {
					return
				}
				if r >= utf8.RuneSelf && strings.ContainsRune(arrows, r) {
					if !yield(column, '-') {
						return
					}
					r = '>'
				}
				if !yield(column, r) {
					return
				}
				begun, spaced = true, false
			}
		}
	}
}

// plain returns the ASCII form of a dash or a full-width character.
func plain(r rune) rune {
	switch {
	case r < utf8.RuneSelf:
		return r
	case r == '−' || unicode.Is(unicode.Pd, r):
		return '-'
	case width.LookupRune(r).Kind() == width.EastAsianFullwidth:
		return width.LookupRune(r).Narrow()
	}
	return r
}

// invisible reports whether r leaves no mark, like a zero-width space or the
// byte-order mark in the middle of two files that were joined.
func invisible(r rune) bool {
	return r >= utf8.RuneSelf && unicode.In(r, unicode.Cf, unicode.Variation_Selector)
}

// report ties a problem in the clean line to the line as written.
func (l line) report(p *problem) *Error {
	column, offset := 1, 0
	for from, r := range l.cleanRunes() {
		if offset >= p.offset {
			column = from
			break
		}
		column, offset = from+1, offset+utf8.RuneLen(r)
	}
	if len(l.text) > maxLineBytes {
		l.text = l.text[:maxWordBytes] // enough to know it by, since it was not read
	}
	return &Error{File: l.file, Line: l.number, Column: column, Text: textfile.Printable(l.text), Message: textfile.Printable(p.message), Surplus: p.surplus}
}
