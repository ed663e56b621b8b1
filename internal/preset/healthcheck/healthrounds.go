package healthcheck

import (
	"slices"
	"time"

	"github.com/go-transferbench/transferbench/internal/health"
	"github.com/go-transferbench/transferbench/internal/runner"
)

// rounds is the state of an attempt that is spread over time. See [health.Level].
type rounds struct {
	// number is that of the present round, from 1.
	number int
	// rates has a rate for each round in which a task was measured.
	rates map[health.Task][]float64
}

func (x examiner) inRounds(batches [][]health.Task) bool {
	return len(batches) > 0 && batches[0][0].Like().InRounds() && !x.DryRun()
}

// countTests returns how many tests one attempt at some batches takes.
func (x examiner) countTests(batches [][]health.Task) int {
	if x.inRounds(batches) {
		return len(batches) * x.level.Rounds
	}
	return len(batches)
}

// runRounds runs all the batches in each round, and gives each task its best round as one attempt. A task
// that gives no figure in some round, as for wrong data, takes no further part and keeps the reason that it was given.
func (x examiner) runRounds(batches [][]health.Task) {
	rates := map[health.Task][]float64{}
	// The receiver is a copy, and the roll call has no rounds.
	inRound := x
	var began time.Time
	for done := range x.level.Rounds {
		if done > 0 {
			x.sleep(health.RoundInterval - time.Since(began))
		}
		began, inRound.rounds = time.Now(), &rounds{done + 1, rates}
		for _, batch := range batches {
			inRound.run(slices.DeleteFunc(slices.Clone(batch), func(task health.Task) bool { return len(rates[task]) < done }))
			x.callRoll()
		}
	}
	for _, task := range slices.Concat(batches...) {
		if len(rates[task]) == x.level.Rounds {
			task.Measured(slices.Max(rates[task]))
		}
	}
}

// sleeper returns a function that waits for a time, or until the run stops. A simulated machine has nothing to wait for.
func sleeper(r *runner.Runner) func(time.Duration) {
	return func(d time.Duration) {
		if r.Machine.Simulated != "" || r.Stopped() {
			return
		}
		select {
		case <-time.After(d):
		case <-r.Context().Done():
		}
	}
}
