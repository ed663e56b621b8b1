package runner

import (
	"fmt"

	"github.com/go-transferbench/transferbench/internal/machine/fabric"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/transfer"
)

// measureAndExplain runs the test, and then its transfers one by one. Those runs get
// no number and no record of their own, but one that fails fails the test.
func (t transferJob) measureAndExplain() (result.Test, result.Verdict) {
	together, record, verdict := t.execute(t.Options)
	// A ping-pong has no rate to lose.
	var positions []int
	for i, each := range together.Transfers {
		if each.Transfer.Pong == nil {
			positions = append(positions, i)
		}
	}
	if record.Status != result.OK || len(positions) < 2 {
		return record, verdict
	}
	rates := make([]result.Number, len(record.Transfers))
	giveUp := func(reason string) {
		record.Explanation = result.NewExplanation(rates, []fabric.Cause{{Transfers: positions, Reason: reason}})
	}
	options := t.Options
	options.Pause = nil
	var measurements []fabric.Measurement
	for _, i := range positions {
		if reason := t.stopReason(); reason != "" {
			t.ending.skipped = true
			giveUp(reason)
			return record, verdict
		}
		solo := transferJob{Runner: t.Runner, test: transfer.Test{Transfers: []transfer.Transfer{together.Transfers[i].Transfer}}}
		alone, outcome, failure := solo.execute(options)
		if outcome.Status != result.OK {
			reason := fmt.Sprintf("transfer %d could not be measured alone: %s", i, outcome.Reason)
			giveUp(reason)
			if failure != result.Pass {
				record.Status, record.Reason = result.Failed, reason
			}
			return record, failure
		}
		rates[i] = outcome.Transfers[0].GBps
		measurements = append(measurements, fabric.Measurement{Together: together.Transfers[i], Alone: alone.Transfers[0]})
	}
	causes := t.fabric().Explain(measurements)
	for _, cause := range causes {
		for j, at := range cause.Transfers {
			cause.Transfers[j] = positions[at]
		}
	}
	record.Explanation = result.NewExplanation(rates, causes)
	return record, verdict
}
