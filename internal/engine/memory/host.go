package memory

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/cuda/schedule"
	"github.com/go-transferbench/transferbench/internal/machine/host"
	"github.com/go-transferbench/transferbench/transfer"
)

// hostMemory is pinned, write-combined or pageable memory on a NUMA node.
type hostMemory struct{}

// NodeOf returns the index of the NUMA node that holds a host location, and whether that is known or a guess.
func NodeOf(m transfer.Mem, machine *transfer.Topology) (index int, known bool) {
	if m.Kind == transfer.PinnedNearGPU {
		return host.Nearest(machine.Nodes, machine.GPUs[m.Index].Node)
	}
	return m.Index, true
}

func (hostMemory) Place(b *Block, use Use, machine *transfer.Topology) (warning string) {
	index, known := NodeOf(b.Mem, machine)
	if !known {
		warning = fmt.Sprintf("%s is placed on C%d, because the node nearest GPU %d is unknown or has no usable memory",
			transfer.Mem{Kind: b.Mem.Kind, Index: b.Mem.Index}, index, b.Mem.Index)
	}
	b.At = transfer.Mem{Kind: transfer.Pinned, Index: index}
	request := &b.Request
	request.Node, request.GPU = machine.Nodes[index].ID, use.GPU
	if request.Kind == transfer.PinnedUncached && len(machine.GPUs) > 0 && !use.ByAdapter {
		// A CPU reads write-combined memory very slowly.
		request.GPU = max(use.GPU, 0)
		b.Checker = request.GPU
	}
	if request.GPU == OnCPU {
		// Pinning for GPUs changes nothing for a CPU or a NIC, and would cost a GPU context.
		request.Kind = transfer.Pageable
	}
	return warning
}

// Allocate also checks that the pages lie on the node that was asked for.
func (hostMemory) Allocate(a *Allocator, b *Block) (err error) {
	request := b.Request
	if request.Kind != transfer.PinnedUncached {
		err = a.fromKernel(b)
	}
	// Our own pages are bound to the node and can be huge. Under confidential
	// computing the driver will not pin them, but still allocates its own.
	if request.Kind == transfer.PinnedUncached || errors.Is(err, cu.ErrNotSupported) {
		// The threads of a context that was opened on the node's thread would stay bound to the node.
		if _, err := a.GPUs.Device(request.GPU); err != nil {
			return err
		}
		err = a.Host.OnNode(request.Node, func() error { return a.fromDriver(b) })
	}
	if err != nil {
		return err
	}
	if b.Unverified, err = a.Host.CheckPlacement(request.Node, b.Address, request.Bytes); err != nil {
		return cmp.Or(err, b.free())
	}
	return nil
}

// fromKernel maps memory on the node, and pins it unless it is to be pageable.
func (a *Allocator) fromKernel(b *Block) (err error) {
	var device *schedule.Device
	if b.Request.Kind != transfer.Pageable {
		if device, err = a.GPUs.Device(b.Request.GPU); err != nil {
			return err
		}
	}
	address, err := a.Host.Alloc(b.Request.Node, b.Request.Bytes)
	b.Address, b.free = address, func() error { return a.Host.Free(address) }
	if err != nil || device == nil {
		return err
	}
	if err := device.Pin(address, b.Request.Bytes); err != nil {
		return cmp.Or(err, b.free())
	}
	b.free = func() error {
		err := device.Unpin(address)
		if err == nil {
			return a.Host.Free(address)
		}
		a.stillPinned = append(a.stillPinned, address)
		return err
	}
	return nil
}
