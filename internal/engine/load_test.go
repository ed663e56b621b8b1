package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/engine/lockstep"
	"github.com/go-transferbench/transferbench/internal/machine/host"
	"github.com/go-transferbench/transferbench/internal/workload"
	"github.com/go-transferbench/transferbench/transfer"
)

const gapWarning = "may not have run for the whole timed part"

func under(load string, bytes int64) transfer.Options {
	return transfer.Options{Load: load, Bytes: bytes, Iterations: 3, Warmups: -1}
}

// runLoaded runs a line, and insists on validated loads, on the GPUs that are named, for the whole of its timed part.
func runLoaded(t *testing.T, e *Engine, line string, options transfer.Options, gpus string) transfer.Result {
	t.Helper()
	result := mustPlay(t, e, line, options)
	timed, least := result.Aggregate.Mean*float64(result.Iterations), 1.0
	if e.simulator == nil {
		least = workload.MinOverlap
	}
	var names []string
	for _, load := range result.Loads {
		names = append(names, e.topology.Notation().Exe(load.Exe))
		if load.Name != options.Load || !load.Validated || load.Overlap < least || load.Overlap > 1 || load.Rate <= 0 || load.Duty <= 0 ||
			load.Start > 0 || load.TimedStop < timed*(1-1e-6) || load.Stop < load.TimedStop {
			t.Errorf("%s was timed for %v s, beside %+v", line, timed, load)
		}
	}
	if got := strings.Join(names, " "); gpus != "" && got != gpus || got == "" || warned(result, gapWarning) {
		t.Errorf("%s has loads on %q, want %q; warnings are %q", line, got, gpus, result.Warnings)
	}
	return result
}

func TestLoadCoversEveryExecutor(t *testing.T) {
	onEachRig(t, func(t *testing.T, r rig) {
		e := r.open(t, meddler{})
		for _, name := range workload.Names() {
			for line, gpus := range map[string]string{
				"1 8 G0 G0 G1": "G0 G1", "1 8 C0 T1 G1": "G1", "1 1 C0 D0 G2": "G0 G2", "1 1 H0 D0 G0": "G0", "1 4 G1 G1 N": "G1",
				"1 0 " + peerRally: "G0 G1", "3 4 (C0 C0 C0) (G0 G0 C0) (G0 D0 G0)": "G0",
			} {
				runLoaded(t, e, line, under(name, 64<<20), gpus)
			}
		}
		// A transfer that uses no GPU has the load on all.
		if result := runLoaded(t, e, "1 1 C0 C0 C0", under("relu", 256<<20), ""); len(result.Loads) != len(e.topology.GPUs) {
			t.Errorf("the loads are %+v", result.Loads)
		}
		for _, change := range []func(*transfer.Options){
			func(o *transfer.Options) { o.Validation = transfer.ValidateEveryIteration },
			func(o *transfer.Options) { o.HostClock = true },
			func(o *transfer.Options) { o.StreamPerTransfer, o.Warmups = true, 2 },
			func(o *transfer.Options) { o.Bytes = 4096 },
		} {
			options := under("avgpool", 256<<20)
			change(&options)
			runLoaded(t, e, "3 4 (C0 C0 C0) (G0 G0 C0) (G0 G0 G0)", options, "G0")
		}
		options := under("relu", 1<<20)
		options.MaxSearch = 3
		runLoaded(t, e, "1 0 G0 G0 G0", options, "G0")
	})
}

// Each of these outlasts what a feeder has queued, and some ranks have nothing to do in it or end early.
func TestLoadCoversTheIterationsOfAllRanks(t *testing.T) {
	e := openRanks(t, 3, oneHost)
	for line, gpus := range map[string]string{
		"1 1 R0G0 R0I0.1 R1G1":                           "R0G0 R1G1",
		"1 1 R0G0 R2I2.0 R2G2":                           "R0G0 R2G2",
		"1 1 R0G3 R0G3 R1G4":                             "R0G3 R1G4",
		"-2 (R0G0 R0D0 R0G0 1 4K) (R1C0 R1E0 R2C0 4 1G)": "R0G0",
	} {
		for _, validation := range []transfer.Validation{transfer.ValidateAtEnd, transfer.ValidateEveryIteration} {
			options := under("relu", 2<<30)
			options.Validation = validation
			for _, load := range runLoaded(t, e, line, options, gpus).Loads {
				assertNear(t, line+": the duty", load.Duty, 1, 0.05)
			}
		}
	}
}

// A real rank's time passes while it waits for the next step.
func TestLoadIsFedBetweenSteps(t *testing.T) {
	var launches atomic.Int64
	e := rigs[0].open(t, meddleWithPasses(func(string, []byte) bool { launches.Add(1); return true }))
	l, err := e.planTest(parse(t, e, "1 1 C0 D0 G0"), under("relu", 4096))
	if err != nil {
		t.Fatal(err)
	}
	e.simulator, e.notation = nil, transfer.SeveralRanks
	p, ctx := e.newCoordinator(l), t.Context()
	err = p.setUp(ctx)
	if err == nil {
		_, _, err = p.iterate(ctx, true)
	}
	if err != nil {
		t.Fatal(err)
	}
	for began, patience := e.host.Now(), time.Now().Add(time.Minute); p.took < 30*time.Millisecond; p.took = e.host.Now() - began {
		before := launches.Load()
		for step := e.host.Now(); e.host.Now() < step+3*time.Millisecond; {
			e.host.Idle(0)
		}
		for launches.Load() == before {
			if time.Sleep(feedEvery); time.Now().After(patience) {
				t.Fatal("nothing feeds the load")
			}
		}
	}
	if err := p.do(ctx, lockstep.End); err != nil {
		t.Fatal(err)
	}
	if load := p.participants[0].answer.Loads[0]; load.Overlap != 1 || load.TimedStop != p.took.Seconds() {
		t.Errorf("other ranks took %v, and the load is %+v", p.took, load)
	}
}

// sleepy is a host that loses its CPU for a while, once it has waited so many times.
type sleepy struct {
	host.Machine
	waits *int
	nap   time.Duration
}

func (s sleepy) Idle(waited time.Duration) {
	s.Machine.Idle(waited)
	if *s.waits--; *s.waits == 0 {
		for began := s.Now(); s.Now() < began+s.nap; {
			s.Machine.Idle(0)
		}
	}
}

func TestStarvedLoadSaysSo(t *testing.T) {
	for nap, want := range map[time.Duration]float64{
		3 * time.Millisecond: 1,
		// The transfer takes 160 ms, and the simulator's sleep ends 50 ms after the last pass that was queued, 60 ms in.
		20 * time.Millisecond: 100.0 / 160,
	} {
		waits := -1
		e := rigs[0].open(t, meddler{})
		e.host = sleepy{e.host, &waits, nap}
		options := under("relu", 8<<30)
		options.Iterations, options.Pause = 1, func(at transfer.Stage, _ [][]transfer.Buffer) error {
			if at == transfer.BeforeWarmups {
				waits = 100
			}
			return nil
		}
		result := mustRun(t, e, "1 1 C0 D0 G0", options)
		if assertNear(t, fmt.Sprint("the overlap with a nap of ", nap), result.Loads[0].Overlap, want, 0.02); warned(result, gapWarning) != (want < 1) {
			t.Errorf("with a nap of %v the warnings are %q", nap, result.Warnings)
		}
	}
}

func TestWhatALoadAndATransferCostEachOther(t *testing.T) {
	e := openRanks(t, 1)
	gemm := workload.Load("gemm")
	pass := gemm.Describe().Amount / soloRate(t, e, gemm)
	// The first iteration begins with a pass, and a kernel waits for the end of that.
	for line, waits := range map[string]bool{"1 4 G0 G0 G0": true, "2 4 (G0 G0 G0) (G0 G0 G0)": true, "1 4 G0 T0 G0": true, "1 1 G0 D0 G0": false} {
		options := under("gemm", 1<<20)
		options.Iterations = 1
		solo, loaded := mustRun(t, e, line, quick(1<<20)), runLoaded(t, e, line, options, "G0")
		for i, each := range loaded.Transfers {
			want := solo.Transfers[i].Mean
			if waits {
				want += pass
			}
			assertNear(t, line+": the time", each.Mean, want, 0.02)
		}
	}

	for _, c := range []struct {
		load, line string
		// These are the shares of their solo rates that each keeps.
		transfer, work float64
	}{
		{"relu", "1 1 G0 D0 G0", 0.5, 0.5},
		{"relu", "1 1 C0 D0 G0", 1, 1 - 53.7/(2*1498)},
		{"gemm", "1 33 C0 G0 G0", 1, 0.75},
	} {
		options := under(c.load, 32<<30)
		options.Iterations = 1
		solo, loaded := mustRun(t, e, c.line, quick(32<<30)), runLoaded(t, e, c.line, options, "G0")
		assertNear(t, c.line+": its share beside "+c.load, loaded.Transfers[0].GBps()/solo.Transfers[0].GBps(), c.transfer, 0.04)
		assertNear(t, c.line+": the share of "+c.load, loaded.Loads[0].Rate/soloRate(t, e, workload.Load(c.load)), c.work, 0.04)
	}
}

// The checks between iterations leave the load alone for a while, which must not raise its rate or lower its duty.
func TestLoadRateLeavesOutTheGapsBetweenIterations(t *testing.T) {
	e := openRanks(t, 1)
	const line = "1 66 C0 G0 G0"
	long, short := under("gemm", 32<<30), under("gemm", 1<<30)
	long.Iterations, short.Iterations, short.Validation = 1, 5, transfer.ValidateEveryIteration
	want, got := runLoaded(t, e, line, long, "G0").Loads[0], runLoaded(t, e, line, short, "G0").Loads[0]
	assertNear(t, "the load's rate", got.Rate, want.Rate, 0.005)
	assertNear(t, "the duty", got.Duty, 1, 0.005)
}

// While a transfer holds nearly every SM a pass takes very long, which says nothing of how many to queue for afterwards.
func TestLoadOutlastsATransferThatFillsTheGPU(t *testing.T) {
	options := under("relu", 0)
	options.Kernel.Threads = 1024
	runLoaded(t, openRanks(t, 1), "-2 (C0 G0 G0 131 32G) (C1 C1 C1 1 6G)", options, "G0")
}

func TestLongPassesAreNotTakenForAFailure(t *testing.T) {
	e := openRanks(t, 2, "slow-compute:G1=0.003", "hang:R0-R1")
	runLoaded(t, e, "1 0 (N R0G0 R0G1) +100 (N R0G1 R0G0)", under("gemm", 0), "R0G0 R0G1")
	options := under("gemm", 4096)
	options.StallLimit = 3 * time.Second
	if _, err := e.Run(t.Context(), parse(t, e, "1 1 R0G1 R0I0.0 R1G0"), options); !errors.Is(err, transfer.ErrNetwork) {
		t.Errorf("got %v", err)
	}
	mustRun(t, e, "1 1 G1 G1 G1", quick(4096))
}

func TestWrongLoadFailsTheTest(t *testing.T) {
	e := openRanks(t, 2, "miscompute:R1G1")
	for _, name := range workload.Names() {
		result, err := e.Run(t.Context(), parse(t, e, "1 1 R0G0 R0I0.1 R1G1"), under(name, 1<<20))
		if !errors.Is(err, transfer.ErrMismatch) || !strings.Contains(err.Error(), name+" on R1G1") || len(result.Transfers) != 1 {
			t.Fatalf("got %v and %+v", err, result)
		}
		if sound, bad := result.Loads[0], result.Loads[1]; !sound.Validated || bad.Validated || bad.Mismatch == nil || bad.Rate != 0 || result.Aggregate.Measured() {
			t.Errorf("the loads are %+v", result.Loads)
		}
	}
}

func TestStuckUnderLoadIsNamed(t *testing.T) {
	for fault, want := range map[string]string{"hang:G1-G1": "gemm on G1", "hang:C0-G1": "transfer 0"} {
		e := openWith(t, Config{Simulate: "hgx-h100", Faults: []string{fault}})
		result, err := e.Run(t.Context(), parse(t, e, "1 1 C0 D1 G1"), under("gemm", 1<<20))
		if !errors.Is(err, transfer.ErrStuck) || !strings.Contains(err.Error(), want) {
			t.Fatalf("%s: got %v", fault, err)
		}
		if result.Transfers[0].Measured() || slices.ContainsFunc(result.Loads, func(l transfer.LoadResult) bool { return l.Rate != 0 || l.Validated }) {
			t.Errorf("%s: a figure in %+v", fault, result)
		}
	}
}

func TestLoadEndsWithItsContext(t *testing.T) {
	onEachRig(t, func(t *testing.T, r rig) {
		var (
			launches int
			cancel   context.CancelFunc
		)
		e := r.open(t, meddleWithPasses(func(string, []byte) bool {
			if launches++; launches == 200 {
				cancel()
			}
			return true
		}))
		for _, iterations := range []int{1000, -1} {
			ctx, stop := context.WithCancel(t.Context())
			options := under("relu", 64<<20)
			launches, cancel, options.Iterations = 0, stop, iterations
			result, err := e.Run(ctx, parse(t, e, "1 1 C0 D0 G0"), options)
			if endless := iterations < 0; !errors.Is(err, context.Canceled) || result.Aggregate.Measured() != endless || result.Loads[0].Validated != endless {
				t.Errorf("with %d iterations: %v, %+v", iterations, err, result)
			}
		}
		runLoaded(t, e, "1 1 C0 D0 G0", under("relu", 64<<20), "G0")
	})
}

// stillContext answers a feeder without the simulator, which allocates, once the first pass has been launched.
type stillContext struct {
	passMeddler
	still *bool
	polls *int
}

func (c stillContext) Launch(s cu.Stream, f cu.Function, grid cu.Grid, params []byte) error {
	if *c.still = *c.still || strings.HasPrefix(c.entries[f], "relu"); *c.still {
		return nil
	}
	return c.Context.Launch(s, f, grid, params)
}

func (c stillContext) Record(s cu.Stream, e cu.Event) error {
	if *c.still {
		return nil
	}
	return c.Context.Record(s, e)
}

func (c stillContext) Reached(e cu.Event) (bool, error) {
	if *c.polls++; *c.still {
		return *c.polls%3 == 0, nil
	}
	return c.Context.Reached(e)
}

func (stillContext) Elapsed(_, _ cu.Event) (float64, error) { return 1e-3, nil }

// hybrid is the real host, whose waits also move a simulated GPU on.
type hybrid struct {
	host.Machine
	simulated host.Machine
}

func (h hybrid) Idle(waited time.Duration) { h.simulated.Idle(waited) }

func TestLoadedIterationAllocatesNothing(t *testing.T) {
	machine, err := host.Open()
	if err != nil {
		t.Fatal(err)
	}
	simulator, driver := simulated(t, "gh200")
	still, polls := false, 0
	driver = meddledDriver{driver, meddler{context: func(c cu.Context) cu.Context {
		return stillContext{passMeddler{Context: c, entries: map[cu.Function]string{}}, &still, &polls}
	}}}
	e := open(Config{}, hybrid{machine, simulator}, func() (cu.Driver, error) { return driver, nil })
	closeAtEnd(t, e)
	if assertNoAllocation(t, e, "1 1 H0 C0 H0", "relu"); !still {
		t.Error("no load ran")
	}
}
