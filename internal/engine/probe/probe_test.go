package probe

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/cuda/schedule"
	"github.com/go-transferbench/transferbench/internal/engine/backend"
	"github.com/go-transferbench/transferbench/internal/sim"
	"github.com/go-transferbench/transferbench/transfer"
)

// watched is a simulated GPU that counts calls.
type watched struct {
	cu.Context
	sim  *sim.Machine
	gpus *schedule.System
	// onLaunch is called after each launch.
	onLaunch        func()
	loads, launches int
	// recorded is how many launches came before each event. ended is how many are known to be over.
	recorded          map[cu.Event]int
	ended, mostQueued int
}

func (w *watched) Load(m cu.Module) (cu.Function, error) {
	w.loads++
	return w.Context.Load(m)
}

func (w *watched) Launch(s cu.Stream, f cu.Function, grid cu.Grid, params []byte) error {
	w.launches++
	w.mostQueued = max(w.mostQueued, w.launches-w.ended)
	defer w.onLaunch()
	return w.Context.Launch(s, f, grid, params)
}

func (w *watched) Record(s cu.Stream, e cu.Event) error {
	w.recorded[e] = w.launches
	return w.Context.Record(s, e)
}

func (w *watched) Reached(e cu.Event) (bool, error) {
	reached, err := w.Context.Reached(e)
	if reached {
		w.ended = max(w.ended, w.recorded[e])
	}
	return reached, err
}

func open(t *testing.T, faults ...string) *watched {
	machine, err := sim.New("h100-pair", faults)
	if err != nil {
		t.Fatal(err)
	}
	driver, err := machine.Driver()
	if err != nil {
		t.Fatal(err)
	}
	w := &watched{sim: machine, onLaunch: func() {}, recorded: map[cu.Event]int{}}
	if w.gpus, err = schedule.Open(watchedDriver{driver, w}, schedule.Config{}); err != nil {
		t.Fatal(err)
	}
	return w
}

// watchedDriver has GPU 0 watched.
type watchedDriver struct {
	cu.Driver
	w *watched
}

func (d watchedDriver) Open(gpu int) (_ cu.Context, err error) {
	if gpu != 0 {
		return d.Driver.Open(gpu)
	}
	d.w.Context, err = d.Driver.Open(gpu)
	return d.w, err
}

// testSMs is how many SMs a probe is told of.
const testSMs = 6

var errStillBusy = errors.New("the probe's work has not ended")

// run takes a probe through a warm-up and two timed iterations, as the engine's loop does.
func (w *watched) run(ctx context.Context, p Probe) (Result, error) {
	clock := w.sim.Host()
	env := &backend.Env{
		Host: clock, GPUs: w.gpus, Topology: &transfer.Topology{GPUs: []transfer.GPU{{SMs: testSMs}, {}}, Nodes: make([]transfer.Node, 1)},
		Poll: func(_ context.Context, done func() (bool, error)) error {
			for began := clock.Now(); clock.Now()-began < time.Second; clock.Idle(0) {
				if finished, err := done(); finished || err != nil {
					return err
				}
			}
			return transfer.ErrStuck
		},
	}
	var result Result
	work, err := Backend{}.Prepare(env, []*backend.Transfer{{Assignment: Request{Probe: p}.Assign(&result)}})
	for i := 0; i < 3 && err == nil; i++ {
		if _, err = work.Wait(ctx, 0); err == nil {
			err = work.Collect(i > 0)
		}
	}
	if env.Poll(ctx, func() (bool, error) { return work.Idle(), nil }) != nil {
		return result, errors.Join(err, errStillBusy)
	}
	return result, errors.Join(err, work.Close(false))
}

func (w *watched) wantNoLeaks(t *testing.T) {
	t.Helper()
	if err := errors.Join(w.gpus.Close(), w.sim.Leaks()); err != nil {
		t.Error(err)
	}
}

// On a simulated GPU every launch costs the same, so any batch must give the figure of one.
func TestABatchIsDividedByItsLaunches(t *testing.T) {
	w := open(t)
	var one float64
	for _, batch := range []int{1, 16, partLaunches, partLaunches + 1, 3000} {
		before := w.launches
		result, err := w.run(t.Context(), Empty{Batch: batch, Blocks: 4, Threads: 32})
		if err != nil {
			t.Fatal(err)
		}
		if batch == 1 {
			one = result.Samples[0][0]
		}
		samples := slices.Concat(result.Samples...)
		if len(samples) != 4 || one < 1 || one > 10 || slices.ContainsFunc(samples, func(x float64) bool { return math.Abs(x-one) > 1e-6 }) {
			t.Errorf("a batch of %d gave %v, and one launch %v", batch, result.Samples, one)
		}
		gates := (batch + partLaunches - 1) / partLaunches
		if got, want := w.launches-before, 3*(2*batch+gates); got != want || result.Warnings != nil {
			t.Errorf("a batch of %d made %d launches, want %d; warnings: %q", batch, got, want, result.Warnings)
		}
	}
	if w.mostQueued > 2*partLaunches || w.loads != 2 {
		t.Errorf("%d launches were queued at once, and %d kernels loaded", w.mostQueued, w.loads)
	}
	w.wantNoLeaks(t)
}

func TestLaunchesThatBlockTurnTheGateOff(t *testing.T) {
	w := open(t)
	w.onLaunch = func() {
		for range 10 {
			w.sim.Host().Idle(0)
		}
	}
	result, err := w.run(t.Context(), Empty{Batch: 1, Blocks: 1, Threads: 1})
	if err != nil || len(result.Warnings) != 1 || len(result.Samples[0]) != 2 {
		t.Errorf("got %+v, %v", result, err)
	}
	w.wantNoLeaks(t)
}

func TestAnInterruptionEndsALongBatch(t *testing.T) {
	const batch = 20 * partLaunches
	// The first falls in the part that is timed by events, and the second in the host's.
	for _, at := range []int{10, batch + 3*partLaunches} {
		w := open(t)
		ctx, cancel := context.WithCancel(t.Context())
		w.onLaunch = func() {
			if w.launches == at {
				cancel()
			}
		}
		if _, err := w.run(ctx, Empty{Batch: batch, Blocks: 1, Threads: 1}); !errors.Is(err, context.Canceled) || w.launches > at+partLaunches {
			t.Errorf("interrupted at launch %d, it made %d and gave %v", at, w.launches, err)
		}
		cancel()
		w.wantNoLeaks(t)
	}
}

func TestAStuckProbeKeepsItsMemory(t *testing.T) {
	for _, p := range []Probe{Empty{Batch: 2, Blocks: 1, Threads: 1}, WallClock{Blocks: 2}} {
		result, err := open(t, "hang:G0-G0").run(t.Context(), p)
		if !errors.Is(err, transfer.ErrStuck) || !errors.Is(err, errStillBusy) || result.Samples[0] != nil {
			t.Errorf("%s: got %+v, %v", p.Describe(), result, err)
		}
	}
}

func TestABarrierThatIsNotMetIsAnError(t *testing.T) {
	w := open(t)
	if _, err := w.run(t.Context(), WallClock{Blocks: 5000, Barrier: true}); err == nil || !strings.Contains(err.Error(), "did not read the clock") {
		t.Errorf("got %v", err)
	}
	w.wantNoLeaks(t)
}

func TestCompareClocks(t *testing.T) {
	type readings = []abi.ClockReading
	for want, given := range map[string]readings{
		"[96 20 32 2] <nil>":                 {{Time: 1032, Took: 100, Tick: 64}, {Time: 1000, Took: 200, Tick: 32, SM: 7}, {Time: 1096, Took: 300}},
		"[0 NaN 32 1] <nil>":                 {{Time: 5, Tick: 32}, {Time: 5, Took: 32, Tick: 32}},
		"[] the clock of GPU 0 stands still": {{Time: 5}, {Time: 5}},
	} {
		if samples, err := (WallClock{Reads: 10}).compare(given); fmt.Sprint(samples, err) != want {
			t.Errorf("got %v %v, want %s", samples, err, want)
		}
	}
}

func TestCheck(t *testing.T) {
	machine := transfer.Topology{GPUs: []transfer.GPU{{Major: 9, SMs: 10}, {Major: 6, SMs: 10}}}
	for p, refused := range map[Probe]bool{
		Empty{}: false, Empty{GPU: 1}: true, Empty{GPU: 2}: true,
		WallClock{Blocks: 1}: true, WallClock{Blocks: 2}: false, WallClock{Blocks: 160}: false, WallClock{Blocks: 161}: true,
	} {
		err := Request{Probe: p, Iterations: 1}.Check(machine)
		if _, is := errors.AsType[*transfer.Refusal](err); is != refused || (err != nil) != refused {
			t.Errorf("%s: got %v", p.Describe(), err)
		}
	}
	if (Request{}).Check(machine) == nil {
		t.Error("an empty request passed")
	}
}
