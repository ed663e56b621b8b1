package probe

import (
	"context"
	"time"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/cuda/ptx"
	"github.com/go-transferbench/transferbench/internal/cuda/schedule"
)

// spinLimit is how long a kernel waits for other blocks.
const spinLimit = 250 * time.Millisecond

// A stream is a probe's own, on one GPU.
type stream struct {
	cu.Context
	device *schedule.Device
	work   *work
	handle cu.Stream
	// marks are events for the probe to record.
	marks [2]cu.Event
	// draining means that a mark has been recorded behind all its work.
	draining bool
}

// openStream opens a GPU, and loads kernels there before anything can be waiting at the gate.
func (w *work) openStream(gpu int, entries ...string) (_ *stream, kernels []cu.Function, err error) {
	device, err := w.env.GPUs.Device(gpu)
	if err != nil {
		return nil, nil, err
	}
	s := &stream{Context: device.Context(), device: device, work: w}
	kernels = make([]cu.Function, len(entries))
	for i, entry := range entries {
		if kernels[i], err = device.Kernel(ptx.Variant{Entry: entry}); err != nil {
			return nil, nil, err
		}
	}
	if s.handle, err = s.NewStream(); err != nil {
		return nil, nil, err
	}
	w.releaseLater(func() error { return s.DestroyStream(s.handle) })
	for i := range s.marks {
		if s.marks[i], err = s.NewEvent(); err != nil {
			return nil, nil, err
		}
		w.releaseLater(func() error { return s.DestroyEvent(s.marks[i]) })
	}
	w.streams = append(w.streams, s)
	return s, kernels, nil
}

// mapped returns zeroed values in memory that host and kernels share, and their address.
func mapped[T any](s *stream, count int) ([]T, cu.Ptr, error) {
	address, view, err := s.AllocMapped(count * len(abi.Bytes(new(T))))
	if err != nil {
		return nil, 0, err
	}
	s.work.releaseLater(func() error { return s.Free(cu.PinnedMemory, address) })
	clear(view)
	return abi.Cast[T](view), address, nil
}

// launch queues a kernel so many times.
func (s *stream) launch(kernel cu.Function, grid cu.Grid, params []byte, times int) error {
	for range times {
		if err := s.Launch(s.handle, kernel, grid, params); err != nil {
			return err
		}
	}
	return nil
}

// mark records one of the marks at the end of the stream.
func (s *stream) mark(event cu.Event) error { return s.Record(s.handle, event) }

// await waits until the stream has reached a mark.
func (s *stream) await(ctx context.Context, event cu.Event) error {
	return s.work.env.Poll(ctx, func() (bool, error) { return s.Reached(event) })
}

// finish waits for all the stream's work.
func (s *stream) finish(ctx context.Context) error {
	if err := s.mark(s.marks[0]); err != nil {
		return err
	}
	return s.await(ctx, s.marks[0])
}

// drained reports whether the stream is idle after a failure.
func (s *stream) drained() bool {
	return schedule.Drained(s.Context, s.handle, s.marks[0], &s.draining)
}
