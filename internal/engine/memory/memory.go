// Package memory places and allocates the engine's buffers.
//
// Each kind of memory is a [Kind] in a file of its own, and has a row for each of its letters in [kinds].
package memory

import (
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/transfer"
)

const (
	// OnCPU stands in for a GPU's index where there is none.
	OnCPU = -1
	// NoNode stands in for a NUMA node's ID.
	NoNode = -1
)

// Kind is one kind of memory.
type Kind interface {
	// Place decides where a block lies and who checks it. It may give a warning.
	Place(b *Block, use Use, machine *transfer.Topology) (warning string)
	// Allocate meets the request of a block that has been placed.
	Allocate(a *Allocator, b *Block) error
}

// kinds has, for each letter of a config, the nearest kind that CUDA has and what implements that.
var kinds = map[transfer.MemKind]struct {
	allocatedAs transfer.MemKind
	kind        Kind
}{
	transfer.Pinned:            {transfer.Pinned, hostMemory{}},
	transfer.PinnedNearGPU:     {transfer.Pinned, hostMemory{}},
	transfer.PinnedCoherent:    {transfer.Pinned, hostMemory{}},
	transfer.PinnedNonCoherent: {transfer.Pinned, hostMemory{}},
	transfer.PinnedUncached:    {transfer.PinnedUncached, hostMemory{}},
	transfer.Pageable:          {transfer.Pageable, hostMemory{}},
	transfer.Device:            {transfer.Device, deviceMemory{}},
	transfer.DeviceFineGrained: {transfer.Device, deviceMemory{}},
	transfer.DeviceUncached:    {transfer.Device, deviceMemory{}},
	transfer.Managed:           {transfer.Managed, managedMemory{}},
}

// Known reports whether a letter is that of a kind of memory.
func Known(letter transfer.MemKind) bool { return kinds[letter].kind != nil }

// OnDevice reports whether a location is a GPU's own memory, which never migrates.
func OnDevice(m transfer.Mem) bool { return kinds[m.Kind].allocatedAs == transfer.Device }

// Use is how an executor means to use a block.
type Use struct {
	// GPU is the one that reads or writes the block, or OnCPU. Node is then the index of the executor's NUMA node.
	GPU, Node int
	// ByAdapter means that a network adapter reads or writes it.
	ByAdapter bool
	// Export is set if the executor is a GPU of another rank.
	Export cu.HandleKind
}

// Request is what is asked of an allocator.
type Request struct {
	Kind transfer.MemKind
	// Node is the kernel's ID for host memory. GPU holds device memory, or pins host memory.
	Node, GPU int
	Bytes     int64
	// Export is set for device memory that another rank's GPU uses.
	Export cu.HandleKind
}

// Block is the memory of one buffer, with its guards.
type Block struct {
	// Mem is what the line says, and At the node or GPU where the data lies.
	Mem, At transfer.Mem
	// Local means that it is this rank's. Another rank's block has an address only while a GPU here maps it.
	Local   bool
	Request Request
	// Checker is the GPU that fills and checks it, or OnCPU.
	Checker int

	Address uint64
	// Handle lets other ranks reach it.
	Handle []byte
	// Unverified says why its pages could not be shown to lie on their node.
	Unverified string
	free       func() error
}

// Place returns a block of so many bytes at a location, which has yet to be allocated or imported.
func Place(m transfer.Mem, bytes int64, use Use, machine *transfer.Topology, rank int) (b Block, warning string) {
	row := kinds[m.Kind]
	b = Block{
		Mem: m, At: m, Local: m.Rank == rank, Checker: OnCPU,
		Request: Request{Kind: row.allocatedAs, Node: NoNode, GPU: m.Index, Bytes: bytes},
	}
	// Of another rank's memory, only a GPU's own is ever mapped here. The rest is for that rank to place.
	if b.Local || OnDevice(m) {
		warning = row.kind.Place(&b, use, machine)
	}
	b.At.Rank = m.Rank
	return b, warning
}
