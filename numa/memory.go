package numa

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/go-transferbench/transferbench/transfer"
)

const (
	hugePageBytes = 2 << 20
	// bytesPerThread is the least memory that is worth another thread.
	bytesPerThread = 8 << 20
)

// Memory is a block outside the Go heap. It stays until it is freed.
type Memory struct {
	// mapping is whole pages, of which the first size bytes were asked for.
	mapping []byte
	size    int
}

// Bytes returns the block, or nil once it is freed.
func (b *Memory) Bytes() []byte { return b.mapping[:b.size:b.size] }

// Free returns the block to the system. Freeing it again does nothing.
func (b *Memory) Free() error {
	mapping := b.mapping
	*b = Memory{}
	return unmap(mapping)
}

// Alloc returns zeroed, page-aligned memory that is bound to a node and present
// there. A block of 2 MiB or more asks for transparent huge pages and is aligned
// to 2 MiB. With AnyNode the kernel places it. If the block does not fit, the
// error wraps [transfer.ErrNoMemory].
//
// Where the process may not bind memory, as in many containers, the pages are
// first touched from the node's CPUs, which puts them there while it has room.
func (m *Machine) Alloc(node int, bytes int64) (*Memory, error) {
	if bytes <= 0 {
		return nil, fmt.Errorf("cannot allocate %d bytes", bytes)
	}
	if node != AnyNode {
		if _, err := m.findMemory(node); err != nil {
			return nil, err
		}
	}
	if err := m.checkRoom(node, bytes); err != nil {
		return nil, err
	}
	mapping, err := mapAligned(int(bytes))
	if errors.Is(err, unix.ENOMEM) {
		err = fmt.Errorf("%w: %w", transfer.ErrNoMemory, err)
	}
	if err != nil {
		return nil, fmt.Errorf("mapping %d bytes: %w", bytes, err)
	}
	if err := m.populate(node, mapping); err != nil {
		return nil, errors.Join(err, unmap(mapping))
	}
	return &Memory{mapping: mapping, size: int(bytes)}, nil
}

// checkRoom refuses a block that the kernel would map and then kill the process
// for touching. Asking costs more than a small block does, and Room keeps spare
// memory for several of those.
func (m *Machine) checkRoom(node int, bytes int64) error {
	if bytes < hugePageBytes {
		return nil
	}
	room, limit, err := m.Room(node)
	if err == nil && bytes > room {
		return fmt.Errorf("%w: %d bytes needed, and %s leaves %d", transfer.ErrNoMemory, bytes, limit, room)
	}
	return err
}

// mapAligned maps whole pages for size bytes, without touching them.
func mapAligned(size int) ([]byte, error) {
	length, slack := roundUp(size, os.Getpagesize()), 0
	if length >= hugePageBytes {
		slack = hugePageBytes
	}
	base, err := unix.MmapPtr(-1, 0, nil, uintptr(length+slack), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, err
	}
	whole := unsafe.Slice((*byte)(base), length+slack)
	if slack == 0 {
		return whole, nil
	}
	start := int(-uintptr(base) % hugePageBytes)
	mapping := whole[start : start+length]
	if err := errors.Join(unmap(whole[:start]), unmap(whole[start+length:])); err != nil {
		return nil, errors.Join(err, unmap(mapping))
	}
	// A kernel without huge pages refuses, and small ones will do.
	_ = unix.Madvise(mapping, unix.MADV_HUGEPAGE)
	return mapping, nil
}

func unmap(mapping []byte) error {
	if len(mapping) == 0 {
		return nil
	}
	return os.NewSyscallError("munmap", unix.MunmapPtr(unsafe.Pointer(&mapping[0]), uintptr(len(mapping))))
}

// populate brings in every page of a fresh mapping, on the node.
func (m *Machine) populate(node int, mapping []byte) error {
	var cpus []int // set when only the touching thread's place decides the pages'
	if m.binds(node) {
		if err := bindMemory(mapping, node); err != nil {
			if cpus, err = m.firstTouchCPUs(node, err); err != nil {
				return err
			}
		}
	}
	threads := min(max(len(mapping)/bytesPerThread, 1), runtime.GOMAXPROCS(0))
	var group errgroup.Group
	for chunk := range slices.Chunk(mapping, roundUp(len(mapping)/threads, hugePageBytes)) {
		group.Go(func() error {
			if cpus != nil {
				return run(cpus, func() error { touch(chunk); return nil })
			}
			touch(chunk)
			return nil
		})
	}
	return group.Wait()
}

// touch writes to every page, since a read would only map the shared page of zeros.
func touch(mem []byte) {
	for at, page := 0, os.Getpagesize(); at < len(mem); at += page {
		mem[at] = 0
	}
}

// firstTouchCPUs returns the CPUs that can stand in for binding to a node,
// which failed with bindErr.
func (m *Machine) firstTouchCPUs(node int, bindErr error) ([]int, error) {
	if !denied(bindErr) {
		return nil, fmt.Errorf("binding memory to NUMA node %d: %w", node, bindErr)
	}
	cpus, err := m.Spread(node)
	if err != nil {
		return nil, fmt.Errorf("memory cannot be bound here (%w), nor placed by touching it: %w", bindErr, err)
	}
	return cpus, nil
}

// dropUnplaceable takes away the memory of nodes that can be neither bound nor touched from nearby,
// as in a container that denies mbind and has the CPUs of one socket. Nobody then plans on it.
func (m *Machine) dropUnplaceable() {
	for i := range m.nodes {
		n := &m.nodes[i]
		if n.MemoryBytes == 0 || len(n.CPUs) > 0 {
			continue
		}
		page, err := mapAligned(1)
		if err != nil {
			return // Alloc will say so.
		}
		if err := bindMemory(page, n.ID); denied(err) {
			_, n.unplaceable = m.firstTouchCPUs(n.ID, err)
			n.MemoryBytes = 0
		}
		_ = unmap(page)
	}
}

// OnNode runs fn on a thread whose new pages come from the node, for memory
// that someone else allocates, such as a driver. Threads that fn starts in C
// inherit that, and the node's CPUs. With AnyNode it just calls fn.
func (m *Machine) OnNode(node int, fn func() error) error {
	if node == AnyNode {
		return fn()
	}
	n, err := m.findMemory(node)
	if err != nil {
		return err
	}
	if !m.binds(node) {
		return fn()
	}
	return run(n.CPUs, func() error {
		if err := bindThread(node); err != nil {
			if _, err := m.firstTouchCPUs(node, err); err != nil {
				return err
			}
		}
		return fn()
	})
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }
