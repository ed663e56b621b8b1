package engine

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/cuda/schedule"
	"github.com/go-transferbench/transferbench/transfer"
)

const (
	// guardBytes lie on each side of the data. A whole page keeps the data aligned.
	guardBytes = 4096
	// onCPU stands in for a GPU's index where there is none, and noNode for a node's ID.
	onCPU  = -1
	noNode = -1
)

// buffer is one end of a transfer: front guard, data, back guard.
type buffer struct {
	// mem is what the line says, and at the node or GPU where the data lies.
	mem, at transfer.Mem
	want    request
	// front is the guard bytes before the data, and bytes the data's.
	front, bytes int64
	// keeper is the GPU that fills and checks the buffer, or onCPU.
	keeper int
	// staysCached means that checking it does not flush it from the CPUs' caches.
	staysCached bool
	// firstWord is what a source begins with, once it is filled.
	firstWord uint32
	// here means that it is this rank's. Another's has an allocation only while a GPU here maps it.
	here bool
	*allocation
	// traffic and end say where a networked executor finds it.
	traffic *traffic
	end     int
	// missed marks the flag of a ping-pong that its partner gave up on.
	missed bool
}

func (b *buffer) data() uint64 { return b.address + uint64(b.front) }

func addresses(buffers []*buffer) []uint64 {
	list := make([]uint64, len(buffers))
	for i, b := range buffers {
		list[i] = b.data()
	}
	return list
}

// request is what is asked of an allocator.
type request struct {
	kind transfer.MemKind
	// node is the kernel's ID for host memory. gpu holds device memory, or pins host memory.
	node, gpu int
	bytes     int64
	// reach is set for device memory that another rank's GPU uses.
	reach cu.HandleKind
}

// allocation is memory that met a request.
type allocation struct {
	request
	address uint64
	// handle lets other ranks map it, if it has a reach.
	handle []byte
	// unverified says why the pages could not be shown to lie on their node.
	unverified string
	free       func() error
}

// reuseKey is equal for requests that the same allocation meets.
func (r request) reuseKey() request {
	if r.node != noNode {
		r.gpu = onCPU // Pinned memory serves every GPU.
	}
	return r
}

// allocate gives each buffer of the layout its memory, and leaves it all in e.spare.
// A buffer of the last test is used again where it fits exactly. That hides no
// error, because every test has data of its own and poisons its destinations.
func (e *Engine) allocate(l *layout) error {
	spare := map[request][]*allocation{}
	for _, a := range e.spare {
		spare[a.reuseKey()] = append(spare[a.reuseKey()], a)
	}
	var (
		kept  []*allocation
		fresh []*buffer
	)
	for _, r := range l.routes {
		for _, b := range r.buffers {
			if !b.here {
				continue
			}
			// Managed memory remembers where its pages have been.
			key := b.want.reuseKey()
			if list := spare[key]; len(list) > 0 && key.kind != transfer.Managed && !e.tainted {
				b.allocation, spare[key] = list[0], list[1:]
				kept = append(kept, b.allocation)
			} else {
				fresh = append(fresh, b)
			}
		}
	}
	e.spare = kept
	for _, unused := range spare {
		// The GPU may be one that has failed, and that this test has no need of.
		if err := release(unused); err != nil && !e.tainted {
			l.warn("memory of an earlier test could not be freed: %v", err)
		}
	}
	if len(fresh) == 0 {
		return nil
	}
	if _, err := e.needs(l); err != nil {
		return err
	}

	var group errgroup.Group
	if group.SetLimit(runtime.GOMAXPROCS(0)); e.simulator != nil {
		group.SetLimit(1) // The same run then gives the same addresses.
	}
	for _, b := range fresh {
		group.Go(func() (err error) {
			if b.allocation, err = e.obtain(b.want); err != nil {
				return fmt.Errorf("allocating %d bytes for %s: %w", b.want.bytes, l.notation.Mem(b.mem), asShortage(err))
			}
			return nil
		})
	}
	err := group.Wait()
	for _, b := range fresh {
		if b.allocation != nil {
			e.spare = append(e.spare, b.allocation)
		}
	}
	return err
}

// asShortage makes the driver's lack of memory a [transfer.ErrNoMemory].
func asShortage(err error) error {
	if errors.Is(err, cu.ErrOutOfMemory) {
		return fmt.Errorf("%w: %w", transfer.ErrNoMemory, err)
	}
	return err
}

func release(allocations []*allocation) (first error) {
	for _, a := range allocations {
		first = cmp.Or(first, a.free())
	}
	return first
}

// obtain allocates memory, and checks that host memory lies on the node that was asked for.
func (e *Engine) obtain(want request) (a *allocation, err error) {
	a = &allocation{request: want}
	var device *schedule.Device
	if want.kind != transfer.Pageable {
		if device, err = e.gpus.Device(want.gpu); err != nil {
			return nil, err
		}
	}
	fromDriver := func() (err error) {
		a.address, err = device.Alloc(want.kind, want.bytes)
		a.free = func() error { return device.Free(want.kind, a.address) }
		return err
	}
	switch {
	case want.reach != 0:
		err = e.toShare(a)
	case want.kind == transfer.Device, want.kind == transfer.Managed:
		err = fromDriver()
	case want.kind == transfer.PinnedUncached:
		err = e.host.OnNode(want.node, fromDriver)
	default:
		// Our own pages are bound to the node and can be huge. Under confidential
		// computing the driver will not pin them, but still allocates its own.
		if err = e.fromHost(a, device); errors.Is(err, cu.ErrNotSupported) {
			err = e.host.OnNode(want.node, fromDriver)
		}
	}
	if err != nil {
		return nil, err
	}
	if want.node != noNode {
		if a.unverified, err = e.host.CheckPlacement(want.node, a.address, want.bytes); err != nil {
			return nil, cmp.Or(err, a.free())
		}
	}
	return a, nil
}

// toShare allocates device memory that other ranks can map.
func (e *Engine) toShare(a *allocation) error {
	sharer, err := e.sharer(a.gpu)
	if err != nil {
		return err
	}
	a.address, a.handle, err = sharer.AllocShared(a.reach, a.bytes)
	a.free = func() error { return sharer.FreeShared(a.address) }
	return err
}

// fromHost allocates host memory, and pins it if there is a device.
func (e *Engine) fromHost(a *allocation, device *schedule.Device) (err error) {
	if a.address, err = e.host.Alloc(a.node, a.bytes); err != nil {
		return err
	}
	a.free = func() error { return e.host.Free(a.address) }
	if device == nil {
		return nil
	}
	if err := device.Pin(a.address, a.bytes); err != nil {
		return cmp.Or(err, a.free())
	}
	a.free = func() error {
		err := device.Unpin(a.address)
		if err == nil {
			return e.host.Free(a.address)
		}
		e.opening.Lock()
		defer e.opening.Unlock()
		e.stillPinned = append(e.stillPinned, a.address)
		return err
	}
	return nil
}
