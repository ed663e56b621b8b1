package runner

import (
	"slices"

	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/transfer"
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

// GPUsLeftOut notes that something was left out for lack of GPUs. If a driver has failed, that keeps the run from passing:
// a machine without GPUs may pass on its CPUs, but this machine may well have some.
func (r *Runner) GPUsLeftOut() {
	for rank := range r.Machine.NumRanks() {
		if m := r.Machine.Rank(rank); m.DriverFailed {
			r.Incomplete("the GPUs were not tested, because " + m.NoGPU)
		}
	}
}

// refusalReason returns the reason for skipping a job that the engine has refused.
func (r *Runner) refusalReason(j job, refusal *transfer.Refusal) result.SkipReason {
	if slices.ContainsFunc(j.lineTransfers(), r.needsFailedDriver) {
		return result.SkipReason{Kind: result.SkipDriverFailed, Text: refusal.Reason}
	}
	return result.SkipReason{Text: refusal.Reason}
}

// needsFailedDriver reports whether a transfer, or the load beside it, uses a GPU of a rank whose driver has failed.
func (r *Runner) needsFailedDriver(t transfer.Transfer) bool {
	failed := func(rank int) bool { return r.Machine.Rank(rank) != nil && r.Machine.Rank(rank).DriverFailed }
	return failed(t.Exe.Rank) && (t.Exe.Kind.IndexesGPU() || r.Options.Load != "") ||
		slices.ContainsFunc(slices.Concat(t.Src, t.Dst), func(m transfer.Mem) bool { return m.Kind.IndexesGPU() && failed(m.Rank) })
}
