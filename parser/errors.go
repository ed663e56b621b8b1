package parser

import (
	"fmt"
	"strings"

	"github.com/go-transferbench/transferbench/internal/textfile"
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
		return textfile.Printable(e.Message)
	}
	return textfile.Printable(place + ": " + e.Message)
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

// advise adds a hint to the message.
func (p *problem) advise(hint string) *problem {
	p.message += "; " + hint
	return p
}

// omission marks p as a problem that can be passed over, with the given outcome.
func omission(p *problem, outcome string) *problem {
	p.outcome = outcome
	return p
}
