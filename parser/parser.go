// Package parser reads the config language, in which a line such as
//
//	2 8 (G0->G0->G1) (G1->G1->G0)
//
// is one test. docs/config.md is its manual.
//
// The parser needs a machine only to expand wildcards. Whether a transfer can run
// there is for the executor package to say, and [Entry.Locate] finds the part of
// the line that it refuses.
package parser

// A line passes through these files in turn:
//
//	decode.go     bytes to lines of text
//	clean.go      a line as saved to its plain form
//	lex.go        a clean line to words
//	prose.go      whether those words were meant as a test
//	grammar.go    the syntax of the line, and of each source, executor and destination
//	statement.go  the meaning of its counts, and of what follows the last transfer
//	transfer.go   the meaning of each transfer: its route, its numbers, and the laps of a ping-pong
//	location.go   the meaning of each source, executor and destination
//	expand.go     wildcards and lists to transfers, drawing on pool.go and counted by match.go

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/transfer"
)

// A Config is a config file, expanded for one machine.
type Config struct {
	// Entries are in the order of the file.
	Entries []Entry
	// Warnings name what was skipped, left out or may not mean what it seems to.
	Warnings []*Error
	// DriverFailed reports that a wildcard matched no GPU on a rank whose driver has failed, so transfers were left out.
	DriverFailed bool
}

// An Entry is a line of a config that holds a test or text to print.
type Entry struct {
	// Number is that of the line, from 1.
	Number int
	// Echo is a line that begins with ##. Such an entry has no test.
	Echo string
	Test transfer.Test
	// Skip says why the test has no transfers: its wildcards match nothing on this machine.
	Skip string

	line        line
	expressions []expression
	notation    transfer.Notation
}

// Read reads a whole config, and calls it name in messages.
//
// The error is that of r, or else [Errors] with every bad line. The Config then
// still holds the good lines, so that what is wrong with them on this machine can
// be reported too, unless the config is very large. One with no test in it is an error.
func Read(name string, r io.Reader, machine transfer.Topology) (Config, error) {
	return newReader(machine).read(name, r)
}

// Line reads one test. It cannot warn, so whatever [Read] would leave out with a
// warning is an error here, such as a wildcard that matches nothing or more
// transfers than the count says. The error is an [Errors].
func Line(text string, machine transfer.Topology) (transfer.Test, error) {
	r := newReader(machine)
	r.strict = true
	config, err := r.read("", strings.NewReader(text))
	if err != nil {
		return transfer.Test{}, err
	}
	tests := slices.DeleteFunc(config.Entries, func(e Entry) bool { return e.Echo != "" })
	if len(tests) > 1 {
		return transfer.Test{}, Errors{tests[1].line.report(problemAt(0, "expected one test, found a second"))}
	}
	return tests[0].Test, nil
}

// Locate returns a refusal of the entry's test as an error that points at the part
// of the line that it names.
func (e Entry) Locate(refusal *transfer.Refusal) *Error {
	first := 0
	for _, expr := range e.expressions {
		if at := refusal.Transfer; first <= at && at < first+expr.count {
			reason := refusal.Reason
			if expr.count > 1 && at < len(e.Test.Transfers) {
				reason += fmt.Sprintf(" (in %s)", e.notation.Transfer(e.Test.Transfers[at]))
			}
			if refusal.Pong && expr.pong != nil {
				expr = *expr.pong
			}
			return e.line.report(problemAt(expr.offsetOf(refusal.Part, refusal.End), "%s", reason))
		}
		first += expr.count
	}
	return e.line.report(problemAt(0, "%s", refusal.Reason))
}
