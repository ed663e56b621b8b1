package engine

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/transfer"
)

const peerRally = "(N G0 G1) +100 (N G1 G0)"

// mustPlay runs a line, and insists that each ping-pong has a validated round trip and no bytes.
func mustPlay(t *testing.T, e *Engine, line string, options transfer.Options) transfer.Result {
	t.Helper()
	result, err := e.Run(t.Context(), parse(t, e, line), options)
	if err != nil {
		t.Fatalf("%s with %+v: %v", line, options, err)
	}
	for i, each := range result.Transfers {
		if !each.Validated || !each.Measured() || len(each.Seconds) != result.Iterations || (each.Bytes == 0) != (each.Transfer.Pong != nil) {
			t.Fatalf("%s: transfer %d is %+v", line, i, each)
		}
	}
	return result
}

func TestPingPongRoutes(t *testing.T) {
	onEachRig(t, func(t *testing.T, r rig) {
		e := r.open(t, meddler{})
		for _, route := range []string{
			peerRally, "(N G0 G0) +100 (N G1 G1)", "(N G0 G0) +100 (N G0 G0)", "(N G0 C0) +100 (N G1 K0)",
			"(G2 G0 G1) +100 (C0 G1 G2)", "(M0 G0 M0) +100 (N G0 M0)", "(N G[0..2] G[0..2]) +100 (N G[0..2] G[0..2])",
		} {
			result := mustPlay(t, e, "1 0 "+route, quick(0))
			// The laps lie within the host's time for the iteration.
			if laps := 100 * result.Transfers[0].Mean; laps > result.Aggregate.Mean || result.Aggregate.Bytes != 0 || result.Executors[0].Measured() {
				t.Errorf("%s: the laps took %v s of %+v, and the executor %+v", route, laps, result.Aggregate, result.Executors[0])
			}
			t.Logf("%s: %.3f us", route, 1e6*result.Transfers[0].Mean)
		}
	})
}

func TestPingPongOptions(t *testing.T) {
	onEachRig(t, func(t *testing.T, r rig) {
		e := r.open(t, meddler{})
		line := "2 1 (G0 G0 G1) +100 (N G1 G0) (G0 G0 G1)"
		plain := mustPlay(t, e, line, quick(4096)).Transfers[0].Mean
		for _, options := range []transfer.Options{
			{PingPong: transfer.PingPongOptions{FlagBytes: 1000, Stride: 130}},
			{PingPong: transfer.PingPongOptions{FlagBytes: 17, Stride: 1 << 20, SpinLimit: 1 << 26}},
			{SubIterations: 7, ByteOffset: 4, HostClock: true, StreamPerTransfer: true},
			{Validation: transfer.ValidateEveryIteration, ValidateSource: true, FillPattern: []byte{1, 2, 3}},
			{UseCopyEngine: true, WriteOnly: true},
		} {
			options.Bytes, options.Iterations = 4096, 2
			if got := mustPlay(t, e, line, options).Transfers[0].Mean; r.name == rigs[0].name {
				assertNear(t, "the round trip", got, plain, 1e-6)
			}
		}
	})
}

func TestPingPongBesideKernelsThatFillTheGPU(t *testing.T) {
	onEachRig(t, func(t *testing.T, r rig) {
		e := r.open(t, meddler{})
		const bytes = 64 << 20
		for _, load := range []string{"(G0 G0 G0 132)", "(G1 G1 G1 4000)", "(G0 T0 G0 132)", "(G0 D0 G1 1)", "(H0 D0 G0 1)", "(C0 C0 C0 1)"} {
			result := mustPlay(t, e, "-2 "+load+" "+peerRally, quick(bytes))
			var total int64
			for _, each := range result.Executors {
				total += each.Bytes
			}
			if total != bytes || result.Aggregate.Bytes != bytes {
				t.Errorf("%s: the executors have %d bytes, and the aggregate %d", load, total, result.Aggregate.Bytes)
			}
			t.Logf("%s: %.3f us beside %.0f GB/s %q", load, 1e6*result.Transfers[1].Mean, result.Transfers[0].GBps(), result.Warnings)
		}
		if result := mustPlay(t, e, "21 1 "+strings.Repeat("(G0 D0 G0) (G1 D1 G1)", 10)+peerRally, quick(1<<20)); !warned(result, "hardware queues") {
			t.Errorf("warnings are %q", result.Warnings)
		}
	})
}

func TestPingPongAddsNoTimeToBandwidths(t *testing.T) {
	e := rigs[0].open(t, meddler{})
	alone := mustRun(t, e, "1 8 (G0 G0 G1)", quick(256<<20))
	for laps, outlasts := range map[string]bool{"+10": false, "+100000": true} {
		both := mustPlay(t, e, "2 8 (G0 G0 G1) (N G0 G1) "+laps+" (N G1 G0)", quick(256<<20))
		assertNear(t, "the executor's rate", both.Executors[0].GBps(), alone.Executors[0].GBps(), 0.01)
		assertNear(t, "the aggregate", both.Aggregate.GBps(), alone.Aggregate.GBps(), 0.1)
		if warned(both, "outlasts") != outlasts {
			t.Errorf("with %s laps the warnings are %q", laps, both.Warnings)
		}
	}
}

// umpire changes the halves of every ping-pong launch.
type umpire struct {
	watcher
	mapped map[cu.Ptr][]byte
	change func(halves []abi.PingPongHalf)
}

func (u *umpire) EnablePeer(peer cu.Context) error {
	return u.Context.EnablePeer(peer.(*umpire).Context)
}

func (u *umpire) AllocMapped(bytes int) (cu.Ptr, []byte, error) {
	p, view, err := u.Context.AllocMapped(bytes)
	u.mapped[p] = view
	return p, view, err
}

func (u *umpire) Launch(s cu.Stream, f cu.Function, grid cu.Grid, params []byte) error {
	if u.entries[f] == abi.PingPongKernel {
		u.change(abi.Cast[abi.PingPongHalf](u.mapped[abi.Cast[abi.PingPongParams](params)[0].Halves])[:grid.Blocks])
	}
	return u.Context.Launch(s, f, grid, params)
}

func TestPingPongThatGoesWrong(t *testing.T) {
	onEachRig(t, func(t *testing.T, r rig) {
		var change func(*abi.PingPongHalf)
		e := r.open(t, meddler{context: func(c cu.Context) cu.Context {
			return &umpire{watcher{Context: c}, map[cu.Ptr][]byte{}, func(halves []abi.PingPongHalf) {
				if i := slices.IndexFunc(halves, func(h abi.PingPongHalf) bool { return h.Serves == 0 }); i >= 0 && change != nil {
					change(&halves[i])
				}
			}}
		}})
		test, once := parse(t, e, "1 1 (N G0 G1) +100 (G1 G1 G0)"), transfer.Options{Iterations: 1, Warmups: -1}

		change = func(h *abi.PingPongHalf) { h.Laps = 6 }
		result, err := e.Run(t.Context(), test, once)
		if got := result.Transfers[0]; !errors.Is(err, transfer.ErrStuck) || !got.Stuck || got.Measured() ||
			!strings.Contains(err.Error(), "G1 gave up waiting for the flag of G0 in lap 7") {
			t.Errorf("a half that never took lap 7 gave %v and %+v", err, got)
		}

		change = func(h *abi.PingPongHalf) { h.SrcWord ^= 1 << 9 }
		result, err = e.Run(t.Context(), test, once)
		got := result.Transfers[0]
		if m := got.Mismatch; !errors.Is(err, transfer.ErrMismatch) || got.Measured() || got.Validated ||
			m.Mem.String() != "G0" || m.Damage != transfer.BitFlipped || m.Want^m.Got != 1<<9 {
			t.Errorf("a misread source gave %v and %+v", err, got)
		}

		change = nil
		mustPlay(t, e, "1 1 "+peerRally, once)
	})
}

func TestPingPongUnderFaults(t *testing.T) {
	for fault, want := range map[string]error{
		"corrupt:G0-G1": transfer.ErrMismatch, "corrupt:G1-G0": transfer.ErrMismatch,
		"drop:G0-G1": transfer.ErrStuck, "hang:G1-G0": transfer.ErrStuck,
	} {
		for _, route := range []string{peerRally, "(N G0 G0) +100 (N G1 G1)"} {
			e := openWith(t, Config{Simulate: "hgx-h100", Faults: []string{fault}})
			const sound = "(N G0 G2) +100 (N G2 G0)"
			result, err := e.Run(t.Context(), parse(t, e, "2 1 "+sound+route), quick(0))
			if !errors.Is(err, want) || !strings.Contains(err.Error(), "transfer 1 (") || strings.Contains(err.Error(), "transfer 0") {
				t.Fatalf("%s on %s: got %v", fault, route, err)
			}
			if result.Transfers[1].Measured() || result.Transfers[0].Measured() != errors.Is(want, transfer.ErrMismatch) || e.host.Now() > time.Second {
				t.Errorf("%s on %s: after %v the transfers are %+v", fault, route, e.host.Now(), result.Transfers)
			}
			mustPlay(t, e, "1 1 "+sound, quick(0))
		}
	}
}

func TestSpinLimitEndsAWait(t *testing.T) {
	e := rigs[0].open(t, meddler{})
	_, err := e.Run(t.Context(), parse(t, e, "1 1 "+peerRally), transfer.Options{PingPong: transfer.PingPongOptions{SpinLimit: 1}})
	if !errors.Is(err, transfer.ErrStuck) || !strings.Contains(err.Error(), "in lap 1") {
		t.Errorf("got %v", err)
	}
}

func TestPingPongIsRefusedWhereLaunchesBlock(t *testing.T) {
	onEachRig(t, func(t *testing.T, r rig) {
		var e *Engine
		e = r.open(t, meddler{context: func(c cu.Context) cu.Context { return profiled{c, e.host} }})
		for range 2 {
			result, err := e.Run(t.Context(), parse(t, e, "2 1 (C0 C0 C0) "+peerRally), quick(4096))
			measured := slices.ContainsFunc(result.Transfers, transfer.TransferResult.Measured)
			if err == nil || !strings.Contains(err.Error(), "launches block") || errors.Is(err, transfer.ErrStuck) || measured {
				t.Errorf("got %v and %+v", err, result.Transfers)
			}
		}
		mustRun(t, e, "1 1 G0 G0 G0", quick(4096))
	})
}

func TestPingPongRefusals(t *testing.T) {
	e := openWith(t, Config{Simulate: "hgx-h100", Faults: []string{"no-peer:G1-G2"}})
	for route, want := range map[string]transfer.Refusal{
		"(N D0 G1) + (N G1 G0)":         {Part: transfer.PartExecutor, Reason: "needs a kernel"},
		"(N G0 G1) + (N G9 G0)":         {Part: transfer.PartExecutor, Pong: true, Reason: "there is no G9"},
		"(N G0 G1) + (G0G1 G1 G0)":      {Part: transfer.PartSource, Pong: true, Reason: "one source"},
		"(G0 G0 N) + (N G1 G0)":         {Part: transfer.PartDestination, Reason: "one destination"},
		"(N G0 G1) + (N G1 G0G1)":       {Part: transfer.PartDestination, Pong: true, Reason: "one destination"},
		"(N G0 G2) + (N G1 G0)":         {Part: transfer.PartDestination, Reason: "GPU 1 has no peer access to G2"},
		"(N G0 G1) + (G2 G1 G0)":        {Part: transfer.PartSource, Pong: true, Reason: "no peer access"},
		"(N G0 M1) + (N G1 M0)":         {Part: transfer.PartDestination, Reason: "page faults"},
		"(N G0 G1) +16777216 (N G1 G0)": {Reason: "with all sub-iterations"},
		"(C* G0 P*) + (P* G0 P*)":       {Transfer: 528, Part: transfer.PartExecutor, Reason: "at most 1056 halves"},
	} {
		got, ok := errors.AsType[*transfer.Refusal](e.Check(parse(t, e, "1 1 "+route), transfer.Options{SubIterations: 2}))
		if !ok || got.Transfer != want.Transfer || got.Part != want.Part || got.Pong != want.Pong || !strings.Contains(got.Reason, want.Reason) {
			t.Errorf("%s: got %+v, want %+v", route, got, want)
		}
	}
	mustPlay(t, e, "1 1 (N G1 C0) +100 (N G2 C0)", quick(0))
}
