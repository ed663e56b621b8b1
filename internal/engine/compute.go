package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/defaults"
	"github.com/go-transferbench/transferbench/internal/machine/host"
	"github.com/go-transferbench/transferbench/internal/partition"
	"github.com/go-transferbench/transferbench/internal/plural"
	"github.com/go-transferbench/transferbench/internal/verify"
	"github.com/go-transferbench/transferbench/internal/workload"
	"github.com/go-transferbench/transferbench/transfer"
)

// A workload is a route like any other: its inputs are the sources, its output is the
// destination, and its size is the bytes that a pass reads and writes.

// Compute runs workloads at the same time, as [Engine.Run] does transfers, and gives a result
// with a transfer for each. A sub-iteration is one pass.
func (e *Engine) Compute(ctx context.Context, tasks []workload.Task, options transfer.Options) (transfer.Result, error) {
	l, err := e.resolveTasks(tasks, options)
	if err = cmp.Or(e.unusable, err); err != nil {
		return transfer.Result{}, err
	}
	return e.run(ctx, l)
}

// CheckCompute is [Engine.Check] for workloads.
func (e *Engine) CheckCompute(tasks []workload.Task, options transfer.Options) error {
	_, err := e.resolveTasks(tasks, options)
	return err
}

// PlanCompute is [Engine.Plan] for workloads.
func (e *Engine) PlanCompute(tasks []workload.Task, options transfer.Options) (transfer.Plan, error) {
	l, err := e.resolveTasks(tasks, options)
	if err = cmp.Or(e.unusable, err); err != nil {
		return transfer.Plan{}, err
	}
	return e.plan(l)
}

func (e *Engine) resolveTasks(tasks []workload.Task, options transfer.Options) (*layout, error) {
	// What shapes transfers and their data has no bearing on a workload.
	options, err := withDefaults(transfer.Options{
		Iterations: options.Iterations, Duration: options.Duration, Warmups: options.Warmups, WarmupTime: options.WarmupTime,
		SubIterations: options.SubIterations, HostClock: options.HostClock, StallLimit: options.StallLimit,
		CPUThreads: options.CPUThreads, Validation: options.Validation, Pause: options.Pause, MinIterations: options.MinIterations,
	})
	if err != nil {
		return nil, err
	}
	if len(tasks) == 0 {
		return nil, errors.New("the test has no workloads")
	}
	l := &layout{options: options, notation: e.topology.Notation()}
	for i, task := range tasks {
		if reason := e.addTask(l, task, false); reason != "" {
			return nil, &transfer.Refusal{Transfer: i, Reason: reason}
		}
	}
	l.budgetSamples()
	return l, nil
}

// addTask gives a workload a route, or says why it cannot have one.
func (e *Engine) addTask(l *layout, task workload.Task, background bool) (refusal string) {
	r := &route{runs: task.Exe.Kind}
	r.Position, r.Work, r.Background, r.Exe = len(l.routes), task.Work, background, task.Exe
	c := checker{&e.topology, l.notation, r, &l.options}
	if r.runs != transfer.CPU && r.runs != transfer.Kernel {
		return fmt.Sprintf("a workload runs on executor G or C, not %c", r.runs)
	}
	if refusal = c.executor(); refusal != "" {
		return refusal
	}
	home := transfer.Mem{Rank: r.Exe.Rank, Kind: transfer.Device, Index: r.Exe.Index}
	switch {
	case r.runs == transfer.Kernel:
		refusal = task.Work.Refusal(&c.home().GPUs[r.Exe.Index])
	case e.simulator != nil:
		refusal = "a simulated machine runs workloads only on its GPUs"
	default:
		home.Kind, r.SubExecutors = transfer.Pageable, cmp.Or(l.options.CPUThreads, len(c.home().Nodes[r.Exe.Index].CPUs))
		refusal = cmp.Or(c.exists(home), task.Work.Refusal(nil))
	}
	if refusal == "" {
		r.Src, r.Dst = slices.Repeat([]transfer.Mem{home}, len(task.Work.Operands().Inputs)), []transfer.Mem{home}
		r.Bytes = task.Work.Describe().Bytes
		l.add(r)
	}
	return refusal
}

func (r *route) computes() bool { return r.Work != nil }

// placeOperands gives a workload's route its buffers.
func (e *Engine) placeOperands(l *layout, r *route) {
	operands := r.Work.Operands()
	for i, input := range operands.Inputs {
		r.buffers = append(r.buffers, e.place(l, r, r.Src[i], 0, input.Bytes))
	}
	r.buffers = append(r.buffers, e.place(l, r, r.Dst[0], 0, operands.OutputBytes))
}

// preparePasses readies each workload that a GPU of this rank runs.
func (r *race) preparePasses() error {
	for _, rt := range r.routes {
		if !rt.computes() || !rt.onGPU() {
			continue
		}
		gpu, err := r.engine.computer(rt.Exe.Index)
		if err == nil {
			rt.pass, err = rt.Work.OnGPU(gpu, addresses(rt.sources()), rt.destinations()[0].data())
		}
		if err != nil {
			return r.blame(rt, err)
		}
	}
	return nil
}

func (r *race) closePasses() (first error) {
	for _, rt := range r.routes {
		if rt.pass.Close != nil {
			first = cmp.Or(first, r.blame(rt, rt.pass.Close()))
		}
	}
	return first
}

func (e *Engine) computer(gpu int) (*workload.GPU, error) {
	if e.computers[gpu] == nil {
		context, err := e.context(gpu)
		if err != nil {
			return nil, err
		}
		e.computers[gpu] = &workload.GPU{Context: context, GPU: e.topology.GPUs[gpu], Driver: e.driver.Version(), Simulated: e.simulator != nil}
	}
	return e.computers[gpu], nil
}

// hostBytes returns the data of a buffer in a real machine's host memory.
func (e *Engine) hostBytes(b *buffer) []byte {
	return abi.Cast[byte](e.host.Spans(b.data(), b.bytes)[0].Words)
}

// computeTasks is the CPU executor of workloads: a part of the output for each thread.
func (e *Engine) computeTasks(r *runner, repeats int) (tasks []host.Task) {
	r.method = plural.Count(r.SubExecutors, "thread")
	var inputs [][]byte
	for _, b := range r.sources() {
		inputs = append(inputs, e.hostBytes(b))
	}
	work, output, parts := r.Work, e.hostBytes(r.destinations()[0]), r.SubExecutors
	for part := range parts {
		task := host.Task{Node: e.topology.Nodes[r.Exe.Index].ID, Repeats: repeats, Compute: func() { work.OnCPU(inputs, output, part, parts) }}
		if r.cached {
			task.Warm = r.extents(func(b *buffer) partition.Slice {
				return partition.Split(b.bytes, defaults.BlockBytes, parts)[part]
			})
		}
		tasks = append(tasks, task)
	}
	return tasks
}

// checkOutputs has each workload compare its output with the reference.
func (v *validator) checkOutputs(ctx context.Context) error {
	e := v.engine
	for i, r := range v.routes {
		// Where the outputs differed, the reference may still say what is wrong with the last one.
		if earlier := v.mismatches[i]; !r.computes() || earlier != nil && earlier.Damage != transfer.Miscomputed {
			continue
		}
		out := r.destinations()[0]
		evidence := workload.CheckInput{
			Present: []partition.Slice{{Bytes: out.bytes}}, Brief: r.Background,
			Read: func(into []byte, offset int64) error {
				if out.keeper != onCPU {
					return e.scanners[out.keeper].Read(into, out.data()+cu.Ptr(offset))
				}
				copy(into, e.hostBytes(out)[offset:])
				return nil
			},
		}
		if e.simulator != nil {
			evidence.Present = e.simulator.Computed(out.data(), out.bytes)
		}
		for s := range r.Src {
			evidence.Inputs = append(evidence.Inputs, v.expected[i].source(s))
		}
		mismatch, err := r.Work.Check(ctx, evidence)
		if err != nil {
			return fmt.Errorf("%s could not be checked: %w", v.name(r), err)
		}
		if mismatch != nil {
			mismatch.Mem, v.mismatches[i] = out.mem, mismatch
		}
	}
	return nil
}

// outputPoison is what a workload's output holds before it is computed.
var outputPoison = verify.Pattern{Count: 1, Overlay: []verify.Mask{{Set: workload.PoisonWord}}}
