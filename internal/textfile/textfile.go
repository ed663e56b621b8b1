// Package textfile turns the bytes of a user's file into text, and shows that text in messages.
// A file is UTF-8, or UTF-16 if a byte-order mark says so. No other encoding is guessed.
package textfile

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader returns the text of r without its byte-order mark. Bytes that are not UTF-8
// pass unchanged, since they are harmless in a comment. [FirstBadByte] finds them.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// FirstBadByte returns the offset of the first byte that is not UTF-8 text, or -1.
// NUL is such a byte: UTF-16 that lacks its byte-order mark is full of them.
func FirstBadByte(text string) int {
	if utf8.ValidString(text) {
		return strings.IndexByte(text, 0)
	}
	for offset, r := range text {
		if r == 0 || r == utf8.RuneError && !strings.HasPrefix(text[offset:], string(utf8.RuneError)) {
			return offset
		}
	}
	return -1
}

// BadByteMessage says what is wrong with a byte that [FirstBadByte] found, and what to do about it.
func BadByteMessage(b byte) string {
	return fmt.Sprintf("byte 0x%02X is not UTF-8 text; save the file as UTF-8", b)
}

// A BadByteError is the place of a byte that is not UTF-8 text. Line and Column count from 1.
type BadByteError struct {
	Line, Column int
	Byte         byte
}

func (e *BadByteError) Error() string {
	return fmt.Sprintf("line %d, column %d: %s", e.Line, e.Column, BadByteMessage(e.Byte))
}

// NewStrictReader is [NewReader] for formats that have no comments, such as JSON.
// It fails with a [*BadByteError] at the first byte that is not UTF-8 text.
func NewStrictReader(r io.Reader) io.Reader {
	return transform.NewReader(NewReader(r), &validator{})
}

// A validator copies text up to its first bad byte. It counts the lines that have ended,
// and the characters of the current line.
type validator struct {
	transform.NopResetter
	lines, characters int
}

func (v *validator) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	text := string(src)
	good := len(text)
	bad := FirstBadByte(text)
	if bad >= 0 {
		good = bad
	}
	if good > len(dst) {
		return 0, 0, transform.ErrShortDst
	}
	if lastLine := strings.LastIndexByte(text[:good], '\n') + 1; lastLine > 0 {
		v.lines += strings.Count(text[:good], "\n")
		v.characters = utf8.RuneCountInString(text[lastLine:good])
	} else {
		v.characters += utf8.RuneCountInString(text[:good])
	}
	switch {
	case bad < 0:
	case !atEOF && !utf8.FullRuneInString(text[bad:]):
		err = transform.ErrShortSrc
	default:
		err = &BadByteError{Line: v.lines + 1, Column: v.characters + 1, Byte: text[bad]}
	}
	return copy(dst, text[:good]), good, err
}
