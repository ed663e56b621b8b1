package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/go-transferbench/transferbench/internal/result"
)

// A savedRun is one run of our binary.
type savedRun struct {
	result.Document
	lines   []line
	seconds float64
}

// runConfig runs some lines from one config file.
func (b *bench) runConfig(lines []line, flags ...string) (savedRun, error) {
	path, err := b.writeConfig(configText(lines))
	if err != nil {
		return savedRun{}, err
	}
	return b.runOurs(lines, append(flags, path)...)
}

// addRound adds a run of some lines to the earlier ones.
func (b *bench) addRound(to *runs[savedRun], lines []line, flags ...string) {
	to.add(func() (savedRun, error) { return b.runConfig(lines, flags...) })
}

// runOurs runs our binary with arguments that ask for the given lines.
func (b *bench) runOurs(lines []line, args ...string) (savedRun, error) {
	out, err := b.run(&b.ours, append([]string{"--format", "json"}, args...)...)
	return b.readOurs(lines, out, err)
}

// readDocument reads the JSON of a run on real hardware. If it is no JSON, a failed exit explains that best.
func readDocument(text string, exit error) (document result.Document, err error) {
	if err := json.Unmarshal([]byte(text), &document); err != nil {
		return document, cmp.Or(exit, fmt.Errorf("our output is not JSON: %w", err))
	}
	if document.Simulated {
		return document, errors.New("the machine is simulated")
	}
	return document, nil
}

var errNotValidated = errors.New("our data was not validated")

func validated(test result.Test) bool {
	return !slices.ContainsFunc(test.Transfers, func(t result.Transfer) bool { return !t.Validated })
}

// readOurs accepts the output of a run that failed, since some of its tests may have passed.
func (b *bench) readOurs(lines []line, out output, exit error) (savedRun, error) {
	document, err := readDocument(out.stdout, exit)
	r := savedRun{document, lines, out.seconds}
	switch {
	case err != nil:
		return r, err
	case len(r.Tests) != len(lines) && len(r.Errors) > 0:
		return r, errors.New(r.Errors[0])
	case len(r.Tests) != len(lines):
		return r, fmt.Errorf("%d lines gave %d tests", len(lines), len(r.Tests))
	case exit != nil && r.Verdict == result.Pass:
		return r, exit
	}
	b.notes = append(b.notes, r.Warnings...)
	for i, test := range r.Tests {
		if lines[i][0].bytes > mib && slices.ContainsFunc(test.Transfers, func(t result.Transfer) bool { return t.Cached }) {
			b.notes = append(b.notes, lines[i].label()+" fits in a cache, so its figure may not be memory's")
		}
	}
	return r, nil
}

// test returns a test only if it ran as its line asked, and its data was validated.
func (r savedRun) test(i int) (result.Test, error) {
	test := r.Tests[i]
	if test.Status != result.OK {
		return test, fmt.Errorf("our test %s: %s", test.Status, test.Reason)
	}
	asAsked := func(t result.Transfer, m transferSpec) bool {
		return t.Exe.String() == m.exe && t.SubExecutors == m.count && t.Bytes == m.bytes
	}
	if !slices.EqualFunc(test.Transfers, r.lines[i], asAsked) || len(test.Executors) != 1 {
		return test, fmt.Errorf("test %d did not run as %s", i+1, r.lines[i])
	}
	if !validated(test) {
		return test, errNotValidated
	}
	return test, nil
}

// wallTime returns the time of the whole process, if all its tests count.
func (r savedRun) wallTime() (float64, error) {
	for i := range r.Tests {
		if _, err := r.test(i); err != nil {
			return 0, err
		}
	}
	return r.seconds, nil
}

// An extractor takes one measurement from a test.
type extractor func(result.Test) result.Number

// of returns the way to read the measurement for the line at position i.
func (read extractor) of(i int) func(savedRun) (float64, error) {
	return func(r savedRun) (float64, error) {
		test, err := r.test(i)
		if err != nil {
			return 0, err
		}
		if value, known := read(test).Value(); known {
			return value, nil
		}
		return 0, errors.New("our figure is unknown")
	}
}

var (
	executorRate extractor = func(t result.Test) result.Number { return t.Transfers[0].ExecutorGBps }
	firstRate    extractor = func(t result.Test) result.Number { return t.Transfers[0].GBps }
	eachWayRate  extractor = func(t result.Test) result.Number { return executorRate(t).Times(0.5) }

	executorMicroseconds extractor = func(t result.Test) result.Number { return t.Executors[0].MeanSeconds.Times(1e6) }
	overheadMicroseconds extractor = func(t result.Test) result.Number {
		return result.Sum(t.AggregateSeconds.Times(1e6), executorMicroseconds(t).Times(-1))
	}
)

// overlapPercent is the share of the shorter of two transfers during which both ran.
var overlapPercent extractor = func(t result.Test) result.Number {
	a, b := t.Transfers[0], t.Transfers[1]
	startA, startB, timeA, timeB := number(a.StartSeconds), number(b.StartSeconds), number(a.MeanSeconds), number(b.MeanSeconds)
	both := min(startA+timeA, startB+timeB) - max(startA, startB)
	return result.Known(100 * max(both, 0) / min(timeA, timeB))
}

// sumOffPercent is how far the sum of two transfers' rates is from their executor's.
var sumOffPercent extractor = func(t result.Test) result.Number {
	sum := number(t.Transfers[0].GBps) + number(t.Transfers[1].GBps)
	return result.Known(100 * math.Abs(sum/number(executorRate(t))-1))
}

// number gives NaN for an unknown measurement, so that whatever is computed from it is unknown too.
func number(f result.Number) float64 {
	if value, known := f.Value(); known {
		return value
	}
	return math.NaN()
}

// ownStarts fails if transfers were timed from the common start, which makes any two seem to overlap.
func (r savedRun) ownStarts() error {
	for _, test := range r.Tests {
		if slices.ContainsFunc(test.Transfers, func(t result.Transfer) bool { return t.Queued }) {
			return errors.New("our transfers were timed from the common start")
		}
	}
	return nil
}
