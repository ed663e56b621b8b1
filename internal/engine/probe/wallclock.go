package probe

import (
	"context"
	"fmt"
	"math"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/workload"
	"github.com/go-transferbench/transferbench/transfer"
)

// residentBlocks is how many small blocks an SM of any supported GPU holds at once.
const residentBlocks = 16

// MaxClockReads keeps the kernel of a [WallClock] well under a second.
const MaxClockReads = 1 << 20

// WallClock compares the clock that kernels time transfers by, as the blocks of one launch read it.
type WallClock struct {
	GPU, Blocks int
	// Barrier makes the blocks wait for each other before they read. Otherwise each reads as it starts.
	Barrier bool
	// Reads is how many further reads each block times.
	Reads int
}

// The quantities of [WallClock].
var (
	// ClockSpread is the latest block's reading less the earliest one's.
	ClockSpread = Quantity{"spread", "ns"}
	// ClockRead is the time of one read, as a mean over the blocks.
	ClockRead = Quantity{"read", "ns"}
	// ClockTick is the smallest step that the clock was seen to take.
	ClockTick = Quantity{"tick", "ns"}
	// ClockSMs is the number of different SMs that the blocks ran on.
	ClockSMs = Quantity{"sms", "count"}
)

func (c WallClock) Describe() Description {
	return Description{
		Name: "wallclock", GPUs: []int{c.GPU},
		Parameters: []workload.Parameter{{Name: "blocks", Value: c.Blocks}, {Name: "barrier", Value: c.Barrier}, {Name: "reads", Value: c.Reads}},
		Quantities: []Quantity{ClockSpread, ClockRead, ClockTick, ClockSMs},
	}
}

func (c WallClock) refusal(machine *transfer.Topology) string {
	if most := residentBlocks * machine.GPUs[c.GPU].SMs; c.Blocks < 2 || c.Blocks > most {
		return fmt.Sprintf("GPU %d can compare the clocks of 2 to %d blocks at once, not %d", c.GPU, most, c.Blocks)
	}
	return ""
}

func (c WallClock) prepare(w *work) (iteration, error) {
	s, kernels, err := w.openStream(c.GPU, abi.ClockKernel)
	if err != nil {
		return nil, err
	}
	readings, address, err := mapped[abi.ClockReading](s, c.Blocks)
	if err != nil {
		return nil, err
	}
	params := abi.ClockParams{Readings: address, Nanoseconds: uint64(spinLimit), Reads: uint32(c.Reads)}
	if c.Barrier {
		if params.Barrier, err = s.Alloc(cu.DeviceMemory, 4); err != nil {
			return nil, err
		}
		w.releaseLater(func() error { return s.Free(cu.DeviceMemory, params.Barrier) })
	}
	return func(ctx context.Context) ([]float64, error) {
		clear(readings)
		if c.Barrier {
			if err := s.Set(s.handle, params.Barrier, 0, 1); err != nil {
				return nil, err
			}
		}
		if err := s.launch(kernels[0], cu.Grid{Blocks: c.Blocks, Threads: 1}, abi.Bytes(&params), 1); err != nil {
			return nil, err
		}
		if err := s.finish(ctx); err != nil {
			return nil, err
		}
		return c.compare(readings)
	}, nil
}

// compare returns the samples of one launch.
func (c WallClock) compare(readings []abi.ClockReading) ([]float64, error) {
	first, last := readings[0].Time, readings[0].Time
	var took float64
	tick := math.Inf(1)
	sms := map[uint32]bool{}
	for block, r := range readings {
		if r.Time == 0 {
			return nil, fmt.Errorf("block %d of %d did not read the clock: the blocks must all run at once, and another process may hold part of GPU %d",
				block, len(readings), c.GPU)
		}
		first, last = min(first, r.Time), max(last, r.Time)
		sms[r.SM] = true
		if r.Tick > 0 {
			tick = min(tick, float64(r.Tick))
		}
		took += float64(r.Took)
		if r.Took == 0 {
			// The reads were too few for the clock to move.
			took = math.NaN()
		}
	}
	if math.IsInf(tick, 0) {
		return nil, stoppedClock(c.GPU)
	}
	return []float64{float64(last - first), took / float64(len(readings)) / float64(c.Reads), tick, float64(len(sms))}, nil
}

func stoppedClock(gpu int) error { return fmt.Errorf("the clock of GPU %d stands still", gpu) }
