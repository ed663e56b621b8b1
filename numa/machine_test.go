package numa

import (
	"errors"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/go-transferbench/transferbench/internal/guest"
	"github.com/go-transferbench/transferbench/internal/sysfs"
	"github.com/go-transferbench/transferbench/transfer"
)

// These tests use the machine at hand, which may have one node. Package guest has those that need several.

// openReal returns the machine and a node of it that has both CPUs and memory.
func openReal(t *testing.T) (*Machine, transfer.Node) {
	t.Helper()
	m, err := Open()
	if err != nil {
		t.Fatal(err)
	}
	for _, n := range m.Nodes() {
		if len(n.CPUs) > 0 && n.MemoryBytes > 0 {
			return m, n
		}
	}
	t.Fatalf("no node has both CPUs and memory: %+v", m.Nodes())
	return nil, transfer.Node{}
}

func mustAlloc(t *testing.T, m *Machine, node int, bytes int64) *Memory {
	t.Helper()
	block, err := m.Alloc(node, bytes)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := block.Free(); err != nil {
			t.Error(err)
		}
	})
	return block
}

// present reports whether every page of mem is mapped and in RAM.
func present(mem []byte) bool {
	pages := make([]byte, (len(mem)+os.Getpagesize()-1)/os.Getpagesize())
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&mem[0])), uintptr(len(mem)), uintptr(unsafe.Pointer(&pages[0])))
	return errno == 0 && !slices.ContainsFunc(pages, func(state byte) bool { return state&1 == 0 })
}

// threadCPUs returns the CPUs of the calling thread.
func threadCPUs(t *testing.T) []int {
	set := unix.NewCPUSet(1 << 14)
	if err := unix.SchedGetaffinityDynamic(0, set); err != nil {
		t.Error(err)
	}
	var cpus []int
	for cpu := 0; len(cpus) < set.Count(); cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}

func TestAlloc(t *testing.T) {
	m, node := openReal(t)
	for _, id := range []int{node.ID, AnyNode} {
		for _, bytes := range []int{1, 4100, hugePageBytes, 3*bytesPerThread + 12} {
			mem := mustAlloc(t, m, id, int64(bytes)).Bytes()
			alignment := uintptr(os.Getpagesize())
			if bytes >= hugePageBytes {
				alignment = hugePageBytes
			}
			if len(mem) != bytes || uintptr(unsafe.Pointer(&mem[0]))%alignment != 0 || !present(mem) {
				t.Errorf("asked for %d bytes: got %d at %p, present: %v", bytes, len(mem), mem, present(mem))
			}
		}
	}
}

func TestAllocRefuses(t *testing.T) {
	m, node := openReal(t)
	for _, bytes := range []int64{node.MemoryBytes, math.MaxInt64} {
		if _, err := m.Alloc(node.ID, bytes); !errors.Is(err, transfer.ErrNoMemory) {
			t.Errorf("%d bytes: %v", bytes, err)
		}
	}
	_, err := m.Alloc(node.ID, 0)
	wantError(t, err, "cannot allocate 0 bytes")
}

// A driver that pins a range marks it as not for children, and unmarks it after, which splits the mapping.
func TestFreeOfASplitMapping(t *testing.T) {
	m, node := openReal(t)
	block := mustAlloc(t, m, node.ID, 2*hugePageBytes)
	mem := block.Bytes()
	if err := errors.Join(unix.Madvise(mem[:hugePageBytes], unix.MADV_DONTFORK), block.Free()); err != nil {
		t.Fatal(err)
	}
	if present(mem[:hugePageBytes]) || present(mem[hugePageBytes:]) || block.Bytes() != nil {
		t.Error("the block is still there")
	}
}

func TestCheckPlacement(t *testing.T) {
	m, node := openReal(t)
	page := os.Getpagesize()
	mem := mustAlloc(t, m, node.ID, int64((batchPages+3)*page)).Bytes()
	if err := locatePages([]uintptr{0}, []int32{0}); denied(err) {
		t.Skipf("this machine denies move_pages: %v", err)
	}
	if unverified, err := m.CheckPlacement(node.ID, mem); unverified != "" || err != nil {
		t.Errorf("fresh memory: %q, %v", unverified, err)
	}

	const elsewhere = 1000
	m.nodes = append(m.nodes, m.nodes[0])
	m.nodes[len(m.nodes)-1].ID = elsewhere
	_, err := m.CheckPlacement(elsewhere, mem[page-1:2*page+1])
	wantError(t, err, "3 of 3 pages are not on NUMA node 1000: the first, at byte offset 0")

	if err := unix.Madvise(mem[len(mem)-page:], unix.MADV_DONTNEED); err != nil {
		t.Fatal(err)
	}
	if unverified, err := m.CheckPlacement(node.ID, mem); unverified == "" || err != nil {
		t.Errorf("with the last page absent: %q, %v", unverified, err)
	}
}

func TestContainerThatDeniesTheMemoryCalls(t *testing.T) {
	for _, errno := range []unix.Errno{unix.EPERM, unix.ENOSYS} {
		t.Run(unix.ErrnoName(errno), func(t *testing.T) {
			if !guest.InChild(t, nil) {
				return
			}
			guest.DenyNUMA(t, errno)
			m, node := openReal(t)
			mem := mustAlloc(t, m, node.ID, 2*bytesPerThread).Bytes()
			if err := bindMemory(mem, node.ID); !errors.Is(err, errno) {
				t.Fatalf("the filter let mbind through: %v", err)
			}
			if !present(mem) {
				t.Error("the memory is not present")
			}
			if unverified, err := m.CheckPlacement(node.ID, mem); !strings.Contains(unverified, errno.Error()) || err != nil {
				t.Errorf("placement: %q, %v", unverified, err)
			}
			checkOnNode(t, m, node)

			m.nodes = append(m.nodes, m.nodes[0])
			cpuless := &m.nodes[len(m.nodes)-1]
			cpuless.Node = transfer.Node{ID: 1000, MemoryBytes: node.MemoryBytes}
			m.dropUnplaceable()
			if cpuless.MemoryBytes != 0 {
				t.Error("memory that cannot be placed is still offered")
			}
			_, err := m.Alloc(cpuless.ID, 1)
			wantError(t, err, "nor placed by touching it: NUMA node 1000 has no CPUs")
		})
	}
}

func TestOnNode(t *testing.T) {
	m, node := openReal(t)
	checkOnNode(t, m, node)
}

func checkOnNode(t *testing.T, m *Machine, node transfer.Node) {
	t.Helper()
	var cpus []int
	err := m.OnNode(node.ID, func() error {
		cpus = threadCPUs(t)
		return os.ErrClosed
	})
	if !errors.Is(err, os.ErrClosed) || !slices.Equal(cpus, node.CPUs) {
		t.Errorf("OnNode returned %v and ran on CPUs %v of %v", err, cpus, node.CPUs)
	}
}

func TestPinnedThreadsLeaveNoTrace(t *testing.T) {
	before := threadCPUs(t)
	last := before[len(before)-1:]
	var threads sync.WaitGroup
	for range 200 {
		threads.Add(1)
		err := Go(last, func() {
			defer threads.Done()
			if cpus := threadCPUs(t); !slices.Equal(cpus, last) || unix.Gettid() == os.Getpid() {
				t.Errorf("thread %d of process %d has CPUs %v", unix.Gettid(), os.Getpid(), cpus)
			}
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	threads.Wait()
	for range 200 {
		threads.Go(func() {
			if cpus := threadCPUs(t); !slices.Equal(cpus, before) {
				t.Errorf("a goroutine has CPUs %v of %v", cpus, before)
			}
		})
	}
	threads.Wait()
	if after, err := allowedCPUs(); err != nil || !slices.Equal(after, before) {
		t.Errorf("the process has CPUs %v of %v: %v", after, before, err)
	}
}

func TestGoRefusesCPUsThatAreNotThere(t *testing.T) {
	for _, cpu := range []int{-1, sysfs.MaxID, math.MaxInt} {
		wantError(t, Go([]int{cpu}, func() { t.Error("the function ran") }), "pinning a thread")
	}
}
