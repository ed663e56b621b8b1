package runner

import (
	"context"
	"fmt"

	"github.com/go-transferbench/transferbench/internal/machine/fabric"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/sol"
	"github.com/go-transferbench/transferbench/internal/workload"
	"github.com/go-transferbench/transferbench/transfer"
)

// Compute is like Run for workloads, which take the place of the case's test and run at the same
// time. The record has one in Workloads for each task. A sub-iteration is one pass, and there is no load.
func (r *Runner) Compute(tasks []workload.Task, c Case) result.Test {
	return r.runJob(workloadJob{r, tasks, c.Best}, c)
}

// A workloadJob is the job of some workloads.
type workloadJob struct {
	*Runner
	tasks []workload.Task
	best  bool
}

func (c workloadJob) check() error { return c.config.Engine.CheckCompute(c.tasks, c.Options) }

func (c workloadJob) brief() string { return c.notRun(result.Skipped, "").Line }

func (c workloadJob) configLine() string { return "# " + c.brief() }

func (workloadJob) lineTransfers() []transfer.Transfer { return nil }

func (c workloadJob) notRun(status result.Status, reason string) result.Test {
	return result.NotComputed(c.Machine, c.tasks, status, reason)
}

func (c workloadJob) plan() (result.Test, result.Verdict) {
	options := c.Options
	return c.planned(c, len(c.tasks),
		func() (transfer.Plan, error) { return c.config.Engine.PlanCompute(c.tasks, options) },
		func(plan transfer.Plan, reason string) result.Test {
			return result.PlannedCompute(c.Machine, c.tasks, plan, reason)
		})
}

func (c workloadJob) measure() (result.Test, result.Verdict) {
	options := c.Options
	measured, err := c.await(options, func(ctx context.Context) (transfer.Result, error) {
		return c.config.Engine.Compute(ctx, c.tasks, options)
	})
	record, verdict := c.outcome(c, len(c.tasks), measured, err, func(failure string) result.Test {
		return result.Computed(c.Machine, c.tasks, measured, c.best, failure)
	})
	c.find(result.WorkloadFindings(c.Machine, record), err)
	for i, task := range c.tasks {
		w := &record.Workloads[i]
		w.SetPeak(c.peak(task.Exe, w.Unit))
		if w.AbovePeak {
			c.Warn(fmt.Sprintf("%s on %s measured above its peak of %s %s, so the figure or the peak may be wrong", w.Name, w.Exe, w.Peak.Text("%.1f"), w.Unit))
		}
	}
	return record, verdict
}

// peak returns the most that an executor can reach in a workload's unit, or 0 if that is unknown.
func (c workloadJob) peak(exe transfer.Exe, unit result.Unit) float64 {
	at := fabric.ExeDevice(exe)
	switch gpu := fabric.FindGPU(&c.Machine, at); {
	case gpu == nil:
	case unit == result.GBPerSecond:
		return c.fabric().MemoryGBps(at)
	case unit == result.TFLOPPerSecond:
		if tflops, known := sol.Rated(*gpu, "bf16"); known {
			return tflops
		}
	}
	return 0
}
