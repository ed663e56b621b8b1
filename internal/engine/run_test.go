package engine

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/transfer"
)

func TestEveryExecutorWithEveryKindOfMemory(t *testing.T) {
	onEachRig(t, func(t *testing.T, r rig) {
		e := r.open(t, meddler{})
		unreachable := map[string]string{"C0": "GFU", "G0": "H", "T0": "H", "D0": "", "B0": ""}
		if e.topology.GPUs[0].ReachesPageable {
			unreachable["G0"], unreachable["T0"] = "", ""
		}
		for exe, refused := range unreachable {
			for _, src := range "CPBDKHGFUM" {
				for _, dst := range "CPBDKHGFUM" {
					line := fmt.Sprintf("1 2 (%c0 %s %c0)", src, exe, dst)
					if strings.ContainsAny(refused, string([]rune{src, dst})) {
						var refusal *transfer.Refusal
						if err := e.Check(parse(t, e, line), quick(4)); !errors.As(err, &refusal) {
							t.Errorf("%s: got %v, want a refusal", line, err)
						}
						continue
					}
					result := mustRun(t, e, line, quick(40004))
					if warned(result, "gate is off") {
						t.Fatalf("%s blocked behind the gate", line)
					}
				}
			}
		}
	})
}

func warned(result transfer.Result, about string) bool {
	return slices.ContainsFunc(result.Warnings, func(warning string) bool { return strings.Contains(warning, about) })
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

// randomLine returns a valid test of awkward sizes.
func randomLine(random *rand.Rand) string {
	count := 1 + random.IntN(4)
	line := fmt.Sprint(-count)
	for range count {
		exe, places := pick(random, "G0", "G0", "G0", "G1", "T0", "T0", "D0", "B0", "C0"), []string{"G0", "G0", "G1", "G2", "C0"}
		sources, destinations := random.IntN(4), random.IntN(4)
		subExecutors := pick(random, 1, 2, 3, 7, 33, 132, 133, 300)
		switch exe[0] {
		case 'D':
			sources, destinations = min(sources, 1), max(destinations, 1)
		case 'T', 'B':
			sources, destinations = 1, max(destinations, 1)
		case 'C':
			places, subExecutors = []string{"C0", "H0"}, 1+random.IntN(3)
		}
		if sources+destinations == 0 {
			sources, destinations = 1, 1
		}
		end := func(n int) (text string) {
			for range n {
				text += pick(random, places...)
			}
			if n == 0 {
				return "N"
			}
			return text
		}
		words := 1 + random.IntN(pick(random, 8, 100, 5000, 300_000, 1_500_000))
		line += fmt.Sprintf(" (%s %s %s %d %d)", end(sources), exe, end(destinations), subExecutors, 4*words)
	}
	return line
}

func TestAwkwardSizesOffsetsAndShapes(t *testing.T) {
	onEachRig(t, func(t *testing.T, r rig) {
		e := r.open(t, meddler{})
		random := rand.New(rand.NewPCG(2, 3))
		for i := range 150 {
			options := quick(0)
			options.ByteOffset = pick[int64](random, 0, 4, 8, 12, 124, 132, 4100)
			options.BlockBytes = pick[int64](random, 0, 4, 36, 4096)
			options.SubIterations = pick(random, 1, 1, 3)
			options.StreamPerTransfer = i%2 == 1
			options.ValidateSource = i%5 == 0
			options.HostClock = i%7 == 0
			if i%3 == 0 {
				options.Kernel = transfer.KernelShape{
					Threads: pick(random, 0, 64, 192, 256, 1024), Unroll: pick(random, 0, 1, 3, 5, 8, 16, 32),
					WordFloats: pick(random, 0, 1, 2, 4), Order: pick(random, "UWC", "UCW", "WUC", "WCU", "CUW", "CWU"),
					Slices: random.IntN(2) == 0, Warps: random.IntN(3) == 0, BlockOrder: transfer.BlockOrder(random.IntN(3)),
				}
				options.Bulk = transfer.BulkShape{Threads: pick(random, 0, 256), StagingBytes: pick(random, 0, 256, 1000, 8192, 200<<10), BlockOrder: options.Kernel.BlockOrder}
			}
			mustRun(t, e, randomLine(random), options)
		}
	})
}

// Tiles are dealt out only when many blocks work on much memory.
func TestDealtTiles(t *testing.T) {
	onEachRig(t, func(t *testing.T, r rig) {
		e := r.open(t, meddler{})
		for i, line := range []string{
			"1 132 G0 G0 G0", "1 133 G0 G0 N", "1 131 N G0 G0", "1 132 G0G0G0 G0 G0G0", "1 132 G0 T0 G0", "1 300 G0 T0 G0G0",
			"2 132 (G0 G0 G0) (G0G0 G0 N)", "2 66 (G0 T0 G0) (G0 T0 G0)",
		} {
			options := quick(150<<20 + 4*int64(i*1001))
			options.ByteOffset, options.SubIterations, options.StreamPerTransfer = int64(4*i), 1+i%3, i%2 == 1
			// A counter that did not return to 0 would show in the later iterations.
			options.Validation = transfer.ValidateEveryIteration
			if got := mustRun(t, e, line, options).Transfers[0].Method; !strings.Contains(got, "dealt") {
				t.Errorf("%s ran as %q", line, got)
			}
		}
	})
}

func TestFiveGiB(t *testing.T) {
	onEachRig(t, func(t *testing.T, r rig) {
		e := r.open(t, meddler{})
		options := transfer.Options{Bytes: 5<<30 + 4, Iterations: 1, Warmups: -1}
		for _, line := range []string{"1 132 G0 G0 G0", "1 1 G0 D0 G0", "1 132 G0 T0 G0", "1 3 G0 B0 G0", "1 132 G0G0 G0 G0", "1 132 G0 G0 N", "1 8 G0 G0 C0", "1 1 C0 D0 G0"} {
			if got := mustRun(t, e, line, options).Transfers[0].Bytes; got != options.Bytes {
				t.Errorf("%s moved %d bytes", line, got)
			}
		}
	})
}

func TestSourceData(t *testing.T) {
	const line = "5 2 (G0 G0 G1) (G0C0G1 G0 C0G0) (C0 G0 N) (C0C0 C0 C0) (C0 D0 G0)"
	onEachRig(t, func(t *testing.T, r rig) {
		e := r.open(t, meddler{})
		for _, fill := range []transfer.Options{
			{FillPattern: []byte{1, 0, 0, 0}}, // a denormal
			{FillPattern: []byte{0xC3, 0xB2, 0xA1}},
			{FillCompress: []int{20, 20, 20, 20, 20}},
			{Kernel: transfer.KernelShape{Hints: transfer.HintsNone, SharedBytes: 100 << 10}},
			{Validation: transfer.ValidateEveryIteration},
			{CPUThreads: 1},
		} {
			fill.Bytes, fill.Iterations, fill.ValidateSource = 50_004, 2, true
			mustRun(t, e, line, fill)
		}

		// Zeros hide a read that never happened. NaN and overflow hide an error in a term of a sum.
		for pattern, blind := range map[string][]int{"\x00": {2}, "\xFF": {1, 3}, "\xFF\xFF\x7F\x7F": {1, 3}} {
			result, err := e.Run(t.Context(), parse(t, e, line), transfer.Options{Bytes: 50_004, FillPattern: []byte(pattern)})
			if err != nil || !warned(result, "wrong data could pass") {
				t.Fatalf("% X: %v, %q", pattern, err, result.Warnings)
			}
			for i, each := range result.Transfers {
				if each.Validated == slices.Contains(blind, i) {
					t.Errorf("% X: transfer %d is validated: %v", pattern, i, each.Validated)
				}
			}
		}

		options := quick(4096)
		options.FillPattern = []byte{0xC3, 0xB2, 0xA1}
		options.Pause = func(at transfer.Stage, buffers [][]transfer.Buffer) error {
			got := abi.Cast[byte](e.host.Spans(buffers[0][1].Address, 8)[0].Words)
			if want := "\xC3\xB2\xA1\xC3\xB2\xA1\xC3\xB2"; at == transfer.BeforeValidation && string(got) != want {
				t.Errorf("the destination holds % X, want % X", got, want)
			}
			return nil
		}
		mustRun(t, e, "1 1 G0 G0 C0", options)
	})
}

func TestEarlySettings(t *testing.T) {
	onEachRig(t, func(t *testing.T, r rig) {
		e := r.open(t, meddler{})
		for _, c := range []struct {
			line, method          string
			writeOnly, copyEngine bool
		}{
			{"1 4 C0 G0 G0", "copy engine", false, true},
			{"1 4 G0 G0 C0", "memset", true, true},
			{"1 4 G0 G0 G1", "4 blocks", true, false},
			{"1 4 G0 C0 C0", "3 threads", true, false},
		} {
			options := quick(8192)
			options.WriteOnly, options.UseCopyEngine, options.CPUThreads = c.writeOnly, c.copyEngine, 3
			if got := mustRun(t, e, c.line, options).Transfers[0].Method; !strings.Contains(got, c.method) {
				t.Errorf("%s ran by %q, want %q", c.line, got, c.method)
			}
		}
	})
}

// watcher notes the launches of kernels that move data.
type watcher struct {
	cu.Context
	entries map[cu.Function]string
	// launch, when set, is asked whether to go ahead with each.
	launch func(cu.Stream, cu.Grid) bool
}

func (w *watcher) Load(m cu.Module) (cu.Function, error) {
	function, err := w.Context.Load(m)
	if w.entries == nil {
		w.entries = map[cu.Function]string{}
	}
	w.entries[function] = m.Entry
	return function, err
}

func (w *watcher) Launch(s cu.Stream, f cu.Function, grid cu.Grid, params []byte) error {
	if strings.HasPrefix(w.entries[f], abi.MoveKernel) && w.launch != nil && !w.launch(s, grid) {
		return nil
	}
	return w.Context.Launch(s, f, grid, params)
}

func TestOneBlockForEachSubExecutor(t *testing.T) {
	onEachRig(t, func(t *testing.T, r rig) {
		var blocks []int
		e := r.open(t, meddler{context: func(c cu.Context) cu.Context {
			return &watcher{Context: c, launch: func(_ cu.Stream, grid cu.Grid) bool {
				blocks = append(blocks, grid.Blocks)
				return true
			}}
		}})
		for perTransfer, want := range map[bool][]int{false: {140}, true: {7, 133}} {
			blocks = nil
			mustRun(t, e, "-2 (G0 G0 G0 7) (N G0 G0 133)", transfer.Options{Bytes: 1 << 20, Iterations: 1, Warmups: -1, StreamPerTransfer: perTransfer})
			// An iteration is repeated if the host was too slow for the gate.
			if len(blocks) < len(want) || !slices.Equal(blocks[len(blocks)-len(want):], want) {
				t.Errorf("with a stream for each transfer %v, launches had %v blocks, want %v", perTransfer, blocks, want)
			}
		}
	})
}

func TestWorkBeyondWhatRunsAtOnce(t *testing.T) {
	onEachRig(t, func(t *testing.T, r rig) {
		e := r.open(t, meddler{})
		many := func(n int, route string) string { return fmt.Sprintf("%d 1 %s", n, strings.Repeat(route, n)) }
		for _, c := range []struct {
			line    string
			repeats int
			warning string
		}{
			{"2 4000 (G0 G0 G0) (G0 G0 G0)", 1, "more thread blocks than it holds"},
			{many(9, "(C0 D0 G0)"), 1, "hardware queues"},
			{many(500, "(G0 D0 G0)"), 1, "hardware queues"},
			{"1 1 G0 D0 G0", 3000, ""},
			{"1 20000 G0 G0 G0", 1, ""},
			{"2 2000 (G0 G0 G0) (G0 G0 G0)", 1, ""},
		} {
			options := quick(64 << 10)
			options.SubIterations = c.repeats
			result := mustRun(t, e, c.line, options)
			if warned(result, "gate is off") || (c.warning != "") != warned(result, "each transfer is timed from their common start") || c.warning != "" && !warned(result, c.warning) {
				t.Errorf("%.40s: warnings are %q, want one about %q", c.line, result.Warnings, c.warning)
			}
		}
	})
}

func TestIterationCounts(t *testing.T) {
	e := openWith(t, Config{Simulate: "h100-pair"})
	if got := mustRun(t, e, "1 4 G0 G0 G1", transfer.Options{}); got.Iterations != 10 || got.Transfers[0].Bytes != 256<<20 {
		t.Errorf("the defaults gave %d iterations of %d bytes", got.Iterations, got.Transfers[0].Bytes)
	}
	timed := mustRun(t, e, "1 4 G0 G0 G1", transfer.Options{Duration: 100 * time.Millisecond, Validation: transfer.ValidateAtEnd})
	if total := timed.Aggregate.Mean * float64(timed.Iterations); total <= 0.1 || total > 0.1+timed.Aggregate.Mean*1.01 {
		t.Errorf("%d iterations took %v s in all, want just over 0.1", timed.Iterations, total)
	}
	if got := mustRun(t, e, "1 4 G0 G0 G1", transfer.Options{Duration: time.Microsecond, MinIterations: 5}); got.Iterations != 5 {
		t.Errorf("a short duration with at least 5 iterations gave %d", got.Iterations)
	}
	// Checking a local copy takes about as long as making it, and must not stretch the run.
	before := e.host.Now()
	mustRun(t, e, "1 1 G0 D0 G0", transfer.Options{Bytes: 256 << 20, Duration: 100 * time.Millisecond})
	assertNear(t, "the time of a run of 100 ms with its checks", (e.host.Now() - before).Seconds(), 0.1, 0.05)
	before = e.host.Now()
	mustRun(t, e, "1 4 G0 G0 G1", transfer.Options{WarmupTime: time.Second})
	assertNear(t, "the time of a run with a second of warm-ups", (e.host.Now() - before).Seconds(), 1, 0.05)
	repeated := mustRun(t, e, "1 4 G0 G0 G1", transfer.Options{SubIterations: 5})
	assertNear(t, "the rate with sub-iterations", repeated.Transfers[0].GBps(), timed.Transfers[0].GBps(), 0.02)
	assertNear(t, "the aggregate with sub-iterations", repeated.Aggregate.GBps(), timed.Aggregate.GBps(), 0.02)
}

func TestCPUIterationAllocatesNothing(t *testing.T) {
	assertNoAllocation(t, openWith(t, Config{}), "2 1 (C0 C0 C0) (C0 C0 N)", "")
}

func assertNoAllocation(t *testing.T, e *Engine, line, load string) {
	l, err := e.planTest(parse(t, e, line), transfer.Options{Bytes: 4096, Iterations: 100, Load: load})
	if err != nil {
		t.Fatal(err)
	}
	loop, ctx := e.newRun(l), t.Context()
	if err := loop.coordinator.setUp(ctx); err != nil {
		t.Fatal(err)
	}
	allocations := testing.AllocsPerRun(10, func() {
		if err := loop.step(ctx, true); err != nil {
			t.Fatal(err)
		}
	})
	if err := loop.coordinator.end(ctx, nil); err != nil || allocations != 0 {
		t.Errorf("an iteration allocates %v times (%v)", allocations, err)
	}
}
