package runner

import (
	"fmt"

	"github.com/go-transferbench/transferbench/internal/machine/fabric"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/transfer"
)

// explained is the job of a test whose transfers are then run one by one. Those runs get
// no number and no record of their own, but one that fails fails the test.
type explained struct{ transfers }

func (e explained) measure() (result.Test, result.Verdict) {
	together, record, verdict := e.execute(e.Options)
	// A ping-pong has no rate to lose.
	var positions []int
	for i, t := range together.Transfers {
		if t.Transfer.Pong == nil {
			positions = append(positions, i)
		}
	}
	if record.Status != result.OK || len(positions) < 2 {
		return record, verdict
	}
	rates := make([]result.Figure, len(record.Transfers))
	giveUp := func(reason string) {
		record.Explanation = result.NewExplanation(rates, []fabric.Cause{{Transfers: positions, Reason: reason}})
	}
	options := e.Options
	options.Pause = nil
	var trials []fabric.Measurement
	for _, i := range positions {
		if reason := e.stopReason(); reason != "" {
			e.ending.skipped = true
			giveUp(reason)
			return record, verdict
		}
		solo := transfers{e.Runner, transfer.Test{Transfers: []transfer.Transfer{together.Transfers[i].Transfer}}}
		alone, outcome, failure := solo.execute(options)
		if outcome.Status != result.OK {
			reason := fmt.Sprintf("transfer %d could not be measured alone: %s", i, outcome.Reason)
			if giveUp(reason); failure != result.Pass {
				record.Status, record.Reason = result.Failed, reason
			}
			return record, failure
		}
		rates[i] = outcome.Transfers[0].GBps
		trials = append(trials, fabric.Measurement{Together: together.Transfers[i], Alone: alone.Transfers[0]})
	}
	causes := e.fabric().Explain(trials)
	for _, cause := range causes {
		for j, trial := range cause.Transfers {
			cause.Transfers[j] = positions[trial]
		}
	}
	record.Explanation = result.NewExplanation(rates, causes)
	return record, verdict
}
