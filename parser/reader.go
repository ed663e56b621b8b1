package parser

import (
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/go-transferbench/transferbench/internal/textfile"
	"github.com/go-transferbench/transferbench/transfer"
)

// A reader gathers the entries, warnings and errors of one config.
type reader struct {
	parser   *lineParser
	expander expander
	// strict makes an error of anything that would be left out with a warning.
	strict bool

	warnings []*Error
	errors   Errors
	// kept has the numbers of the lines that become entries, and hasTest reports that one is a test.
	kept    []int
	hasTest bool
	// buffers counts the sources and destinations that they expand to.
	buffers int
	// rejected counts the bytes of the lines that are bad or skipped.
	rejected int
	// hasSurplus reports that some line has more transfers than its count.
	hasSurplus bool
	// noted holds the warnings that are given once a file.
	noted map[string]bool
	// driverFailed becomes [Config.DriverFailed].
	driverFailed bool
}

func newReader(machine transfer.Topology) *reader {
	return &reader{parser: newLineParser(), expander: newExpander(&machine), noted: map[string]bool{}}
}

// read goes through the text twice. The first time it checks and counts, and keeps next to
// nothing, so that a config past the limits is refused before it takes the memory.
func (r *reader) read(name string, file io.Reader) (Config, error) {
	text, err := readText(name, file)
	if err != nil {
		return Config{}, err
	}
	if whole := r.checkLines(name, text); !whole {
		return Config{}, r.errors
	}
	if len(r.errors) == 0 && !r.hasTest {
		r.errors = Errors{{File: name, Message: "found no test; expected a line such as " + exampleTest}}
	}
	config := Config{Warnings: r.warnings, DriverFailed: r.driverFailed}
	if len(r.errors) == 0 || len(r.kept)+r.buffers <= refusedBuffers {
		config.Entries = r.entries(name, text)
	}
	if len(r.errors) > 0 {
		return config, r.errors
	}
	return config, nil
}

// checkLines reports whether it got to the end of the text.
func (r *reader) checkLines(name, text string) (whole bool) {
	stop := func(l line, format string, limit int) bool {
		r.errors = append(r.errors, l.report(problemAt(0, format, limit)))
		return false
	}
	firstPastLimit, bytesLeft := 0, math.MaxInt
	for l := range lines(name, text) {
		if bytesLeft -= len(l.text) + 1; bytesLeft < 0 {
			return stop(l, "line %d is past a limit, so the rest was not read", firstPastLimit)
		}
		if r.rejected > maxRejectedBytes {
			return stop(l, "more than %d MiB of lines are no tests, so the rest was not read; is this a config?", maxRejectedBytes>>20)
		}
		bad := r.check(l)
		switch {
		case r.buffers > maxFileBuffers:
			return stop(l, "by this line the config expands to more than %d sources and destinations, which is the limit", maxFileBuffers)
		case bad == nil:
			continue
		case len(r.errors) == maxReports:
			return stop(l, "more than %d lines are bad, so the rest was not read", maxReports)
		case bad.limit && firstPastLimit == 0:
			firstPastLimit, bytesLeft = l.number, bytesAfterLimit
		}
		r.errors = append(r.errors, l.report(bad))
	}
	return true
}

// check takes in one line, whatever it holds.
func (r *reader) check(l line) *problem {
	if len(l.text) > maxLineBytes {
		return pastLimit(0, "the line is longer than %d MiB, which is the limit", maxLineBytes>>20)
	}
	if _, ok := l.echo(); ok {
		r.kept = append(r.kept, l.number)
		return nil
	}
	if bad := l.checkEncoding(); bad != nil {
		r.rejected += len(l.text)
		return bad
	}
	test, bad := r.parser.parse(l.clean())
	if bad == nil && len(test.expressions) > 0 {
		bad = r.checkTest(l, test.expressions)
	}
	if bad != nil || len(test.expressions) == 0 && test.ignored != nil {
		r.rejected += len(l.text)
	}
	if bad == nil && test.ignored != nil {
		bad = r.leaveOut(l, test.ignored)
	}
	return bad
}

// checkTest counts what a line's expressions stand for on this machine, and keeps it.
func (r *reader) checkTest(l line, expressions []expression) *problem {
	found, bad := r.expander.count(expressions, func(note *problem) { r.noteOnce(l, note) })
	if bad != nil {
		return bad
	}
	r.kept, r.hasTest, r.buffers = append(r.kept, l.number), true, r.buffers+found.buffers
	r.driverFailed = r.driverFailed || found.driverFailed
	if found.partly != nil {
		if bad := r.leaveOut(l, omission(found.partly, "some transfers are left out")); bad != nil {
			return bad
		}
	}
	switch {
	case found.unmatched == 0, found.transfers == 0 && !r.strict:
		return nil
	case found.unmatched == 1:
		return r.leaveOut(l, omission(found.nothing, "this transfer is left out"))
	}
	return r.leaveOut(l, omission(found.nothing, fmt.Sprintf("this transfer and %d more are left out", found.unmatched-1)))
}

// entries expands the lines that were kept.
func (r *reader) entries(name, text string) []Entry {
	if len(r.kept) == 0 {
		return nil
	}
	entries := make([]Entry, 0, len(r.kept))
	for l := range lines(name, text) {
		if len(entries) < len(r.kept) && l.number == r.kept[len(entries)] {
			entries = append(entries, r.entry(l))
		}
	}
	return entries
}

// entry expands a line that has passed its check, and so has no problem.
func (r *reader) entry(l line) Entry {
	entry := Entry{Number: l.number, line: l}
	if echo, ok := l.echo(); ok {
		entry.Echo = echo
		return entry
	}
	clean := l.clean()
	test, _ := r.parser.parse(clean)
	found, _ := r.expander.count(test.expressions, func(*problem) {})
	if found.transfers == 0 {
		entry.Skip = textfile.Printable(found.nothing.message)
	}
	entry.expressions, entry.notation = slices.Clone(test.expressions), r.expander.machine.Notation()
	entry.Test = transfer.Test{Line: textfile.Printable(clean), Transfers: r.expander.expand(test.expressions, found.transfers)}
	return entry
}

// leaveOut warns that part of a line will not run, or refuses the line if the reader is strict.
func (r *reader) leaveOut(l line, what *problem) *problem {
	if r.strict {
		return what
	}
	r.warn(l, &problem{offset: what.offset, message: what.outcome + ": " + what.message, surplus: what.surplus})
	return nil
}

func (r *reader) noteOnce(l line, note *problem) {
	if !r.noted[note.message] {
		r.noted[note.message] = true
		r.warn(l, note)
	}
}

func (r *reader) warn(l line, warning *problem) {
	// The first surplus is kept even beyond the limit, because it decides the verdict.
	firstSurplus := warning.surplus && !r.hasSurplus
	r.hasSurplus = r.hasSurplus || warning.surplus
	switch n := len(r.warnings); {
	case n < maxReports, firstSurplus:
		r.warnings = append(r.warnings, l.report(warning))
	case n == maxReports:
		r.warnings = append(r.warnings, &Error{File: l.file, Message: fmt.Sprintf(
			"there are more than %d warnings; those from line %d on are not shown", maxReports, l.number)})
	}
}
