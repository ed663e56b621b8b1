package engine

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/cuda/ptx"
	"github.com/go-transferbench/transferbench/internal/engine/backend"
	"github.com/go-transferbench/transferbench/internal/engine/gpucopy"
	"github.com/go-transferbench/transferbench/internal/engine/probe"
	"github.com/go-transferbench/transferbench/internal/machine/host"
	"github.com/go-transferbench/transferbench/transfer"
)

func TestStuckTransferIsNamedWithinSeconds(t *testing.T) {
	for _, c := range []struct {
		fault, route string
		options      transfer.Options
	}{
		{"hang:G1-G2", "G1 G1 G2", transfer.Options{}},
		{"hang:G1-G2", "G1 G1 G2", transfer.Options{StreamPerTransfer: true}},
		{"hang:G1-G2", "G1 G1 G2", transfer.Options{Bytes: 1 << 30, Kernel: transfer.KernelShape{Threads: 256, Unroll: 4}}},
		{"hang:G1-G2", "G1 T1 G2", transfer.Options{}},
		{"hang:G1-G2", "G1 D1 G2", transfer.Options{}},
		{"hang:C0-G1", "H0 D1 G1", transfer.Options{}},
		{"hang:C0-C1", "C0 C0 C1", transfer.Options{}},
	} {
		e := openWith(t, Config{Simulate: "hgx-h100", Faults: []string{c.fault}})
		result, err := e.Run(t.Context(), parse(t, e, "2 4 (G1 G1 G0) ("+c.route+")"), c.options)
		if !errors.Is(err, transfer.ErrStuck) || !strings.Contains(err.Error(), "transfer 1 (") || strings.Contains(err.Error(), "transfer 0") {
			t.Fatalf("%s: got %v, want transfer 1 stuck", c.route, err)
		}
		if sound, stuck := result.Transfers[0], result.Transfers[1]; sound.Stuck || !stuck.Stuck || sound.Measured() || stuck.Measured() {
			t.Errorf("%s: the transfers are %+v", c.route, result.Transfers)
		}
		if virtual := e.host.Now(); virtual > 8*time.Second {
			t.Errorf("%s: it took %v of simulated time", c.route, virtual)
		}
	}
}

func TestStuckProbeSaysThatItHoldsTheGPU(t *testing.T) {
	e := openWith(t, Config{Simulate: "h100-pair", Faults: []string{"hang:G0-G0"}})
	_, err := e.Probe(t.Context(), probe.Request{Probe: probe.WallClock{Blocks: 2}, Iterations: 1})
	if !errors.Is(err, transfer.ErrStuck) || !strings.HasSuffix(err.Error(), "; its work still holds the GPU") {
		t.Errorf("got %v", err)
	}
	if _, err := e.Probe(t.Context(), probe.Request{Probe: probe.WallClock{GPU: 1, Blocks: 2}, Iterations: 1}); !errors.Is(err, errAbandoned) {
		t.Errorf("the next probe gave %v", err)
	}
}

func TestSlowTransferIsNotStuck(t *testing.T) {
	e := openWith(t, Config{Simulate: "hgx-h100", Faults: []string{"slow-host:G0=0.02"}})
	if result := mustRun(t, e, "1 1 C0 D0 G0", quick(16<<30)); result.Aggregate.Mean < 2*stallGrace.Seconds() {
		t.Errorf("an iteration of %v s shows nothing", result.Aggregate.Mean)
	}
}

func TestManySmallCallsAreNotStuck(t *testing.T) {
	r := &backend.Transfer{Runs: transfer.CopyEngine}
	r.Transfer = transfer.Transfer{Bytes: 64, Src: make([]transfer.Mem, 1), Dst: make([]transfer.Mem, 1)}
	if got := (gpucopy.Backend{}).SlowestSeconds(r, &backend.Env{Options: &transfer.Options{SubIterations: 3_000_000}}); got < 3e6*10e-6 {
		t.Errorf("three million copies are given %v s", got)
	}
}

// An endless test can end only by its context, and that must not cost it its samples.
func TestEndlessTestOutlastsALongIteration(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	launches := 0
	e := rigs[0].open(t, meddler{context: func(c cu.Context) cu.Context {
		return &watcher{Context: c, launch: func(cu.Stream, cu.Grid) bool {
			if launches++; launches == 2 {
				cancel()
			}
			return true
		}}
	}})
	result, err := e.Run(ctx, parse(t, e, "1 1 G0 G0 G0"), transfer.Options{Bytes: 1 << 30, Iterations: -1, Warmups: -1, SubIterations: 200})
	if !errors.Is(err, context.Canceled) || result.Iterations != 2 || result.Aggregate.Mean*200 < 2*cancelGrace.Seconds() {
		t.Errorf("got %v after %d iterations of %v s", err, result.Iterations, result.Aggregate.Mean*200)
	}
}

// obstacle is a kernel that holds a stream until it is cleared, or its deadline passes.
type obstacle struct {
	cu.Context
	kernel cu.Function
	params abi.GateParams
	gate   *abi.Gate
}

func newObstacle(t *testing.T, context cu.Context) *obstacle {
	kernel, err := ptx.Load(context, ptx.Variant{Entry: abi.GateKernel})
	if err != nil {
		t.Fatal(err)
	}
	address, view, err := context.AllocMapped(8)
	if err != nil {
		t.Fatal(err)
	}
	clear(view)
	return &obstacle{context, kernel, abi.GateParams{Gate: address, Nanoseconds: 10e9, Ticket: 1}, &abi.Cast[abi.Gate](view)[0]}
}

func (o *obstacle) Copy(s cu.Stream, _, _ cu.Ptr, _ int64) error {
	return o.Launch(s, o.kernel, cu.Grid{Blocks: 1, Threads: 1}, abi.Bytes(&o.params))
}

func TestEngineGivesUpAGPUThatIsHeld(t *testing.T) {
	onEachRig(t, func(t *testing.T, r rig) {
		var block *obstacle
		e := r.open(t, meddler{context: func(c cu.Context) cu.Context {
			if block != nil {
				return c // The validator's.
			}
			block = newObstacle(t, c)
			return block
		}})
		test := parse(t, e, "2 1 (G0 G0 G0) (G0 D0 G0)")
		result, err := e.Run(t.Context(), test, transfer.Options{Bytes: 4096, StallLimit: 300 * time.Millisecond})
		_, again := e.Run(t.Context(), test, quick(4096))

		// Clear the way, so that the engine can be closed like any other.
		block.gate.Opened = 1
		e.unusable = nil
		if err := block.Free(cu.PinnedMemory, block.params.Gate); err != nil {
			t.Error(err)
		}
		if !errors.Is(err, transfer.ErrStuck) || result.Transfers[0].Stuck || !result.Transfers[1].Stuck {
			t.Errorf("got %v and %+v", err, result.Transfers)
		}
		if !errors.Is(again, errAbandoned) {
			t.Errorf("the next test gave %v", again)
		}
	})
}

// profiled makes every launch block until its kernel has ended, as a profiler does.
type profiled struct {
	cu.Context
	clock host.Machine
}

func (p profiled) EnablePeer(peer cu.Context) error {
	return p.Context.EnablePeer(peer.(profiled).Context)
}

func (p profiled) Launch(s cu.Stream, f cu.Function, grid cu.Grid, params []byte) error {
	event, err := p.NewEvent()
	if err != nil {
		return err
	}
	err = errors.Join(p.Context.Launch(s, f, grid, params), p.Record(s, event))
	for done := false; !done && err == nil; done, err = p.Reached(event) {
		p.clock.Idle(0)
	}
	return errors.Join(err, p.DestroyEvent(event))
}

func TestGateTurnsOffWhereLaunchesBlock(t *testing.T) {
	onEachRig(t, func(t *testing.T, r rig) {
		var e *Engine
		e = r.open(t, meddler{context: func(c cu.Context) cu.Context { return profiled{c, e.host} }})
		for range 2 {
			result := mustRun(t, e, "3 4 (G0 G0 G2) (G1 G1 G2) (G0 D0 G0)", quick(64<<20))
			if !warned(result, "gate is off") {
				t.Errorf("warnings are %q", result.Warnings)
			}
			// Launches that take turns must not each show their solo rate.
			for _, each := range result.Transfers {
				if !each.Queued || each.Start != 0 {
					t.Errorf("%s is not timed from the common start", each.Transfer)
				}
			}
			if r.name == rigs[0].name {
				assertNear(t, "the last launch's time", result.Transfers[1].Mean, result.Aggregate.Mean, 0.2)
			}
		}
	})
}

func TestEndOfContext(t *testing.T) {
	onEachRig(t, func(t *testing.T, r rig) {
		var (
			launches int
			cancel   context.CancelFunc
		)
		e := r.open(t, meddler{context: func(c cu.Context) cu.Context {
			return &watcher{Context: c, launch: func(cu.Stream, cu.Grid) bool {
				if launches++; launches == 8 {
					cancel()
				}
				return true
			}}
		}})
		run := func(iterations int) transfer.Result {
			var ctx context.Context
			ctx, cancel = context.WithCancel(t.Context())
			launches = 0
			result, err := e.Run(ctx, parse(t, e, "2 1 (G0 G0 C0) (C0 C0 C0)"), transfer.Options{Bytes: 4096, Iterations: iterations})
			if !errors.Is(err, context.Canceled) {
				t.Fatalf("got %v", err)
			}
			return result
		}
		if cut := run(10); cut.Transfers[0].Measured() || cut.Transfers[0].Validated || cut.Aggregate.Measured() {
			t.Errorf("a test that was cut short gave %+v", cut)
		}
		if endless := run(-1); endless.Iterations != 5 || !endless.Transfers[0].Validated || !endless.Aggregate.Measured() {
			t.Errorf("an endless test gave %+v", endless)
		}
		mustRun(t, e, "1 1 G0 G0 G0", quick(4096))
	})
}

func TestTooLittleMemory(t *testing.T) {
	onEachRig(t, func(t *testing.T, r rig) {
		e := r.open(t, meddler{})
		for line, place := range map[string]string{"1 1 G0 G0 G0": "G0", "1 1 M0 G1 N": "G1", "1 1 C0 C0 C0": "C0"} {
			test, options := parse(t, e, line), quick(8<<40)
			_, err := e.Run(t.Context(), test, options)
			if !errors.Is(err, transfer.ErrNoMemory) || !strings.Contains(err.Error(), "on "+place+": the test needs ") {
				t.Errorf("%s: got %v", line, err)
			}
			plan, err := e.Plan(test, options)
			if need := plan.Memory[0]; !errors.Is(err, transfer.ErrNoMemory) || need.Place != place || need.Bytes < 8<<40 || need.Free <= 0 {
				t.Errorf("%s: the plan is %+v, %v", line, plan, err)
			}
		}
		mustRun(t, e, "1 1 G0 G0 G0", quick(4096))
	})
}

func TestSpareBuffersMakeWay(t *testing.T) {
	e := openWith(t, Config{Simulate: "h100-pair"})
	for _, size := range []int64{30 << 30, 31 << 30, 31 << 30} {
		if _, err := e.Plan(parse(t, e, "1 132 G0 G0 G0"), quick(size)); err != nil {
			t.Error(err)
		}
		mustRun(t, e, "1 132 G0 G0 G0", quick(size))
	}
}

// unpinnable is a context under confidential computing.
type unpinnable struct{ cu.Context }

func (unpinnable) Register(cu.Ptr, int64) error { return cu.ErrNotSupported }

func TestDriverAllocatesWhatItWillNotPin(t *testing.T) {
	onEachRig(t, func(t *testing.T, r rig) {
		e := r.open(t, meddler{context: func(c cu.Context) cu.Context { return unpinnable{c} }})
		mustRun(t, e, "2 2 (C0 G0 G0) (G0 D0 C0)", quick(1<<20))
	})
}
