package runner

import (
	"strings"

	"github.com/go-transferbench/transferbench/internal/result"
)

// Incomplete keeps a run from passing because something that it is meant to cover cannot run.
// Only the first reason is given, and none if the run has already failed or was interrupted.
func (r *Runner) Incomplete(reason string) {
	if r.report.Doc.Verdict == result.Pass && (!r.interrupted() || r.EndedAtLimit()) {
		r.report.Fail(result.Incomplete, reason)
	}
}

// Fail reports an error that keeps the run from passing, and lets the tests go on.
func (r *Runner) Fail(err error) { r.report.Fail(result.Incomplete, err.Error()) }

// LeftOut keeps a run from passing if the reason why something is left out quotes a driver's failure.
// A machine without GPUs may pass on its CPUs, but that one may well have some.
func (r *Runner) LeftOut(reason string) {
	for rank := range r.Machine.NumRanks() {
		if m := r.Machine.Rank(rank); m.DriverFailed && strings.Contains(reason, m.NoGPU) {
			r.Incomplete("the GPUs were not tested, because " + m.NoGPU)
		}
	}
}
