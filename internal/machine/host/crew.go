package host

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/go-transferbench/transferbench/internal/cpucache"
	"github.com/go-transferbench/transferbench/internal/cpuops"
	"github.com/go-transferbench/transferbench/numa"
)

// spinsPerYield keeps a spinning thread at the gate for some microseconds
// between offers of its CPU, which the driving goroutine may need to open it.
const spinsPerYield = 1 << 13

// warmPasses is how often memory must be touched before a Xeon keeps it in its last-level cache.
const warmPasses = 3

// crew is the real machine's Crew.
//
// Between iterations every worker sleeps on its bell. A crew that may spin is
// woken by Arm and watches the gate, so that Open is one store. Any other is woken by Open,
// and also by Arm if it has memory to warm.
type crew struct {
	now     func() time.Duration
	crowded string
	spin    bool
	// early means that Arm wakes the workers.
	early   bool
	workers []*worker

	// armed numbers the latest iteration, and opened the latest that may run.
	armed, opened atomic.Uint64
	dismissed     atomic.Bool
	// arriving counts workers on their way to the gate, and running those yet to finish.
	arriving, running countdown
	// movers counts the workers that may still touch buffers.
	movers sync.WaitGroup
}

// worker is one thread and its task, which is a job, a computation or a call.
type worker struct {
	job     *cpuops.Job
	queue   *cpuops.Queue
	repeats int
	compute func()
	call    func() error
	warm    []Extent

	wake bell
	// reported numbers the iteration that report is of.
	reported atomic.Uint64
	report   Report
}

// newCrew starts a thread for each task, pinned to that task's CPUs.
func newCrew(tasks []Task, cpus [][]int, now func() time.Duration, spin bool) (*crew, error) {
	c := &crew{now: now, spin: spin}
	c.early = spin || slices.ContainsFunc(tasks, func(task Task) bool { return len(task.Warm) > 0 })
	c.arriving.zero, c.running.zero = c.newBell(), c.newBell()
	tasks, queues := shareSeries(tasks)
	for i, task := range tasks {
		w, err := newWorker(task, queues[i], c.newBell())
		if err == nil {
			err = c.start(w, cpus[i])
		}
		if err != nil {
			c.Dismiss()
			return nil, fmt.Errorf("CPU thread %d: %w", i, err)
		}
	}
	return c, nil
}

func (c *crew) newBell() bell {
	if c.spin {
		return new(kernelBell)
	}
	return newSchedulerBell()
}

// start gives a worker its thread, and returns when that is in place.
func (c *crew) start(w *worker, cpus []int) error {
	leave := func() {}
	if w.call == nil {
		c.movers.Add(1)
		leave = c.movers.Done
	}
	err := numa.Go(cpus, func() {
		defer leave()
		c.serve(w)
	})
	if err != nil {
		leave()
		return err
	}
	c.workers = append(c.workers, w)
	return nil
}

func (c *crew) Crowded() string { return c.crowded }

func (c *crew) Arm() {
	c.running.reset(len(c.workers))
	c.arriving.reset(len(c.workers))
	c.armed.Add(1)
	if c.early {
		c.wakeAll()
		c.arriving.wait(math.MaxInt64)
	}
}

func (c *crew) Open() {
	c.opened.Store(c.armed.Load())
	if !c.spin {
		c.wakeAll()
	}
}

func (c *crew) wakeAll() {
	for _, w := range c.workers {
		w.wake.ring()
	}
}

func (c *crew) Wait(limit time.Duration) bool { return c.running.wait(limit) }

func (c *crew) Report(task int) Report {
	if w := c.workers[task]; w.reported.Load() == c.armed.Load() {
		return w.report
	}
	return Report{}
}

func (c *crew) Dismiss() {
	c.dismissed.Store(true)
	c.wakeAll()
	c.movers.Wait()
}

// serve is the life of a worker's thread.
func (c *crew) serve(w *worker) {
	for iteration := uint64(1); ; iteration++ {
		if c.early {
			if !c.sleepUntil(w, &c.armed, iteration) {
				return
			}
			for range warmPasses {
				warm(w.warm)
			}
			c.arriving.done()
		}
		if c.spin {
			c.awaitGate(iteration)
		} else {
			c.sleepUntil(w, &c.opened, iteration)
		}
		if c.dismissed.Load() || !c.perform(w) {
			return
		}
		w.reported.Store(iteration)
		c.running.done()
	}
}

// sleepUntil waits for a counter to reach the iteration. It returns false if the crew is dismissed.
func (c *crew) sleepUntil(w *worker, counter *atomic.Uint64, iteration uint64) bool {
	for counter.Load() < iteration && !c.dismissed.Load() {
		w.wake.await(patient)
	}
	return !c.dismissed.Load()
}

// warm walks through the extents side by side, as a copy does, and so leaves the same lines in each cache.
func warm(extents []Extent) {
	const stepBytes = 4096
	for at, more := int64(0), true; more; at += stepBytes {
		more = false
		for _, extent := range extents {
			if at >= extent.Bytes {
				continue
			}
			more = true
			words := memoryAt[uint32](extent.Address+uint64(at), min(stepBytes, extent.Bytes-at)/wordBytes)
			if extent.Written {
				cpucache.Own(words)
			} else {
				cpucache.Load(words)
			}
		}
	}
}

func (c *crew) awaitGate(iteration uint64) {
	for spins := 1; c.opened.Load() != iteration && !c.dismissed.Load(); spins++ {
		if spins%spinsPerYield == 0 {
			// runtime.Gosched would put a locked thread to sleep.
			unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0)
		}
	}
}

// perform carries out a worker's task once and fills in its report, unless it is interrupted.
func (c *crew) perform(w *worker) (finished bool) {
	report := Report{Done: true, Start: c.now()}
	switch {
	case w.call != nil:
		report.Err = w.call()
	case w.compute != nil:
		for range w.repeats {
			if w.compute(); c.dismissed.Load() {
				return false
			}
		}
	case w.queue != nil:
		report.Checksum, finished = w.queue.Run(w.job, &c.dismissed)
		if !finished {
			return false
		}
	default:
		for range w.repeats {
			checksum, finished := w.job.Run(&c.dismissed)
			if !finished {
				return false
			}
			report.Checksum += checksum
		}
	}
	report.Stop = c.now()
	report.CPU = currentCPU()
	w.report = report
	return true
}

// currentCPU asks the kernel where the calling thread runs, and returns -1 if it will not say.
func currentCPU() int {
	var cpu uint32
	if _, _, errno := unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&cpu)), 0, 0); errno != 0 {
		return -1
	}
	return int(cpu)
}
