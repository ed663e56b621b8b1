package memory

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/cuda/schedule"
	"github.com/go-transferbench/transferbench/internal/machine/host"
	"github.com/go-transferbench/transferbench/transfer"
)

// Allocator gives blocks their memory, and keeps that of one test for the next.
type Allocator struct {
	Host host.Machine
	// GPUs is nil when there are none.
	GPUs *schedule.System
	// Serial allocates one block at a time, so that the same run gives the same addresses.
	Serial bool

	// held has the blocks of the latest test.
	held []Block
	// stillPinned has the host memory that a failed GPU would not let go of. It is kept to the end,
	// or else the driver would refuse to pin what came to lie at its address.
	stillPinned []uint64
}

// reuseKey is equal for requests that the same allocation meets.
func (r Request) reuseKey() Request {
	if r.Node != NoNode {
		r.GPU = OnCPU // Pinned memory serves every GPU.
	}
	return r
}

// Reuse gives blocks the memory of the latest test where it fits exactly, frees the rest, and returns the blocks
// that are still without. That hides no error, because every test has data of its own and poisons its destinations.
func (a *Allocator) Reuse(blocks []*Block) (fresh []*Block, freeing error) {
	before, spare, reused := a.held, map[Request][]Block{}, map[uint64]bool{}
	for _, old := range before {
		spare[old.Request.reuseKey()] = append(spare[old.Request.reuseKey()], old)
	}
	a.held = nil
	for _, b := range blocks {
		key := b.Request.reuseKey()
		// Managed memory remembers where its pages have been.
		if len(spare[key]) == 0 || key.Kind == transfer.Managed {
			fresh = append(fresh, b)
			continue
		}
		old := spare[key][0]
		b.Address, b.Handle, b.Unverified = old.Address, old.Handle, old.Unverified
		spare[key], a.held = spare[key][1:], append(a.held, old)
		reused[old.Address] = true
	}
	for _, old := range before {
		if !reused[old.Address] {
			freeing = cmp.Or(freeing, old.free())
		}
	}
	return fresh, freeing
}

// Allocate gives blocks new memory.
func (a *Allocator) Allocate(blocks []*Block, notation transfer.Notation) error {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	if a.Serial {
		group.SetLimit(1)
	}
	for _, b := range blocks {
		group.Go(func() error {
			if err := kinds[b.Mem.Kind].kind.Allocate(a, b); err != nil {
				b.free = nil
				return fmt.Errorf("allocating %d bytes for %s: %w", b.Request.Bytes, notation.Mem(b.Mem), AsShortage(err))
			}
			return nil
		})
	}
	err := group.Wait()
	for _, b := range blocks {
		if b.free != nil {
			a.held = append(a.held, *b)
		}
	}
	return err
}

// FreeAll frees the memory of the latest test.
func (a *Allocator) FreeAll() error {
	_, err := a.Reuse(nil)
	return err
}

// Close frees the memory that stayed pinned. The GPUs must have been closed.
func (a *Allocator) Close() (first error) {
	for _, address := range a.stillPinned {
		first = cmp.Or(first, a.Host.Free(address))
	}
	return first
}

// AsShortage makes the driver's lack of memory a [transfer.ErrNoMemory].
func AsShortage(err error) error {
	if errors.Is(err, cu.ErrOutOfMemory) {
		return fmt.Errorf("%w: %w", transfer.ErrNoMemory, err)
	}
	return err
}
