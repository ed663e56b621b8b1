package runner

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-transferbench/transferbench/internal/engine/lockstep"
	"github.com/go-transferbench/transferbench/internal/report"
	"github.com/go-transferbench/transferbench/transfer"
)

// transfers is the job of an ordinary test.
type transfers struct {
	*Runner
	test transfer.Test
}

func (t transfers) check() error { return t.Check(t.test) }

func (t transfers) brief() string {
	first := t.Machine.Notation().Transfer(t.test.Transfers[0])
	if more := len(t.test.Transfers) - 1; more > 0 {
		return fmt.Sprintf("%s and %d more", first, more)
	}
	return first
}

func (t transfers) configLine() string {
	return t.Machine.Notation().Test(sized(t.test, t.Options.Bytes))
}

func (t transfers) lineTransfers() []transfer.Transfer { return t.test.Transfers }

func (t transfers) notRun(status report.Status, reason string) report.Test {
	return report.NotRun(t.Machine, t.test, t.Options.Bytes, status, reason)
}

func (t transfers) measure() (report.Test, report.Verdict) {
	_, record, verdict := t.execute(t.Options)
	return record, verdict
}

// execute runs a test on the engine and says what came of it. The engine's call may
// outlive it, so it takes a copy of the options, which a preset can change.
func (t transfers) execute(options transfer.Options) (transfer.Result, report.Test, report.Verdict) {
	r, test := t.Runner, t.test
	result, err := r.await(options, func(ctx context.Context) (transfer.Result, error) { return r.config.Engine.Run(ctx, test, options) })
	r.trace(result)
	for _, pair := range result.NoPeer {
		// Whoever has a copy of the topology shares these slices, and so plans and judges by what is now known.
		lockstep.Separate(&r.Machine, pair[0].Rank, pair[0].Index, pair[1].Index)
	}
	r.onlyNetwork = errors.Is(err, transfer.ErrNetwork)
	r.find(report.Findings(r.Machine, result), err)
	record, verdict := r.outcome(t, len(test.Transfers), result, err, func(failure string) report.Test {
		return report.Ran(r.Machine, test, result, failure)
	})
	r.addPeaks(&record, result)
	if len(result.NoPeer) > 0 && verdict == report.Pass {
		// This test could do without. Those that cannot are skipped from now on, which alone would be a pass.
		names, pair := r.Machine.Notation(), result.NoPeer[0]
		r.Incomplete(fmt.Sprintf("the link between %s and %s cannot be tested without peer access", names.Mem(pair[0]), names.Mem(pair[1])))
	}
	return result, record, verdict
}

// plan asks the engine what a test would take.
func (t transfers) plan() (report.Test, report.Verdict) {
	options := t.Options
	return t.planned(t, len(t.test.Transfers),
		func() (transfer.Plan, error) { return t.config.Engine.Plan(t.test, options) },
		func(plan transfer.Plan, reason string) report.Test {
			return report.Planned(t.Machine, t.test, plan, reason)
		})
}
