package schedule

import (
	"cmp"
	"errors"
	"fmt"
	"sync"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/cuda/ptx"
	"github.com/go-transferbench/transferbench/transfer"
)

// Device is one GPU. Addresses lie in the one space that the host and all GPUs share.
type Device struct {
	// index is the GPU's number here, and ordinal the driver's.
	index, ordinal int
	info           cu.Device
	// context is nil until the GPU has been opened, which opening guards.
	context cu.Context
	opening sync.Mutex

	// What Work needs is kept for the next Work, since making it takes longer than a small test.
	kernels ptx.Cache
	streams []cu.Stream
	events  []cu.Event
	tables  cu.Arena
	stamps  cu.Arena
	halves  cu.Arena
}

// open makes the context, unless there is one. A failure is not remembered, since another process may be its cause.
func (d *Device) open(driver cu.Driver) error {
	d.opening.Lock()
	defer d.opening.Unlock()
	if d.context != nil {
		return nil
	}
	context, err := driver.Open(d.ordinal)
	if err != nil {
		return fmt.Errorf("GPU %d could not be opened: %w", d.index, err)
	}
	d.context = context
	d.tables = cu.Arena{Context: d.context}
	d.stamps = cu.Arena{Context: d.context, Mapped: true}
	d.halves = cu.Arena{Context: d.context, Mapped: true}
	return nil
}

func (d *Device) close() error {
	if d.context == nil {
		return nil
	}
	errs := []error{d.tables.Close(), d.stamps.Close(), d.halves.Close()}
	for _, event := range d.events {
		errs = append(errs, d.context.DestroyEvent(event))
	}
	for _, stream := range d.streams {
		errs = append(errs, d.context.DestroyStream(stream))
	}
	errs = append(errs, d.context.Close())
	d.context = nil
	return cmp.Or(errs...)
}

// blame names the GPU in an error of the driver's, which does not.
func (d *Device) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("GPU %d: %w", d.index, err)
}

// FreeBytes returns how much of the GPU's memory is free.
func (d *Device) FreeBytes() (int64, error) {
	bytes, err := d.context.FreeBytes()
	return bytes, d.blame(err)
}

// Alloc allocates device, managed or pinned host memory. Host memory comes from the
// NUMA node that the calling thread prefers.
func (d *Device) Alloc(kind transfer.MemKind, bytes int64) (address uint64, err error) {
	if kind == transfer.Pageable {
		return 0, errors.New("a GPU does not allocate pageable memory")
	}
	address, err = d.context.Alloc(driverMemory(kind), bytes)
	return address, d.blame(err)
}

// Free releases memory from [Device.Alloc].
func (d *Device) Free(kind transfer.MemKind, address uint64) error {
	return d.blame(d.context.Free(driverMemory(kind), address))
}

func driverMemory(kind transfer.MemKind) cu.Memory {
	switch {
	case kind == transfer.Managed:
		return cu.ManagedMemory
	case kind == transfer.PinnedUncached:
		return cu.WriteCombinedMemory
	case kind.OnHost():
		return cu.PinnedMemory
	default:
		return cu.DeviceMemory
	}
}

// Pin makes host memory that lies outside the Go heap reachable from every GPU.
func (d *Device) Pin(address uint64, bytes int64) error {
	return d.blame(d.context.Register(address, bytes))
}

// Unpin undoes [Device.Pin].
func (d *Device) Unpin(address uint64) error { return d.blame(d.context.Unregister(address)) }

// mostShared returns the shared memory that a block can ask for beside the kernels' own.
func (d *Device) mostShared() int { return d.info.SharedPerBlock - ptx.StaticSharedBytes }

// Context returns the GPU's context, for kernels that are not jobs.
func (d *Device) Context() cu.Context { return d.context }

// Kernel loads a kernel, the first time that it is asked for.
func (d *Device) Kernel(variant ptx.Variant) (cu.Function, error) {
	return d.kernels.Load(d.context, variant)
}

// grow makes a pool at least n long.
func grow[T any](pool *[]T, n int, create func() (T, error)) error {
	for len(*pool) < n {
		item, err := create()
		if err != nil {
			return err
		}
		*pool = append(*pool, item)
	}
	return nil
}
