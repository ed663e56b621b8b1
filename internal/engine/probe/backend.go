package probe

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/go-transferbench/transferbench/internal/engine/backend"
	"github.com/go-transferbench/transferbench/internal/engine/lockstep"
	"github.com/go-transferbench/transferbench/transfer"
)

// Backend is the probes.
type Backend struct{}

// task is a probe, and where its samples go. It never leaves rank 0.
type task struct {
	probe  Probe
	result *Result
}

// Assign returns the assignment that has the engine run the request, and add to a result.
func (r Request) Assign(result *Result) lockstep.Assignment {
	exe := transfer.Exe{Kind: transfer.Kernel, Index: r.Probe.Describe().GPUs[0]}
	return lockstep.Assignment{Transfer: transfer.Transfer{Exe: exe}, Task: task{r.Probe, result}}
}

// Options returns the engine's options for the request. A probe has no buffers for the engine to check.
func (r Request) Options() transfer.Options {
	return transfer.Options{Iterations: r.Iterations, Warmups: cmp.Or(r.Warmups, -1), StallLimit: r.StallLimit, Validation: transfer.ValidateNever}
}

func (Backend) Accept(t *backend.Transfer, _ *transfer.Options) bool {
	own, ok := t.Task.(task)
	if ok {
		t.Runs, t.Title = t.Exe.Kind, own.probe.Describe().Name
	}
	return ok
}

// Refusal has nothing to add to [Request.Check].
func (Backend) Refusal(backend.Checker) *transfer.Refusal { return nil }

// Needs is nothing, since a probe allocates for itself.
func (Backend) Needs(*backend.Transfer, *transfer.Options) backend.Needs { return backend.Needs{} }

// SlowestSeconds is 0, since each wait of a probe has a deadline of its own.
func (Backend) SlowestSeconds(*backend.Transfer, *backend.Env) float64 { return 0 }

// Prepare takes one probe, which has the test to itself.
func (Backend) Prepare(env *backend.Env, transfers []*backend.Transfer) (_ backend.Work, err error) {
	own := transfers[0].Task.(task)
	own.result.Samples = make([][]float64, len(own.probe.Describe().Quantities))
	w := &work{env: env, result: own.result}
	w.iterate, err = own.probe.prepare(w)
	return w, err
}

// work is one run of a probe, with what it has taken from the machine.
type work struct {
	backend.Passive
	env      *backend.Env
	iterate  iteration
	samples  []float64
	result   *Result
	streams  []*stream
	releases []func() error
}

func (w *work) warn(warning string) {
	if !slices.Contains(w.result.Warnings, warning) {
		w.result.Warnings = append(w.result.Warnings, warning)
	}
}

// Wait runs the whole iteration, in which a probe may go between the host and the GPU many times.
func (w *work) Wait(ctx context.Context, _ time.Duration) (done bool, err error) {
	w.samples, err = w.iterate(ctx)
	return err == nil, err
}

func (w *work) Collect(timed bool) error {
	if timed {
		for quantity, sample := range w.samples {
			w.result.Samples[quantity] = append(w.result.Samples[quantity], sample)
		}
	}
	return nil
}

func (w *work) Idle() bool {
	return !slices.ContainsFunc(w.streams, func(s *stream) bool { return !s.drained() })
}

func (w *work) releaseLater(release func() error) { w.releases = append(w.releases, release) }

// Close gives everything back, unless work is still running: the driver would wait for that before it freed any memory.
func (w *work) Close(gpusHeld bool) (first error) {
	if gpusHeld {
		return nil
	}
	for _, release := range slices.Backward(w.releases) {
		first = cmp.Or(first, release())
	}
	return first
}
