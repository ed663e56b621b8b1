package probe

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/cuda/ptx"
	"github.com/go-transferbench/transferbench/internal/machine/host"
	"github.com/go-transferbench/transferbench/transfer"
)

// spinLimit is how long a kernel waits for the host or for other blocks.
const spinLimit = 250 * time.Millisecond

// Machine is what probes run on.
type Machine struct {
	Host host.Machine
	// Open returns a GPU's context, which stays the caller's.
	Open func(gpu int) (cu.Context, error)
	// SMs returns how many a GPU has.
	SMs func(gpu int) int
	// Node returns the ID of the node that holds a host location, with a warning if that is a guess.
	Node func(transfer.Mem) (id int, warning string)
	// Wait polls until done. It fails at a deadline, or soon after the run has been told to stop.
	Wait func(done func() (bool, error)) error
}

// Kernels keeps each context's kernels from one probe to the next. The zero value is ready for use.
type Kernels struct {
	caches map[cu.Context]*ptx.Cache
}

func (k *Kernels) load(context cu.Context, entry string) (cu.Function, error) {
	if k.caches == nil {
		k.caches = map[cu.Context]*ptx.Cache{}
	}
	if k.caches[context] == nil {
		k.caches[context] = &ptx.Cache{}
	}
	return k.caches[context].Load(context, ptx.Variant{Entry: entry})
}

// A bench holds what one run of a probe has taken from the machine.
type bench struct {
	Machine
	kernels  *Kernels
	stations []*station
	releases []func() error
	warnings []string
}

// A station is a stream on one GPU.
type station struct {
	cu.Context
	bench  *bench
	stream cu.Stream
	// marks are events for the probe to record.
	marks [2]cu.Event
	// busy reports that the stream may still have work. last is its newest mark, if nothing came after that.
	busy bool
	last cu.Event
}

// station opens a GPU, and loads kernels there before anything can be waiting at a gate.
func (b *bench) station(gpu int, entries ...string) (_ *station, kernels []cu.Function, err error) {
	s := &station{bench: b}
	if s.Context, err = b.Open(gpu); err != nil {
		return nil, nil, err
	}
	kernels = make([]cu.Function, len(entries))
	for i, entry := range entries {
		if kernels[i], err = b.kernels.load(s.Context, entry); err != nil {
			return nil, nil, err
		}
	}
	if s.stream, err = s.NewStream(); err != nil {
		return nil, nil, err
	}
	b.later(func() error { return s.DestroyStream(s.stream) })
	for i := range s.marks {
		if s.marks[i], err = s.NewEvent(); err != nil {
			return nil, nil, err
		}
		b.later(func() error { return s.DestroyEvent(s.marks[i]) })
	}
	b.stations = append(b.stations, s)
	return s, kernels, nil
}

func (b *bench) later(release func() error) { b.releases = append(b.releases, release) }

// close gives everything back, unless a failure has left work running: the driver
// would wait for that before it freed any memory. It returns the first error.
func (b *bench) close(failure error) error {
	if _, ofDriver := errors.AsType[*cu.Error](failure); ofDriver {
		for _, s := range b.stations {
			s.settle()
		}
	}
	if slices.ContainsFunc(b.stations, func(s *station) bool { return s.busy }) {
		return fmt.Errorf("%w; %w", failure, ErrAbandoned)
	}
	for _, release := range slices.Backward(b.releases) {
		failure = cmp.Or(failure, release())
	}
	return failure
}

// mapped returns zeroed values in memory that host and kernels share, and their address.
func mapped[T any](s *station, count int) ([]T, cu.Ptr, error) {
	address, view, err := s.AllocMapped(count * len(abi.Bytes(new(T))))
	if err != nil {
		return nil, 0, err
	}
	s.bench.later(func() error { return s.Free(cu.PinnedMemory, address) })
	clear(view)
	return abi.Cast[T](view), address, nil
}

// launch queues a kernel so many times.
func (s *station) launch(kernel cu.Function, grid cu.Grid, params []byte, times int) error {
	for range times {
		if err := s.Launch(s.stream, kernel, grid, params); err != nil {
			return err
		}
		s.busy, s.last = true, 0
	}
	return nil
}

// mark records one of the marks at the end of the stream.
func (s *station) mark(event cu.Event) error {
	s.last = event
	return s.Record(s.stream, event)
}

// await waits until the stream has reached a mark.
func (s *station) await(event cu.Event) error {
	return s.bench.Wait(func() (bool, error) {
		reached, err := s.Reached(event)
		// A context that answers with an error runs nothing any more.
		if reached && event == s.last || err != nil {
			s.busy = false
		}
		return reached, err
	})
}

// settle waits for what was queued before a call failed. A context that fails again runs nothing any more.
func (s *station) settle() {
	if s.busy = s.busy && s.mark(s.marks[0]) == nil; s.busy {
		_ = s.await(s.marks[0]) // If the work is stuck, the station stays busy.
	}
}

// finish waits for all the stream's work.
func (s *station) finish(event cu.Event) error {
	if err := s.mark(event); err != nil {
		return err
	}
	return s.await(event)
}
