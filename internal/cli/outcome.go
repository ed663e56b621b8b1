package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-transferbench/transferbench/internal/cluster"
	"github.com/go-transferbench/transferbench/internal/render"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/transfer"
)

// An outcome is what is known of a run's end, beside the results of its tests.
type outcome struct {
	// machine is nil if it was never opened.
	machine *openedMachine
	err     error
	lost    []*transfer.LostRank
	// limitIsNormal reports that the time limit, if it has come, is no failure.
	limitIsNormal bool
	// leftTests reports that the run stopped while it still had tests to run.
	leftTests bool
}

// reportLostRanks puts their findings last, by rank: which of several was missed first is chance.
func (o outcome) reportLostRanks(w *render.Writer) {
	position := map[result.Part]int{}
	for _, rank := range o.lost {
		finding := result.LostRanks(rank)[0]
		w.Fail(result.Stuck, rank.Error())
		w.Find(finding)
		position[finding.Part] = 1 + rank.Rank
		// The code of a lost job does not depend on the preset: a rank that has lost rank 0 has no other.
		w.ExitCode = 0
	}
	slices.SortStableFunc(w.Doc.Findings, func(a, b result.Finding) int { return position[a.Part] - position[b.Part] })
}

// conclude settles the verdict, and returns the exit code that goes with it.
func (o outcome) conclude(r *request, w *render.Writer) int {
	stop := r.stopper.cause()
	for _, each := range flatten(o.err) {
		if stop == nil || !errors.Is(each, context.Cause(r.stopper.context())) {
			w.Fail(result.Incomplete, each.Error())
		}
	}
	o.reportLostRanks(w)
	if stop != nil && stop.call != nil {
		w.Fail(result.Stuck, fmt.Sprintf("The run was %s", stop))
		reportStuckCall(w, stop, o.machine)
		return stop.exitCode
	}
	interrupted := stop != nil && (stop.severity != cluster.TimeLimit || !o.limitIsNormal)
	if interrupted {
		w.Fail(stop.verdict(), fmt.Sprintf("The run was %s", stop))
	}
	if call := r.driver.blockedCall(); call != "" && w.Doc.Verdict == result.Stuck {
		w.Fail(result.Stuck, call)
	}
	switch {
	case interrupted && stop.verdict() != result.Stuck:
		return stop.exitCode
	case stop == nil && o.leftTests && w.ReaderLeft() && w.Doc.Verdict <= result.Incomplete:
		w.Doc.Verdict, w.Doc.Summary = result.Incomplete, "the run ended when the reader of stdout closed the pipe"
		return exitClosedPipe
	}
	return cmp.Or(w.ExitCode, int(w.Doc.Verdict))
}
