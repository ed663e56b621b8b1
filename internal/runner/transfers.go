package runner

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-transferbench/transferbench/internal/engine/lockstep"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/transfer"
)

// A transferJob is the job of an ordinary test.
type transferJob struct {
	*Runner
	test    transfer.Test
	explain bool
}

func (t transferJob) check() error { return t.Check(t.test) }

func (t transferJob) brief() string {
	first := t.Machine.Notation().Transfer(t.test.Transfers[0])
	if more := len(t.test.Transfers) - 1; more > 0 {
		return fmt.Sprintf("%s and %d more", first, more)
	}
	return first
}

func (t transferJob) configLine() string {
	return t.Machine.Notation().Test(sized(t.test, t.Options.Bytes))
}

func (t transferJob) lineTransfers() []transfer.Transfer { return t.test.Transfers }

func (t transferJob) notRun(status result.Status, reason string) result.Test {
	return result.NotRun(t.Machine, t.test, t.Options.Bytes, status, reason)
}

func (t transferJob) measure() (result.Test, result.Verdict) {
	if t.explain {
		return t.measureAndExplain()
	}
	_, record, verdict := t.execute(t.Options)
	return record, verdict
}

// execute runs a test on the engine and says what came of it. The engine's call may
// outlive it, so it takes a copy of the options, which a preset can change.
func (t transferJob) execute(options transfer.Options) (transfer.Result, result.Test, result.Verdict) {
	r, test := t.Runner, t.test
	measured, err := r.await(options, func(ctx context.Context) (transfer.Result, error) { return r.config.Engine.Run(ctx, test, options) })
	r.trace(measured)
	for _, pair := range measured.NoPeer {
		// Whoever has a copy of the topology describeSlices these slices, and so plans and judges by what is now known.
		lockstep.Separate(&r.Machine, pair[0].Rank, pair[0].Index, pair[1].Index)
	}
	r.onlyNetwork = errors.Is(err, transfer.ErrNetwork)
	r.find(result.Findings(r.Machine, measured), err)
	record, verdict := r.outcome(t, len(test.Transfers), measured, err, func(failure string) result.Test {
		return result.Ran(r.Machine, test, measured, failure)
	})
	r.addPeaks(&record, measured)
	if len(measured.NoPeer) > 0 && verdict == result.Pass {
		// This test could do without. Those that cannot are skipped from now on, which alone would be a pass.
		names, pair := r.Machine.Notation(), measured.NoPeer[0]
		r.Incomplete(fmt.Sprintf("the link between %s and %s cannot be tested without peer access", names.Mem(pair[0]), names.Mem(pair[1])))
	}
	return measured, record, verdict
}

// plan asks the engine what a test would take.
func (t transferJob) plan() (result.Test, result.Verdict) {
	options := t.Options
	return t.planned(t, len(t.test.Transfers),
		func() (transfer.Plan, error) { return t.config.Engine.Plan(t.test, options) },
		func(plan transfer.Plan, reason string) result.Test {
			return result.Planned(t.Machine, t.test, plan, reason)
		})
}
