//go:build rigs

package guest_test

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/go-transferbench/transferbench/internal/guest"
	"github.com/go-transferbench/transferbench/internal/machine/host"
	"github.com/go-transferbench/transferbench/transfer"
)

const (
	mib = 1 << 20
	// large takes several threads to touch, and ends in small pages.
	large = 20*mib + 8192
)

var nodesWithMemory = []int{0, 1, 3}

func open(t *testing.T) host.Machine {
	m, err := host.Open()
	must(t, err)
	return m
}

func alloc(t *testing.T, m host.Machine, node int, bytes int64) uint64 {
	t.Helper()
	addr, err := m.Alloc(node, bytes)
	must(t, err)
	t.Cleanup(func() { must(t, m.Free(addr)) })
	return addr
}

// foreignMemory allocates under OnNode as a driver would, with no regard to nodes.
func foreignMemory(t *testing.T, m host.Machine, node int) uint64 {
	t.Helper()
	var mem []byte
	must(t, m.OnNode(node, func() (err error) {
		mem, err = unix.Mmap(-1, 0, mib, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANONYMOUS|unix.MAP_POPULATE)
		return err
	}))
	t.Cleanup(func() { must(t, unix.Munmap(mem)) })
	return uint64(uintptr(unsafe.Pointer(&mem[0])))
}

// runOnce returns what each task reports of one iteration, and whether the crew was crowded.
func runOnce(t *testing.T, m host.Machine, tasks ...host.Task) (reports []host.Report, crowded string) {
	t.Helper()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(len(tasks) + 2))
	crew, err := m.StartThreads(tasks)
	must(t, err)
	defer crew.Stop()
	crew.Arm()
	crew.Open()
	if !crew.Wait(time.Minute) {
		t.Fatal("the crew did not finish")
	}
	for task := range tasks {
		reports = append(reports, crew.Report(task))
	}
	return reports, crew.Crowded()
}

// wantThreads fails unless threads hired on the nodes are each confined to, and seen on, their CPU.
func wantThreads(t *testing.T, m host.Machine, nodes, cpus []int) (crowded string) {
	t.Helper()
	tasks, statuses := make([]host.Task, len(nodes)), make([][]byte, len(nodes))
	for i, node := range nodes {
		tasks[i] = host.Task{Node: node, Call: func() (err error) {
			statuses[i], err = os.ReadFile("/proc/thread-self/status")
			return err
		}}
	}
	reports, crowded := runOnce(t, m, tasks...)
	for i, report := range reports {
		if allowed := allowedCPUs(string(statuses[i])); report.Err != nil || report.CPU != cpus[i] || allowed != fmt.Sprint(cpus[i]) {
			t.Errorf("thread %d may use CPUs %s and reports %+v; want CPU %d", i, allowed, report, cpus[i])
		}
	}
	return crowded
}

func wantVerified(t *testing.T, m host.Machine, node int, addr uint64, bytes int64) {
	t.Helper()
	if unverified, err := m.CheckPlacement(node, addr, bytes); unverified != "" || err != nil {
		t.Errorf("placement on node %d: %q, %v", node, unverified, err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("error %v, want one with %q", err, text)
	}
}

// wantNodes compares the nodes with lines such as "0: CPUs [0 1] of 2, memory".
func wantNodes(t *testing.T, m host.Machine, want ...string) {
	t.Helper()
	var got []string
	for _, n := range m.Nodes() {
		line := fmt.Sprintf("%d: CPUs %v of %d", n.ID, n.CPUs, n.AllCPUs)
		if n.MemoryBytes > 400*mib && n.MemoryBytes <= 512*mib {
			line += ", memory"
		} else if n.MemoryBytes != 0 {
			t.Errorf("node %d has %d bytes", n.ID, n.MemoryBytes)
		}
		if n.Hidden {
			line += ", hidden"
		}
		got = append(got, line)
	}
	if !slices.Equal(got, want) {
		t.Errorf("nodes %q, want %q", got, want)
	}
}

func testTopology(t *testing.T) {
	m := open(t)
	wantNodes(t, m, "0: CPUs [0 1] of 2, memory", "1: CPUs [2] of 1, memory", "2: CPUs [3] of 1", "3: CPUs [] of 0, memory, hidden")
	if got, want := m.Nodes()[1].Distances, (map[int]int{0: 21, 1: 10, 2: 15, 3: 42}); !reflect.DeepEqual(got, want) {
		t.Errorf("distances from node 1: %v, want %v", got, want)
	}
}

func testPages(t *testing.T) {
	m := open(t)
	for _, node := range nodesWithMemory {
		for _, bytes := range []int64{4, mib, large} {
			addr := alloc(t, m, node, bytes)
			wantPages(t, addr, bytes, fmt.Sprint("bind:", node), node)
			wantVerified(t, m, node, addr, bytes)
		}
	}
	if strings.Contains(readFile(t, "/proc/self/smaps_rollup"), "AnonHugePages:         0 kB") {
		t.Error("no huge pages")
	}
}

func testOnNode(t *testing.T) {
	m := open(t)
	for _, node := range nodesWithMemory {
		addr := foreignMemory(t, m, node)
		wantPages(t, addr, mib, "default", node)
		wantVerified(t, m, node, addr, mib)
	}
}

func testStrays(t *testing.T) {
	m := open(t)
	addr := alloc(t, m, 1, large)
	_, err := m.CheckPlacement(0, addr, large)
	wantError(t, err, "5122 of 5122 pages are not on NUMA node 0")

	// The kernel moves the last page to node 3.
	last, target, status := addr+large-4096, int32(3), int32(0)
	_, _, errno := unix.Syscall6(unix.SYS_MOVE_PAGES, 0, 1, uintptr(unsafe.Pointer(&last)), uintptr(unsafe.Pointer(&target)), uintptr(unsafe.Pointer(&status)), 0)
	if errno != 0 || status != target {
		t.Fatalf("moving a page: %v, status %d", errno, status)
	}
	_, err = m.CheckPlacement(1, addr, large)
	wantError(t, err, fmt.Sprintf("1 of 5122 pages are not on NUMA node 1: the first, at byte offset %d, is on node 3", large-4096))
	wantVerified(t, m, 1, addr, large-4096)
}

func testThreads(t *testing.T) {
	m := open(t)
	if crowded := wantThreads(t, m, []int{2, 0, 1, 0}, []int{3, 0, 2, 1}); crowded != "" {
		t.Error(crowded)
	}
	if crowded := wantThreads(t, m, []int{1, 1}, []int{2, 2}); !strings.Contains(crowded, "node 1 has more threads") {
		t.Errorf("with two threads on one CPU, Crowded is %q", crowded)
	}
	if allowed := allowedCPUs(readFile(t, "/proc/self/status")); allowed != "0-3" {
		t.Errorf("the process is left with CPUs %s", allowed)
	}
}

func testNodeWithoutMemory(t *testing.T) {
	m := open(t)
	_, err := m.Alloc(2, mib)
	wantError(t, err, "node 2 has no memory")
	if room, _, err := m.Room(2); room != 0 || err != nil {
		t.Errorf("room %d, %v", room, err)
	}

	// Its CPU can still copy between other nodes.
	src, dst := alloc(t, m, 0, mib), alloc(t, m, 3, mib)
	words := m.Spans(src, mib)[0].Words
	for i := range words {
		words[i] = uint32(i + 1)
	}
	reports, _ := runOnce(t, m, host.Task{Node: 2, Src: []uint64{src}, Dst: []uint64{dst}, Bytes: mib, Repeats: 1, Streaming: true})
	if reports[0].CPU != 3 || !slices.Equal(m.Spans(dst, mib)[0].Words, words) {
		t.Errorf("the copy is wrong, or not by CPU 3: %+v", reports[0])
	}
	wantPages(t, dst, mib, "bind:3", 3)
}

func testNodeWithoutCPUs(t *testing.T) {
	_, err := open(t).StartThreads([]host.Task{{Node: 3}})
	wantError(t, err, "node 3 has no CPUs")
}

// wantRoom fails unless all the room that a node claims can be had, and no more is promised.
func wantRoom(t *testing.T, m host.Machine, node int, least, most int64, limit string) {
	t.Helper()
	room, phrase, err := m.Room(node)
	if err != nil || room < least || room > most || !strings.Contains(phrase, limit) {
		t.Fatalf("room %d by %q, %v; want %d to %d by %q", room, phrase, err, least, most, limit)
	}
	_, err = m.Alloc(node, most)
	wantError(t, err, limit)
	if !errors.Is(err, transfer.ErrNoMemory) {
		t.Errorf("%v is not ErrNoMemory", err)
	}
	// Room is live, so it may shrink a little before Alloc looks at it.
	bytes := room - 4*mib
	wantPages(t, alloc(t, m, node, bytes), bytes, fmt.Sprint("bind:", node), node)
	_, err = m.Alloc(node, 64*mib)
	wantError(t, err, limit)
}

func testFullNode(t *testing.T) {
	wantRoom(t, open(t), 3, 300*mib, 512*mib, "NUMA node 3")
}

func testCpuset(t *testing.T) {
	if !guest.InChild(t, inCgroup(t, map[string]string{"cpuset.cpus": "1,3", "cpuset.mems": "1"})) {
		return
	}
	m := open(t)
	wantNodes(t, m, "0: CPUs [1] of 2", "1: CPUs [] of 1, memory", "2: CPUs [3] of 1", "3: CPUs [] of 0, hidden")
	wantThreads(t, m, []int{0, 2}, []int{1, 3})
	wantPages(t, alloc(t, m, 1, mib), mib, "bind:1", 1)
	_, err := m.Alloc(0, mib)
	wantError(t, err, "node 0 has no memory that this process may use")
	_, err = m.Alloc(3, mib)
	wantError(t, err, "node 3 has no memory that this process may use")
	_, err = m.StartThreads([]host.Task{{Node: 1}})
	wantError(t, err, "node 1 has no CPU that this process may use")
}

func testMemoryLimit(t *testing.T) {
	if guest.InChild(t, inCgroup(t, map[string]string{"memory.max": "128M"})) {
		wantRoom(t, open(t), 1, 64*mib, 128*mib, "the cgroup's memory limit")
	}
}

func testCPUQuota(t *testing.T) {
	if !guest.InChild(t, inCgroup(t, map[string]string{"cpu.max": "150000 100000"})) {
		return
	}
	if crowded := wantThreads(t, open(t), []int{0, 0}, []int{0, 1}); !strings.Contains(crowded, "1.5 CPUs") {
		t.Errorf("Crowded is %q", crowded)
	}
}

func testContainer(t *testing.T) {
	if !guest.InChild(t, nil) {
		return
	}
	guest.DenyNUMA(t, unix.EPERM)
	m := open(t)
	for _, node := range []int{0, 1} {
		addr := alloc(t, m, node, 20*mib)
		// With no policy to tell them apart, the kernel would merge this mapping with its neighbours.
		words := m.Spans(addr, 20*mib)[0].Words
		must(t, unix.Mprotect(unsafe.Slice((*byte)(unsafe.Pointer(&words[0])), 20*mib), unix.PROT_READ|node*unix.PROT_EXEC))
		wantPages(t, addr, 20*mib, "default", node)
		wantPages(t, foreignMemory(t, m, node), mib, "default", node)
		if unverified, err := m.CheckPlacement(node, addr, 20*mib); unverified == "" || err != nil {
			t.Errorf("placement on node %d: %q, %v", node, unverified, err)
		}
	}
	_, err := m.Alloc(3, mib)
	wantError(t, err, "node 3 has no CPUs")
	wantError(t, m.OnNode(3, func() error { return nil }), "node 3 has no CPUs")
}
