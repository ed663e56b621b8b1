package engine

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/engine/backend"
	"github.com/go-transferbench/transferbench/transfer"
)

// These tests run on the simulator's virtual clock. They check the arithmetic of the
// figures, and say nothing of any machine's speed.

func assertNear(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if math.Abs(got-want) > tolerance*want {
		t.Errorf("%s is %.4g, want %.4g", what, got, want)
	}
}

func sumOfRates(result transfer.Result) (sum float64) {
	for _, each := range result.Transfers {
		sum += each.GBps()
	}
	return sum
}

// Transfers that share a link must never each report the link's whole rate.
func TestRatesOfSharersAddUp(t *testing.T) {
	e := openWith(t, Config{Simulate: "hgx-h100"})
	for _, perTransfer := range []bool{false, true} {
		options := transfer.Options{StreamPerTransfer: perTransfer}
		solo := mustRun(t, e, "1 132 C0 G0 G0", options).Transfers[0].GBps()
		both := mustRun(t, e, "2 132 (C0 G0 G0) (C0 G0 G0)", options)
		assertNear(t, "the sum of two", sumOfRates(both), solo, 0.02)
		assertNear(t, "their executor", both.Executors[0].GBps(), solo, 0.02)
		if len(both.Warnings) > 0 {
			t.Errorf("warnings: %q", both.Warnings)
		}
	}
}

func TestTransferThatWaitsIsTimedFromTheCommonStart(t *testing.T) {
	for name, c := range map[string]struct {
		config  Config
		line    string
		options transfer.Options
		warning string
	}{
		"blocks fill the SMs": {Config{}, "2 132 (C0 G0 G0) (C0 G0 G0)",
			transfer.Options{Kernel: transfer.KernelShape{Threads: 1024}}, "more thread blocks"},
		"streams share a queue": {Config{}, "9 1 " + strings.Repeat("(C0 G0 G0)", 9),
			transfer.Options{StreamPerTransfer: true}, "hardware queues"},
		"for a reason not foreseen": {Config{HardwareQueues: 32}, "9 1 " + strings.Repeat("(C0 G0 G0)", 9),
			transfer.Options{StreamPerTransfer: true}, "waited for others"},
	} {
		t.Run(name, func(t *testing.T) {
			// The machine keeps its 8 queues, whatever the engine is told.
			machine, driver := simulated(t, "hgx-h100")
			e := open(c.config, machine, func() (cu.Driver, error) { return driver, nil })
			closeAtEnd(t, e)
			result := mustRun(t, e, c.line, c.options)
			last := slices.MaxFunc(result.Transfers, func(a, b transfer.TransferResult) int { return int(1e9 * (a.Mean - b.Mean)) })
			assertNear(t, "the last transfer's time", last.Mean, result.Executors[0].Mean, 0.01)
			if !warned(result, c.warning) || !last.Queued {
				t.Errorf("warnings are %q, want one about %q", result.Warnings, c.warning)
			}
		})
	}
}

func TestEachTransferHasItsOwnTime(t *testing.T) {
	e := openWith(t, Config{Simulate: "hgx-h100"})
	for _, options := range []transfer.Options{{}, {StreamPerTransfer: true}, {HostClock: true}} {
		result := mustRun(t, e, "-4 (G0 G0 G0 4 64M) (G0 G0 G0 4 256M) (C0 C0 C0 1 1M) (C1 D4 G4 1 1G)", options)
		assertNear(t, "the ratio of times", result.Transfers[1].Mean/result.Transfers[0].Mean, 4, 0.05)
		var order []string
		for _, executor := range result.Executors {
			order = append(order, executor.Exe.String())
		}
		if want := []string{"C0", "G0", "D4"}; !slices.Equal(order, want) {
			t.Fatalf("executors are %v, want %v", order, want)
		}
		assertNear(t, "the executor's time", result.Executors[1].Mean, result.Transfers[1].Mean, 0.02)
		assertNear(t, "the aggregate's time", result.Aggregate.Mean, result.Transfers[3].Mean, 0.02)
		if got, want := result.Aggregate.Bytes, int64(64+256+1+1024)<<20; got != want {
			t.Errorf("the aggregate has %d bytes, want %d", got, want)
		}
	}
}

func TestSearchFindsTheLowestBestCount(t *testing.T) {
	e := openWith(t, Config{Simulate: "hgx-h100"})
	options := transfer.Options{Iterations: 1, Warmups: -1, MaxSearch: 12}
	best := mustRun(t, e, "-2 (G0 G0 G1 0 0) (G2 G2 G2 3 1M)", options)
	count := best.Transfers[0].Transfer.SubExecutors
	if count < 2 || count > 12 || best.Transfers[1].Transfer.SubExecutors != 3 {
		t.Fatalf("the search chose %v", best.Transfers)
	}
	options.MaxSearch = count - 1
	if fewer := mustRun(t, e, "-2 (G0 G0 G1 0 0) (G2 G2 G2 3 1M)", options); fewer.Aggregate.GBps() >= best.Aggregate.GBps() {
		t.Errorf("fewer than %d blocks reach %v, against %v", count, fewer.Aggregate.GBps(), best.Aggregate.GBps())
	}

	l, err := e.planTest(parse(t, e, "-4 (G0 G0 G0 0) (G0 G0 G0 0) (G0 G0 G0 32) (G1 G1 G1 0)"), transfer.Options{})
	if got := e.searchBound(l); err != nil || got != (132-32)/2 {
		t.Errorf("the default bound is %d (%v), want 50", got, err)
	}
}

func TestRepeatsAndCaches(t *testing.T) {
	e := openWith(t, Config{Simulate: "h100-pair"})
	options := transfer.Options{Bytes: 1 << 30, Iterations: 1, Warmups: -1, SubIterations: 2}
	for line, want := range map[string]bool{"1 132 G0 G0 N": false, "1 4000 G0 G0 N": true, "1 80 C0 C0 N": false, "1 1000 C0 C0 N": true} {
		if got := mustRun(t, e, line, options).Transfers[0].Cached; got != want {
			t.Errorf("%s fits in cache: %v", line, got)
		}
	}
	if got := mustRun(t, e, "1 4 C0 G0 G0", options).Transfers[0].Method; !strings.HasSuffix(got, "uncached loads") {
		t.Errorf("repeated reads of the host ran as %q", got)
	}
	epyc := transfer.Node{CPUs: make([]int, 64), CacheBytes: 256 << 20, Caches: 8}
	if one, many := backend.CacheBytes(epyc, 1), backend.CacheBytes(epyc, 20); one != 32<<20 || many != 256<<20 {
		t.Errorf("one thread has %d bytes of cache, and twenty %d", one, many)
	}
}

func TestLabels(t *testing.T) {
	e := openWith(t, Config{Simulate: "rtx-pair"})
	for _, c := range []struct {
		line           string
		bytes          int64
		staged, cached bool
	}{
		{"1 1 G0 D0 G1", 1 << 20, true, false},
		{"1 1 G0 D0 C0", 1 << 20, false, false},
		{"1 4 G0 G0 G0", 1 << 20, false, true},
		{"1 4 G0 G0 G0", 1 << 30, false, false},
		{"1 1 C0 C0 C0", 1 << 20, false, true},
		{"1 1 C0 C0 C0", 1 << 30, false, false},
	} {
		if got := mustRun(t, e, c.line, quick(c.bytes)).Transfers[0]; got.Staged != c.staged || got.Cached != c.cached {
			t.Errorf("%s at %d: staged %v, cached %v", c.line, c.bytes, got.Staged, got.Cached)
		}
	}
}
