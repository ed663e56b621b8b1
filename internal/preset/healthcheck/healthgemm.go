package healthcheck

import (
	"sync/atomic"

	"github.com/go-transferbench/transferbench/internal/health"
	"github.com/go-transferbench/transferbench/internal/machine/telemetry"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/workload"
	"github.com/go-transferbench/transferbench/transfer"
)

// multiply runs a batch of products. The clocks of each rank are from when the timed part ended, and nil if it did not.
func (x examiner) multiply(batch []health.Task, labels map[string]string) (record result.Test, clocks [][]telemetry.GPU) {
	var tasks []workload.Task
	for _, task := range batch {
		tasks = append(tasks, task.(health.Product).Work())
	}
	defer func(options transfer.Options) { x.Options = options }(x.Options)
	x.Options.WarmupTime, x.Options.Duration, x.Options.SubIterations = health.GemmWarmup, health.GemmTime, health.GemmPasses
	// After an interruption, the engine may outlive this call.
	var read atomic.Value
	x.Options.Pause = func(at transfer.Stage, _ [][]transfer.Buffer) error {
		if at == transfer.BeforeValidation {
			read.Store(x.onEachRank(x.ClocksOf))
		}
		return nil
	}
	record = x.Compute(tasks, runner.Case{Labels: labels})
	clocks, _ = read.Load().([][]telemetry.GPU)
	return record, clocks
}

func (x examiner) recordProducts(batch []health.Task, record result.Test, clocks [][]telemetry.GPU) {
	for i, task := range batch {
		product, w := task.(health.Product), record.Workloads[i]
		if exe := product.Work().Exe; clocks != nil && w.Method != "" {
			product.Ran(w.Method, clocks[exe.Rank][exe.Index])
		}
		switch {
		// What waited for a lost rank is no fault of its own.
		case w.Mismatch != nil || w.Stuck && len(x.Lost()) == 0:
			product.Wrong(w.Stuck, w.String()+": "+w.Reason)
		case w.Status != result.OK:
			product.Unmade(w.Reason)
		default:
			product.Measured(w.Amount / middle(w.Seconds))
		}
	}
}
