package probe

import (
	"fmt"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/engine/memory"
	"github.com/go-transferbench/transferbench/internal/machine/host"
	"github.com/go-transferbench/transferbench/transfer"
)

// A chain is a ring of links, each of which names the one after it.
type chain struct {
	links uint32
	// key makes its words unlike those of any chain that lay in the same memory before.
	key uint32
}

func (c chain) bytes() int64 { return int64(c.links) * abi.LinkBytes }

// word returns what a link holds.
func (c chain) word(link uint32) uint64 {
	const scramble = 0x9E3779B1
	return uint64((link^c.key)*scramble)<<32 | uint64((link+1)%c.links)
}

func (c chain) write(data []byte) {
	for link := range c.links {
		abi.Cast[uint64](data[int(link)*abi.LinkBytes:][:8])[0] = c.word(link)
	}
}

// walk returns where so many steps from a link must end, and the checksum of the way.
func (c chain) walk(first, steps uint32) (end uint32, checksum uint64) {
	for step := range steps {
		checksum = checksum*abi.ChaseFactor + c.word((first+step)%c.links)
	}
	return (first + steps) % c.links, checksum
}

// layOnHost writes the chain to pinned memory on a node, and returns its address.
func (c chain) layOnHost(s *stream, mem transfer.Mem) (address cu.Ptr, err error) {
	w := s.work
	index, known := memory.NodeOf(mem, w.env.Topology)
	if !known {
		w.warn(fmt.Sprintf("the chain for %s is on C%d, for want of a usable node that is known to be nearest", mem, index))
	}
	node := w.env.Topology.Nodes[index].ID
	for _, pool := range []int{node, host.AnyNode} {
		free, limit, err := w.env.Host.Room(pool)
		if err != nil {
			return 0, err
		}
		if free < c.bytes() {
			return 0, fmt.Errorf("%w on %s: the chain needs %d bytes, and %d are free (%s)", transfer.ErrNoMemory, mem, c.bytes(), free, limit)
		}
	}
	err = w.env.Host.OnNode(node, func() (err error) {
		var data []byte
		if data, address, err = mapped[byte](s, int(c.bytes())); err == nil {
			c.write(data)
			// Otherwise the GPU's loads would be answered by this CPU's cache, and not by the memory.
			w.env.Host.Flush(abi.Cast[uint32](data))
		}
		return err
	})
	if err != nil {
		return 0, c.notAllocated(mem, err)
	}
	unverified, err := w.env.Host.CheckPlacement(node, address, c.bytes())
	if unverified != "" {
		w.warn(fmt.Sprintf("the chain could not be shown to lie on NUMA node %d: %s", node, unverified))
	}
	return address, err
}

// layOnGPU writes the chain to the memory of the stream's GPU, and returns its address.
func (c chain) layOnGPU(s *stream, mem transfer.Mem) (cu.Ptr, error) {
	address, err := s.Alloc(cu.DeviceMemory, c.bytes())
	if err != nil {
		return 0, c.notAllocated(mem, err)
	}
	s.work.releaseLater(func() error { return s.Free(cu.DeviceMemory, address) })
	data := abi.Cast[byte](make([]uint64, c.bytes()/8))
	c.write(data)
	return address, s.Upload(s.handle, address, data)
}

func (c chain) notAllocated(mem transfer.Mem, err error) error {
	return fmt.Errorf("allocating a chain of %d bytes in %s: %w", c.bytes(), mem, memory.AsShortage(err))
}
