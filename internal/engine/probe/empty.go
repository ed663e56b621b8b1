package probe

import (
	"cmp"
	"context"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/workload"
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
		Parameters: []workload.Parameter{{Name: "batch", Value: e.Batch}, {Name: "blocks", Value: e.Blocks}, {Name: "threads", Value: e.Threads}},
		Quantities: []Quantity{LaunchByEvents, LaunchByHost},
	}
}

func (Empty) refusal(*transfer.Topology) string { return "" }

// launcher is an Empty that is ready to run.
type launcher struct {
	stream *stream
	empty  cu.Function
	grid   cu.Grid
	// parts are the launches of a batch, in as few runs as partLaunches allows.
	parts []int
}

func (e Empty) prepare(w *work) (iteration, error) {
	s, kernels, err := w.openStream(e.GPU, abi.EmptyKernel)
	if err != nil {
		return nil, err
	}
	l := &launcher{stream: s, empty: kernels[0], grid: cu.Grid{Blocks: e.Blocks, Threads: e.Threads}}
	for left := e.Batch; left > 0 || l.parts == nil; left -= partLaunches {
		l.parts = append(l.parts, min(left, partLaunches))
	}
	microsecondsEach := 1e6 / float64(max(e.Batch, 1))
	return func(ctx context.Context) ([]float64, error) {
		var byEvents float64
		for _, launches := range l.parts {
			seconds, err := l.byEvents(ctx, launches)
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

// byEvents returns the GPU's seconds for one part, which waits behind the start gate until it is all queued.
func (l *launcher) byEvents(ctx context.Context, launches int) (float64, error) {
	s, gpus := l.stream, l.stream.work.env.GPUs
	start, stop := s.marks[0], s.marks[1]
	for held := false; !held; held = gpus.GateHeld() {
		err := gpus.BehindGate(s.device, s.handle, func() error {
			if err := s.mark(start); err != nil {
				return err
			}
			return l.queue(launches, stop)
		})
		if err == nil {
			err = s.await(ctx, stop)
		}
		if err != nil {
			return 0, err
		}
	}
	if !gpus.Gated() {
		s.work.warn("launches could not be queued ahead of the GPU, as under a profiler or CUDA_LAUNCH_BLOCKING=1, so the times by events include the host's")
	}
	return s.Elapsed(start, stop)
}

// queue launches the kernel so many times, and records a mark behind that.
func (l *launcher) queue(launches int, end cu.Event) error {
	if err := l.stream.launch(l.empty, l.grid, emptyParams, launches); err != nil {
		return err
	}
	return l.stream.mark(end)
}

// byHost returns the host's seconds for the whole batch. It runs at most two parts ahead of
// the GPU, which keeps the GPU busy and the driver's queue short of full.
func (l *launcher) byHost(ctx context.Context) (float64, error) {
	s, clock := l.stream, l.stream.work.env.Host
	began := clock.Now()
	for i, launches := range l.parts {
		if i >= 2 {
			if err := cmp.Or(s.await(ctx, s.marks[i%2]), ctx.Err()); err != nil {
				return 0, err
			}
		}
		if err := l.queue(launches, s.marks[i%2]); err != nil {
			return 0, err
		}
	}
	err := s.await(ctx, s.marks[(len(l.parts)-1)%2])
	return (clock.Now() - began).Seconds(), err
}
