// Package drivertest drives a machine, real or simulated, from tests. What it makes is
// given back as the test ends, and an unexpected error ends the test.
package drivertest

import (
	"errors"
	"testing"
	"time"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/cuda/ptx"
	"github.com/go-transferbench/transferbench/internal/machine/host"
)

// Patience is how long, by the machine's clock, a wait lasts at most.
const Patience = 10 * time.Second

// ErrTimeout means that a wait lasted longer than Patience.
var ErrTimeout = errors.New("the work did not end")

// A Rig is a machine in a test.
type Rig struct {
	*testing.T
	// Driver is nil where there is no GPU.
	Driver cu.Driver
	Host   host.Machine
	// Wrecked is set by a test that breaks a context or leaves work hanging, after which clean-ups may fail.
	Wrecked bool

	gpus map[int]*GPU
}

// OK ends the test if there is an error.
func (r *Rig) OK(err error) {
	r.Helper()
	if err != nil {
		r.Fatalf("unexpected error: %v", err)
	}
}

// Want fails the test unless the error has the code. Code 0 is success.
func (r *Rig) Want(what string, err error, want cu.Code) {
	r.Helper()
	got, _ := errors.AsType[cu.Code](err)
	if got != want || want == 0 && err != nil {
		r.Errorf("%s: got code %d (%v), want code %d", what, int(got), err, int(want))
	}
}

// Later gives something back as the test ends.
func (r *Rig) Later(release func() error) {
	r.Cleanup(func() {
		if err := release(); err != nil && !r.Wrecked {
			r.Errorf("cleaning up: %v", err)
		}
	})
}

// Node returns the ID of the first node that has CPUs and memory.
func (r *Rig) Node() int {
	for _, n := range r.Host.Nodes() {
		if len(n.CPUs) > 0 && n.MemoryBytes > 0 {
			return n.ID
		}
	}
	r.Fatal("no node has both CPUs and memory")
	return 0
}

// Pageable returns host memory on a node.
func (r *Rig) Pageable(node int, bytes int64) cu.Ptr {
	r.Helper()
	p, err := r.Host.Alloc(node, bytes)
	r.OK(err)
	r.Later(func() error { return r.Host.Free(p) })
	return p
}

// A GPU is an open context with a stream.
type GPU struct {
	cu.Context
	cu.Device
	Stream cu.Stream

	rig     *Rig
	kernels map[ptx.Variant]cu.Function
}

// GPU opens a device, the first time it is asked for.
func (r *Rig) GPU(ordinal int) *GPU {
	r.Helper()
	if r.gpus[ordinal] != nil {
		return r.gpus[ordinal]
	}
	context, err := r.Driver.Open(ordinal)
	r.OK(err)
	r.Later(context.Close)
	devices, err := r.Driver.Devices()
	r.OK(err)
	g := &GPU{Context: context, Device: devices[ordinal], rig: r, kernels: map[ptx.Variant]cu.Function{}}
	g.Stream = g.AddStream()
	if r.gpus == nil {
		r.gpus = map[int]*GPU{}
	}
	r.gpus[ordinal] = g
	return g
}

// Memory returns memory from the driver.
func (g *GPU) Memory(kind cu.Memory, bytes int64) cu.Ptr {
	g.rig.Helper()
	p, err := g.Alloc(kind, bytes)
	g.rig.OK(err)
	g.rig.Later(func() error { return g.Free(kind, p) })
	return p
}

// Holding returns device memory that holds the data.
func (g *GPU) Holding(data []byte) cu.Ptr {
	g.rig.Helper()
	p := g.Memory(cu.DeviceMemory, int64(len(data)))
	g.rig.OK(g.Upload(g.Stream, p, data))
	return p
}

// Read returns what memory holds once the GPU's own stream is idle.
func (g *GPU) Read(p cu.Ptr, bytes int) []byte {
	g.rig.Helper()
	data := make([]byte, bytes)
	g.rig.OK(g.Download(g.Stream, data, p))
	return data
}

// Mapped returns zeroed memory that host and kernels share.
func (g *GPU) Mapped(bytes int) (cu.Ptr, []byte) {
	g.rig.Helper()
	p, data, err := g.AllocMapped(bytes)
	g.rig.OK(err)
	g.rig.Later(func() error { return g.Free(cu.PinnedMemory, p) })
	clear(data)
	return p, data
}

// Registered returns host memory on a node, pinned.
func (g *GPU) Registered(node int, bytes int64) cu.Ptr {
	g.rig.Helper()
	p := g.rig.Pageable(node, bytes)
	g.rig.OK(g.Register(p, bytes))
	g.rig.Later(func() error { return g.Unregister(p) })
	return p
}

// AddStream returns another stream.
func (g *GPU) AddStream() cu.Stream {
	g.rig.Helper()
	s, err := g.NewStream()
	g.rig.OK(err)
	g.rig.Later(func() error { return g.DestroyStream(s) })
	return s
}

// AddEvent returns an event that has not been recorded.
func (g *GPU) AddEvent() cu.Event {
	g.rig.Helper()
	e, err := g.NewEvent()
	g.rig.OK(err)
	g.rig.Later(func() error { return g.DestroyEvent(e) })
	return e
}

// Mark returns an event recorded at the end of a stream.
func (g *GPU) Mark(s cu.Stream) cu.Event {
	g.rig.Helper()
	e := g.AddEvent()
	g.rig.OK(g.Record(s, e))
	return e
}

// Await polls until an event is reached or the context fails.
func (g *GPU) Await(e cu.Event) error {
	clock := g.rig.Host
	for began := clock.Now(); clock.Now()-began < Patience; clock.Idle(clock.Now() - began) {
		if reached, err := g.Reached(e); reached || err != nil {
			return err
		}
	}
	return ErrTimeout
}

// Finish waits for a stream's work, and returns the error of any that failed.
func (g *GPU) Finish(s cu.Stream) error {
	e, err := g.NewEvent()
	if err != nil {
		return err
	}
	g.rig.Later(func() error { return g.DestroyEvent(e) })
	if err := g.Record(s, e); err != nil {
		return err
	}
	return g.Await(e)
}

// Seconds waits for two events, and returns the time from one to the other.
func (g *GPU) Seconds(from, to cu.Event) float64 {
	g.rig.Helper()
	g.rig.OK(errors.Join(g.Await(from), g.Await(to)))
	seconds, err := g.Elapsed(from, to)
	g.rig.OK(err)
	return seconds
}
