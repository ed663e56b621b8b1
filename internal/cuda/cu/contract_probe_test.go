package cu_test

import (
	"slices"
	"testing"
	"time"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/cuda/ptx"
)

func TestContractProbes(t *testing.T) { probeClauses.run(t) }

// readClocks runs the clock kernel, and returns what its blocks wrote over readings of all ones.
func readClocks(r *rig, g *gpu, blocks int, params abi.ClockParams) []abi.ClockReading {
	r.Helper()
	var view []byte
	params.Readings, view = g.Mapped(blocks * len(abi.Bytes(&abi.ClockReading{})))
	for i := range view {
		view[i] = 0xFF
	}
	r.OK(g.Launch(g.Stream, g.Kernel(ptx.Variant{Entry: abi.ClockKernel}), cu.Grid{Blocks: blocks, Threads: 1}, abi.Bytes(&params)))
	r.OK(g.Finish(g.Stream))
	return abi.Cast[abi.ClockReading](view)
}

func gaveUp(reading abi.ClockReading) bool { return reading.Time == 0 }

var probeClauses = clauses{
	"400 empty launches wait behind a gate": func(r *rig, g *gpu) {
		empty, gate := g.Kernel(ptx.Variant{Entry: abi.EmptyKernel}), g.NewGate(5*time.Second)
		start, stop := g.AddEvent(), g.AddEvent()
		g.Hold(g.Stream, gate)
		r.OK(g.Record(g.Stream, start))
		for range 400 {
			r.OK(g.Launch(g.Stream, empty, cu.Grid{Blocks: g.SMs, Threads: 1024}, abi.Bytes(&abi.EmptyParams{})))
		}
		r.OK(g.Record(g.Stream, stop))
		gate.Open()
		if seconds := g.Seconds(start, stop); seconds <= 0 || gate.Expired() {
			r.Errorf("they took %v s; the gate expired: %v", seconds, gate.Expired())
		}
	},
	"every block reads the clock": func(r *rig, g *gpu) {
		const reads = 10000
		sms := map[uint32]bool{}
		for i, reading := range readClocks(r, g, g.SMs, abi.ClockParams{Reads: reads}) {
			sms[reading.SM] = true
			// Each read comes between the start and the end of the loop.
			if gaveUp(reading) || reading.Took == 0 || reading.Sum <= reading.Took || reading.Sum > reads*reading.Took ||
				reading.Tick == 0 || reading.Tick == ^uint32(0) {
				r.Errorf("block %d has the reading %+v", i, reading)
			}
		}
		if len(sms) < 2 {
			r.Errorf("the blocks ran on the SMs %v", sms)
		}
	},
	"16 blocks for each SM meet at the barrier": func(r *rig, g *gpu) {
		barrier := g.Holding(make([]byte, 4))
		readings := readClocks(r, g, 16*g.SMs, abi.ClockParams{Barrier: barrier, Nanoseconds: uint64(5 * time.Second)})
		if arrived := abi.Cast[uint32](g.Read(barrier, 4))[0]; int(arrived) != len(readings) || slices.ContainsFunc(readings, gaveUp) {
			r.Errorf("%d of %d arrived; some gave up: %v", arrived, len(readings), slices.ContainsFunc(readings, gaveUp))
		}
	},
	"a barrier that cannot be met is given up": func(r *rig, g *gpu) {
		perSM, err := g.BlocksPerSM(g.Kernel(ptx.Variant{Entry: abi.ClockKernel}), 1, 0)
		r.OK(err)
		params := abi.ClockParams{Barrier: g.Holding(make([]byte, 4)), Nanoseconds: uint64(time.Millisecond)}
		if !slices.ContainsFunc(readClocks(r, g, perSM*g.SMs+1, params), gaveUp) {
			r.Error("no block gave up")
		}
	},
}
