package host

import (
	"fmt"
	"os"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/go-transferbench/transferbench/internal/cgroup"
	"github.com/go-transferbench/transferbench/internal/cpucache"
	"github.com/go-transferbench/transferbench/numa"
)

const (
	wordBytes = 4
	// busyPolling is how long a caller polls without a pause.
	busyPolling = 100 * time.Millisecond
	// idleShare bounds the error that sleeping adds to a wait: one part in so many.
	idleShare = 1000
)

// machine is the real host.
type machine struct {
	*numa.Machine
	cgroups cgroup.Limits
	name    string
	opened  time.Time

	mu     sync.Mutex
	blocks map[uint64]*numa.Memory
}

// Open returns the machine that this process runs on.
func Open() (Machine, error) {
	nodes, err := numa.Open()
	if err != nil {
		return nil, err
	}
	name, err := os.Hostname()
	if err != nil {
		return nil, fmt.Errorf("reading the host name: %w", err)
	}
	return &machine{Machine: nodes, cgroups: cgroup.Find(os.DirFS("/")), name: name, opened: time.Now(), blocks: map[uint64]*numa.Memory{}}, nil
}

func (m *machine) CPUQuota() float64 { return m.cgroups.CPUQuota() }

func (m *machine) Name() string { return m.name }

func (m *machine) Alloc(node int, bytes int64) (uint64, error) {
	block, err := m.Machine.Alloc(node, bytes)
	if err != nil {
		return 0, err
	}
	addr := uint64(uintptr(unsafe.Pointer(&block.Bytes()[0])))
	m.mu.Lock()
	defer m.mu.Unlock()
	m.blocks[addr] = block
	return addr, nil
}

func (m *machine) Free(addr uint64) error {
	m.mu.Lock()
	block := m.blocks[addr]
	delete(m.blocks, addr)
	m.mu.Unlock()
	if block == nil {
		return fmt.Errorf("no host memory is allocated at %#x", addr)
	}
	return block.Free()
}

func (m *machine) CheckPlacement(node int, addr uint64, bytes int64) (string, error) {
	return m.Machine.CheckPlacement(node, memoryAt[byte](addr, bytes))
}

func (m *machine) Spans(addr uint64, bytes int64) []Span {
	return []Span{{Words: memoryAt[uint32](addr, bytes/wordBytes)}}
}

func (m *machine) Flush(words []uint32) { cpucache.Flush(words) }

// memoryAt returns the elements at an address outside the Go heap.
func memoryAt[T any](addr uint64, count int64) []T {
	return unsafe.Slice((*T)(unsafe.Add(nil, addr)), count)
}

func (m *machine) Now() time.Duration { return time.Since(m.opened) }

func (m *machine) Idle(waited time.Duration) {
	if pause := pauseAfter(waited); pause > 0 {
		// time.Sleep would round a pause up to a millisecond. A signal only ends this one early.
		span := unix.NsecToTimespec(pause.Nanoseconds())
		_ = unix.Nanosleep(&span, nil)
	}
}

// pauseAfter returns how long to sleep between polls.
func pauseAfter(waited time.Duration) time.Duration {
	if waited <= busyPolling {
		return 0
	}
	return waited / idleShare
}
