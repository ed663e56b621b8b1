package probe

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/transfer"
)

// MaxBatch is the most launches that an [Empty] times together.
const MaxBatch = 1 << 24

// partLaunches is the most launches between two events. The driver's queue holds about
// 1,000, and a launch that finds it full blocks the host with no deadline.
const partLaunches = 400

// Empty measures what it costs to launch a kernel that does nothing.
type Empty struct {
	GPU int
	// Batch is how many launches are timed together. With 0, the figures are the cost of the timing itself.
	Batch           int
	Blocks, Threads int
}

// The quantities of [Empty], each for one launch.
var (
	// LaunchByEvents is the GPU's time, with the launches queued beforehand.
	LaunchByEvents = Quantity{"launch_by_events", "us"}
	// LaunchByHost is the host's time from its first call until it sees the last kernel end.
	LaunchByHost = Quantity{"launch_by_host", "us"}
)

func (e Empty) Describe() Description {
	return Description{
		Name: "empty", GPUs: []int{e.GPU},
		Parameters: []Parameter{{"batch", e.Batch}, {"blocks", e.Blocks}, {"threads", e.Threads}},
		Quantities: []Quantity{LaunchByEvents, LaunchByHost},
	}
}

func (Empty) refusal(*transfer.Topology) string { return "" }

// launcher is an Empty that is ready to run.
type launcher struct {
	*station
	empty, hold cu.Function
	grid        cu.Grid
	// parts are the launches of a batch, in as few runs as partLaunches allows.
	parts []int

	// gate is nil once it has expired.
	gate       *abi.Gate
	gateParams abi.GateParams
}

func (e Empty) prepare(b *bench) (iteration, error) {
	s, kernels, err := b.station(e.GPU, abi.EmptyKernel, abi.GateKernel)
	if err != nil {
		return nil, err
	}
	gate, address, err := mapped[abi.Gate](s, 1)
	if err != nil {
		return nil, err
	}
	l := &launcher{
		station: s, empty: kernels[0], hold: kernels[1], grid: cu.Grid{Blocks: e.Blocks, Threads: e.Threads},
		gate: &gate[0], gateParams: abi.GateParams{Gate: address, Nanoseconds: uint64(spinLimit)},
	}
	for left := e.Batch; left > 0 || l.parts == nil; left -= partLaunches {
		l.parts = append(l.parts, min(left, partLaunches))
	}
	microsecondsEach := 1e6 / float64(max(e.Batch, 1))
	return func(ctx context.Context) ([]float64, error) {
		var byEvents float64
		for _, launches := range l.parts {
			seconds, err := l.byEvents(launches)
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return nil, err
			}
			byEvents += seconds
		}
		byHost, err := l.byHost(ctx)
		return []float64{byEvents * microsecondsEach, byHost * microsecondsEach}, err
	}, nil
}

// emptyParams is made once, so that the timed calls allocate nothing.
var emptyParams = abi.Bytes(&abi.EmptyParams{})

// byEvents returns the GPU's seconds for one part, which waits behind the gate until it is all queued.
func (l *launcher) byEvents(launches int) (float64, error) {
	start, stop := l.marks[0], l.marks[1]
	if err := l.queueBehindGate(start, stop, launches); err != nil {
		return 0, err
	}
	if err := l.await(stop); err != nil {
		return 0, err
	}
	if l.gate != nil && atomic.LoadUint32(&l.gate.Expired) == l.gateParams.Ticket {
		l.gate = nil
		l.bench.warnings = append(l.bench.warnings,
			"launches could not be queued ahead of the GPU, as under a profiler or CUDA_LAUNCH_BLOCKING=1, so the times by events include the host's")
		return l.byEvents(launches)
	}
	return l.Elapsed(start, stop)
}

func (l *launcher) queueBehindGate(start, stop cu.Event, launches int) error {
	if l.gate != nil {
		l.gateParams.Ticket++
		if err := l.launch(l.hold, cu.Grid{Blocks: 1, Threads: 1}, abi.Bytes(&l.gateParams), 1); err != nil {
			return err
		}
		defer atomic.StoreUint32(&l.gate.Opened, l.gateParams.Ticket)
	}
	if err := l.mark(start); err != nil {
		return err
	}
	if err := l.launch(l.empty, l.grid, emptyParams, launches); err != nil {
		return err
	}
	return l.mark(stop)
}

// byHost returns the host's seconds for the whole batch. It runs at most two parts ahead of
// the GPU, which keeps the GPU busy and the driver's queue short of full.
func (l *launcher) byHost(ctx context.Context) (float64, error) {
	began := l.bench.Host.Now()
	for i, launches := range l.parts {
		end := l.marks[i%2]
		if i >= 2 {
			if ctx.Err() != nil {
				return 0, cmp.Or(l.await(l.last), ctx.Err())
			}
			if err := l.await(end); err != nil {
				return 0, err
			}
		}
		if err := l.launch(l.empty, l.grid, emptyParams, launches); err != nil {
			return 0, err
		}
		if err := l.mark(end); err != nil {
			return 0, err
		}
	}
	err := l.await(l.last)
	return (l.bench.Host.Now() - began).Seconds(), err
}
