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

func (r checkRun) inRounds(batches [][]health.Task) bool {
	return len(batches) > 0 && batches[0][0].Class().InRounds() && !r.DryRun()
}

// countTests returns how many tests one attempt at some batches takes.
func (r checkRun) countTests(batches [][]health.Task) int {
	if r.inRounds(batches) {
		return len(batches) * r.level.Rounds
	}
	return len(batches)
}

// runRounds runs all the batches in each round, and gives each task its best round as one attempt. A task
// that gives no rate in some round, as for wrong data, takes no further part and keeps the reason that it was given.
func (r checkRun) runRounds(batches [][]health.Task) {
	rates := map[health.Task][]float64{}
	// The receiver is a copy, and rechecking the GPUs takes no rounds.
	inRound := r
	var began time.Time
	for done := range r.level.Rounds {
		if done > 0 {
			r.sleep(health.RoundInterval - time.Since(began))
		}
		began, inRound.rounds = time.Now(), &rounds{done + 1, rates}
		for _, batch := range batches {
			inRound.run(slices.DeleteFunc(slices.Clone(batch), func(task health.Task) bool { return len(rates[task]) < done }))
			r.recheckGPUs()
		}
	}
	for _, task := range slices.Concat(batches...) {
		if len(rates[task]) == r.level.Rounds {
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
