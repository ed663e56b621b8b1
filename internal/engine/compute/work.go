package compute

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/defaults"
	"github.com/go-transferbench/transferbench/internal/engine/backend"
	"github.com/go-transferbench/transferbench/internal/machine/host"
	"github.com/go-transferbench/transferbench/internal/partition"
	"github.com/go-transferbench/transferbench/internal/plural"
	"github.com/go-transferbench/transferbench/internal/verify"
	"github.com/go-transferbench/transferbench/internal/workload"
	"github.com/go-transferbench/transferbench/transfer"
)

// work is the workloads of a test on this rank.
type work struct {
	backend.Passive
	env       *backend.Env
	transfers []*backend.Transfer
	// releases undo what Prepare made, the latest first.
	releases []func() error
}

func (b *Backend) Prepare(env *backend.Env, transfers []*backend.Transfer) (backend.Work, error) {
	w := &work{env: env, transfers: transfers}
	for _, t := range transfers {
		t.Cached = env.FitsCache(t, 1)
		if !t.OnGPU() {
			w.divide(t)
			continue
		}
		gpu, err := b.gpu(env, t.Exe.Index)
		if err == nil {
			err = w.prepareOnGPU(t, gpu)
		}
		if err != nil {
			return w, env.Blame(t, err)
		}
	}
	return w, nil
}

func (w *work) prepareOnGPU(t *backend.Transfer, gpu *workload.GPU) error {
	pass, err := workOf(t).OnGPU(gpu, backend.Addresses(t.Sources()), t.Destinations()[0].Data())
	if pass.Close != nil {
		w.releaseLater(t, pass.Close)
	}
	if err != nil {
		return err
	}
	t.Method, t.Implementation = pass.Method, pass.Implementation
	if !t.Background {
		t.Job = backend.NewJob(t.Exe, t.Sources(), t.Destinations())
		t.Job.Pass, t.Job.Calls = pass.Launch, pass.Calls
		return nil
	}
	feeder, err := workload.NewFeeder(gpu, pass, w.env.Host.Now)
	if err == nil {
		t.Load = load{feeder, t}
		w.releaseLater(t, feeder.Close)
	}
	return err
}

func (w *work) releaseLater(t *backend.Transfer, release func() error) {
	w.releases = append(w.releases, func() error { return w.env.Blame(t, release()) })
}

// divide gives each thread of a workload on the CPUs a part of the output.
func (w *work) divide(t *backend.Transfer) {
	data := sliceOf(t.Buffers, func(b *backend.Buffer) []byte { return abi.Cast[byte](w.env.Host.Spans(b.Data(), b.Bytes)[0].Words) })
	work, inputs, output, parts := workOf(t), data[:len(data)-1], data[len(data)-1], t.SubExecutors
	t.Method = plural.Count(parts, "thread")
	for part := range parts {
		task := host.Task{
			Node: w.env.Topology.Nodes[t.Exe.Index].ID, Repeats: w.env.Options.SubIterations,
			Compute: func() { work.OnCPU(inputs, output, part, parts) },
		}
		if t.Cached {
			task.Warm = backend.Extents(t.Buffers, func(b *backend.Buffer) partition.Slice {
				return partition.Split(b.Bytes, defaults.BlockBytes, parts)[part]
			})
		}
		t.Threads = append(t.Threads, task)
	}
}

// Verify has each workload compare its last output with the reference.
func (w *work) Verify(ctx context.Context) error {
	for _, t := range w.transfers {
		// Where the outputs differed, the reference may still say what is wrong with the last one.
		if t.Mismatch != nil && t.Mismatch.Damage != transfer.Miscomputed {
			continue
		}
		output := t.Destinations()[0]
		given := workload.CheckInput{
			Inputs:  sliceOf(t.Sources(), func(b *backend.Buffer) verify.Pattern { return b.Pattern }),
			Present: []partition.Slice{{Bytes: output.Bytes}}, Brief: t.Background,
			Read: func(into []byte, offset int64) error { return w.env.Read(output, into, offset) },
		}
		if w.env.Computed != nil {
			given.Present = w.env.Computed(output.Data(), output.Bytes)
		}
		mismatch, err := workOf(t).Check(ctx, given)
		if err != nil {
			return fmt.Errorf("%s could not be checked: %w", t.Name(w.env.Notation), err)
		}
		if mismatch != nil {
			mismatch.Mem, t.Mismatch = output.Mem, mismatch
		}
	}
	return nil
}

func (w *work) Close(gpusHeld bool) (first error) {
	if gpusHeld {
		return nil
	}
	for _, release := range slices.Backward(w.releases) {
		first = cmp.Or(first, release())
	}
	return first
}
