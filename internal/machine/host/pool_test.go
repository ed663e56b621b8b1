package host

import (
	"errors"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-transferbench/transferbench/internal/limits"
	"github.com/go-transferbench/transferbench/transfer"
)

// longWait is a limit that only a hung pool reaches.
const longWait = time.Minute

// rig is the real machine and one node of it with both CPUs and memory.
type rig struct {
	*testing.T
	m    Machine
	node transfer.Node
}

func newRig(t *testing.T) rig {
	m, err := Open()
	if err != nil {
		t.Fatal(err)
	}
	nodes := m.Nodes()
	return rig{t, m, nodes[slices.IndexFunc(nodes, func(n transfer.Node) bool { return len(n.CPUs) > 0 && n.MemoryBytes > 0 })]}
}

// buffer returns the address and the words of a new buffer that is full of one word.
func (r rig) buffer(bytes int64, fill uint32) (uint64, []uint32) {
	addr, err := r.m.Alloc(r.node.ID, bytes)
	if err != nil {
		r.Fatal(err)
	}
	r.Cleanup(func() {
		if err := r.m.Free(addr); err != nil {
			r.Error(err)
		}
	})
	words := r.m.Spans(addr, bytes)[0].Words
	for i := range words {
		words[i] = fill
	}
	return addr, words
}

func (r rig) start(tasks ...Task) ThreadPool {
	c, err := r.m.StartThreads(tasks)
	if err != nil {
		r.Fatal(err)
	}
	r.Cleanup(c.Stop)
	return c
}

func (r rig) iterate(c ThreadPool) {
	c.Arm()
	c.Open()
	if !c.Wait(longWait) {
		r.Fatal("the pool did not finish")
	}
}

// bothGates runs a test with unpinned crews that spin at the gate and with crews that
// block, whichever the machine at hand would have chosen.
func bothGates(t *testing.T, test func(r rig, start func(...Task) ThreadPool)) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	for name, spin := range map[string]bool{"spinning": true, "blocking": false} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			test(r, func(tasks ...Task) ThreadPool {
				c, err := newPool(tasks, make([][]int, len(tasks)), r.m.Now, spin)
				if err != nil {
					t.Fatal(err)
				}
				t.Cleanup(c.Stop)
				return c
			})
		})
	}
}

func TestTasks(t *testing.T) {
	bothGates(t, func(r rig, start func(...Task) ThreadPool) {
		const bytes = 40004
		a, _ := r.buffer(bytes, math.Float32bits(2))
		b, _ := r.buffer(bytes, math.Float32bits(3))
		sum, summed := r.buffer(bytes, 0)
		write, written := r.buffer(bytes+8, 0)
		c := start(
			Task{Node: r.node.ID, Src: []uint64{a, b}, Dst: []uint64{sum}, Bytes: bytes, Repeats: 1, Streaming: true},
			Task{Node: r.node.ID, Dst: []uint64{write + 4}, Bytes: bytes, Repeats: 1},
			Task{Node: r.node.ID, Src: []uint64{a, b}, Bytes: bytes, Repeats: 3},
			Task{Node: r.node.ID, Src: []uint64{a}, Dst: []uint64{b}, Repeats: 1},
			Task{Node: AnyNode, Call: func() error { return os.ErrClosed }},
		)
		for range 3 {
			clear(summed)
			clear(written)
			before := r.m.Now()
			r.iterate(c)
			for task := range 5 {
				if got := c.Report(task); !got.Done || got.Start < before || got.Stop < got.Start || got.Stop > r.m.Now() {
					r.Errorf("task %d, opened after %v: %+v", task, before, got)
				}
			}
			if !slices.Equal(summed, slices.Repeat([]uint32{math.Float32bits(5)}, bytes/4)) {
				r.Error("wrong sum")
			}
			if !slices.Equal(written, slices.Concat([]uint32{0}, slices.Repeat([]uint32{0x4B4B4B4B}, bytes/4), []uint32{0})) {
				r.Error("wrong write")
			}
			if got, want := c.Report(2).Checksum, uint64(3*bytes/4*(0x40000000+0x40400000)); got != want {
				r.Errorf("checksum %d, want %d", got, want)
			}
			if err := c.Report(4).Err; !errors.Is(err, os.ErrClosed) {
				r.Errorf("the call returned %v", err)
			}
		}
	})
}

func TestASeriesOfTasksSharesItsWork(t *testing.T) {
	bothGates(t, func(r rig, start func(...Task) ThreadPool) {
		const bytes, cut = 1<<20 + 4, 300 << 10
		src, _ := r.buffer(bytes, 7)
		dst, copied := r.buffer(bytes+4, 0)
		c := start(
			Task{Src: []uint64{src}, Dst: []uint64{dst}, Bytes: cut, Repeats: 1},
			Task{Src: []uint64{src + cut}, Dst: []uint64{dst + cut}, Bytes: bytes - cut, Repeats: 1, Continues: true},
			Task{Src: []uint64{src}, Bytes: cut, Repeats: 3},
			Task{Src: []uint64{src + cut}, Bytes: bytes - cut, Repeats: 3, Continues: true},
		)
		for range 3 {
			clear(copied)
			r.iterate(c)
			if !slices.Equal(copied, append(slices.Repeat([]uint32{7}, bytes/4), 0)) {
				r.Error("wrong copy")
			}
			if got, want := c.Report(2).Checksum+c.Report(3).Checksum, uint64(3*bytes/4*7); got != want {
				r.Errorf("checksum %d, want %d", got, want)
			}
		}
	})
}

func TestEachTaskOfASeriesWarmsItsOwnPart(t *testing.T) {
	var given []Task
	for i := range uint64(3) {
		given = append(given, Task{Src: []uint64{4096 * i}, Bytes: 4096, Continues: i > 0, Warm: []Extent{{Address: 4096 * i, Bytes: 4096}}})
	}
	shared, _ := shareSeries(given)
	for i, task := range shared {
		if task.Bytes != 3*4096 || !slices.Equal(task.Warm, given[i].Warm) {
			t.Errorf("task %d works on %d bytes and warms %v, want all %d and %v", i, task.Bytes, task.Warm, 3*4096, given[i].Warm)
		}
	}
}

func TestWarmingChangesNoDataAndStartsNoWork(t *testing.T) {
	bothGates(t, func(r rig, start func(...Task) ThreadPool) {
		const bytes = 40_004
		src, _ := r.buffer(bytes, 7)
		dst, copied := r.buffer(bytes, 9)
		c := start(Task{
			Src: []uint64{src}, Dst: []uint64{dst}, Bytes: bytes,
			Warm: []Extent{{Address: src, Bytes: bytes}, {Address: dst + 4, Bytes: bytes - 4, Written: true}},
		})
		for before := uint32(9); before < 12; before++ {
			copy(copied, slices.Repeat([]uint32{before}, bytes/4))
			c.Arm()
			if !slices.Equal(copied, slices.Repeat([]uint32{before}, bytes/4)) {
				r.Error("arming changed the destination")
			}
			c.Open()
			if !c.Wait(time.Minute) || !slices.Equal(copied, slices.Repeat([]uint32{7}, bytes/4)) {
				r.Error("wrong copy")
			}
		}
	})
}

func TestNothingRunsBeforeOpen(t *testing.T) {
	bothGates(t, func(r rig, start func(...Task) ThreadPool) {
		var calls atomic.Int64
		c := start(Task{Node: r.node.ID, Call: func() error { calls.Add(1); return nil }})
		for iteration := range int64(3) {
			c.Arm()
			if c.Wait(5*time.Millisecond) || c.Report(0).Done || calls.Load() != iteration {
				r.Fatalf("iteration %d began before the gate opened", iteration)
			}
			c.Open()
			if !c.Wait(longWait) || calls.Load() != iteration+1 {
				r.Fatalf("%d calls after iteration %d", calls.Load(), iteration)
			}
		}
		c.Arm()
		c.Stop()
		time.Sleep(5 * time.Millisecond)
		if calls.Load() != 3 {
			r.Error("dismissal opened the gate")
		}
	})
}

func TestStopInterruptsMoversAndLeavesCalls(t *testing.T) {
	bothGates(t, func(r rig, start func(...Task) ThreadPool) {
		dst, words := r.buffer(1<<20, 0)
		release := make(chan struct{})
		defer close(release)
		c := start(
			Task{Node: r.node.ID, Dst: []uint64{dst}, Bytes: 1 << 20, Repeats: math.MaxInt},
			Task{Node: AnyNode, Call: func() error { <-release; return nil }},
			Task{Node: r.node.ID},
		)
		c.Arm()
		c.Open()
		for !c.Report(2).Done {
			time.Sleep(time.Millisecond)
		}
		runtime.GC() // hangs unless the mover can be preempted
		if c.Wait(0) || c.Wait(5*time.Millisecond) || c.Report(0).Done || c.Report(1).Done {
			r.Error("endless tasks ended")
		}
		c.Stop()
		clear(words)
		time.Sleep(5 * time.Millisecond)
		if slices.Max(words) != 0 || c.Report(0).Done {
			r.Error("the mover went on after its dismissal")
		}
	})
}

func TestIterationsDoNotAllocate(t *testing.T) {
	bothGates(t, func(r rig, start func(...Task) ThreadPool) {
		src, _ := r.buffer(4096, 1)
		dst, _ := r.buffer(4096, 0)
		c := start(
			Task{Node: r.node.ID, Src: []uint64{src}, Dst: []uint64{dst}, Bytes: 4096},
			Task{Node: AnyNode, Call: func() error { return nil }},
		)
		// The runtime allocates while it grows its threads and caches, so allow it time to settle.
		// testing.AllocsPerRun would round down, and set GOMAXPROCS to 1 under the spinning threads.
		var before, after runtime.MemStats
		for range 200 {
			runtime.ReadMemStats(&before)
			for range 50 {
				r.iterate(c)
				_, _ = c.Report(0), c.Report(1)
			}
			if runtime.ReadMemStats(&after); after.Mallocs == before.Mallocs {
				return
			}
		}
		r.Errorf("still %d allocations in 50 iterations", after.Mallocs-before.Mallocs)
	})
}

func TestNoWakeUpIsLost(t *testing.T) {
	bothGates(t, func(r rig, start func(...Task) ThreadPool) {
		const iterations = 300
		calls := 0
		c := start(Task{}, Task{}, Task{Call: func() error { calls++; return nil }})
		for range iterations {
			c.Arm()
			c.Open()
			began := r.m.Now()
			// A wait that was never woken also finds the tasks done, but only at its limit.
			if !c.Wait(longWait) || r.m.Now()-began >= longWait {
				r.Fatal("the end of an iteration went unnoticed")
			}
		}
		if calls != iterations {
			r.Errorf("%d calls in %d iterations", calls, iterations)
		}
	})
}

func TestEveryCPUGetsOneThread(t *testing.T) {
	r := newRig(t)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(len(r.node.CPUs) + spareProcs))
	tasks := slices.Repeat([]Task{{Node: r.node.ID}}, len(r.node.CPUs))
	c := r.start(tasks...)
	if crowded := c.Crowded(); crowded != "" && !strings.Contains(crowded, "quota") {
		t.Error(crowded)
	}
	r.iterate(c)
	var cpus []int
	for task := range tasks {
		cpus = append(cpus, c.Report(task).CPU)
	}
	if slices.Sort(cpus); !slices.Equal(cpus, r.node.CPUs) {
		t.Errorf("threads ran on CPUs %v of %v", cpus, r.node.CPUs)
	}

	crowd := r.start(append(tasks, tasks[0])...)
	if r.iterate(crowd); !strings.Contains(crowd.Crowded(), "more threads") {
		t.Errorf("with a thread too many, Crowded is %q", crowd.Crowded())
	}
}

func TestPoolOfNone(t *testing.T) {
	bothGates(t, func(r rig, start func(...Task) ThreadPool) { r.iterate(start()) })
}

func TestStartRefuses(t *testing.T) {
	r := newRig(t)
	good := Task{Node: r.node.ID}
	for want, tasks := range map[string][]Task{
		"node 1000 is not among":           {good, {Node: 1000}},
		"thread 1: 6 bytes":                {good, {Node: AnyNode, Bytes: 6}},
		"thread 0: 0x1002 is not":          {{Node: AnyNode, Dst: []uint64{0x1002}, Bytes: 4}},
		"65536 CPU threads are too many":   slices.Repeat([]Task{good}, limits.MaxSubExecutors),
		"0x0 is not the address of a word": {{Node: AnyNode, Src: []uint64{0}, Bytes: 4}},
	} {
		if _, err := r.m.StartThreads(tasks); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v, want one with %q", err, want)
		}
	}
}
