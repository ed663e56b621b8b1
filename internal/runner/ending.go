package runner

import (
	"context"
	"fmt"

	"github.com/go-transferbench/transferbench/transfer"
)

// ending records how far the run got, which decides what a time limit or a closed pipe means for the verdict.
type ending struct {
	// endless marks a preset that never runs out of tests.
	endless bool
	// finished reports that some test ran to its end.
	finished bool
	// iterationsEnded reports that a test with no last iteration was ended and gave its result.
	iterationsEnded bool
	// skipped reports that stopping cost a test, and asked that the preset saw that the run had stopped.
	skipped, asked bool
}

// Endless declares that the preset never runs out of tests, so that a time limit is its normal end.
func (r *Runner) Endless() { r.ending.endless = true }

// Stopped reports whether every further test would be skipped. Only a preset with
// no end to its tests has to ask.
func (r *Runner) Stopped() bool {
	stopped := r.stopReason() != ""
	r.ending.asked = r.ending.asked || stopped
	return stopped
}

// interrupted reports whether the run has been told to stop, by its time limit or anything else.
func (r *Runner) interrupted() bool { return r.ctx.Err() != nil }

func (r *Runner) stopReason() string {
	switch {
	case r.halted != "":
		return r.halted
	case r.interrupted():
		return fmt.Sprintf("the run was %s", context.Cause(r.ctx))
	case r.report.Lost(), r.ending.endless && r.report.ReaderLeft():
		return "the results could no longer be written"
	}
	return ""
}

// EndedAtLimit reports whether the time limit has come, and is the normal end of a run that had no other.
// It is not if the limit came before anything was measured.
func (r *Runner) EndedAtLimit() bool {
	limitOnly := r.interrupted() && r.config.Abort.Err() == nil
	return limitOnly && (r.ending.iterationsEnded || r.ending.endless && r.ending.finished)
}

// LeftTests reports whether the run stopped while it still had tests to run.
func (r *Runner) LeftTests() bool {
	allCounted := r.progress.total > 0 && r.progress.done >= r.progress.total
	return r.ending.skipped || r.ending.asked && !allCounted
}

// Finish says what keeps the run from passing, although none of its tests failed. It is called when the preset has ended.
func (r *Runner) Finish() {
	if r.tried && r.config.UnusableGPUs != "" {
		r.Incomplete(r.config.UnusableGPUs)
	}
	if r.EndedAtLimit() && !r.ending.endless && r.LeftTests() {
		r.Incomplete("the later tests did not run, because a test with endless iterations took all the time")
	}
}

// testContext returns the context for a test. The time limit of an endless run lets the test that is under
// way finish, since one that was cut off could not be told from one that was stuck or had wrong data.
func (r *Runner) testContext(options transfer.Options) context.Context {
	if r.ending.endless && r.ending.finished && options.Iterations >= 0 {
		return r.config.Abort
	}
	return r.ctx
}
