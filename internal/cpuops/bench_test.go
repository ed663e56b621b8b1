package cpuops

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/go-transferbench/transferbench/numa"
)

// candidates are the tunings worth comparing.
var candidates = []tuning{
	straight,
	byStrings,
	{pages: 1, prefetch: prefetchL1, ahead: 3072},
	{pages: 1, prefetch: prefetchL1, ahead: 1024},
	{pages: 1, prefetch: prefetchL2, ahead: 2 * pageBytes},
	{pages: 2, prefetch: prefetchL1, ahead: blockBytes},
	{pages: 4},
	{pages: 4, prefetch: prefetchL1, ahead: blockBytes},
	{pages: 4, prefetch: prefetchL2, ahead: 4 * pageBytes},
	{pages: 8},
	{pages: 8, prefetch: prefetchL2, ahead: 8 * pageBytes},
}

func (t tuning) String() string {
	if t.stringOps {
		return "strings"
	}
	if t.prefetch == prefetchNone {
		return fmt.Sprintf("%dpages", t.pages)
	}
	return fmt.Sprintf("%dpages-L%d+%d", t.pages, t.prefetch, t.ahead)
}

// BenchmarkKernels compares instruction sets and tunings on buffers of 512 MiB,
// with streaming stores and pinned threads. Rows marked "default" are what New
// chooses. With this count of iterations it takes about 15 seconds on a server:
//
//	go test -run '^$' -bench Kernels -benchtime 3x ./internal/cpuops
func BenchmarkKernels(b *testing.B) {
	machine, err := numa.Open()
	if err != nil {
		b.Fatal(err)
	}
	var node int
	for _, n := range slices.Backward(machine.Nodes()) {
		if len(n.CPUs) > 0 && n.MemoryBytes > 0 {
			node = n.ID
		}
	}
	cpus, err := machine.Spread(node)
	if err != nil {
		b.Fatal(err)
	}
	buffers := [][]uint32{largeBuffer(b, machine, node), largeBuffer(b, machine, node), largeBuffer(b, machine, node)}
	for _, op := range []operation{
		{"copy", buffers[:1], buffers[2:]},
		{"read", buffers[:1], nil},
		{"write", nil, buffers[2:]},
		{"sum", buffers[:2], buffers[2:]},
	} {
		for _, threads := range slices.Compact([]int{1, min(4, len(cpus)), min(16, len(cpus))}) {
			op.compare(b, cpus[:threads])
		}
	}
}

func largeBuffer(b *testing.B, machine *numa.Machine, node int) []uint32 {
	const bytes = 512 << 20
	block, err := machine.Alloc(node, bytes)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = block.Free() })
	words := unsafe.Slice((*uint32)(unsafe.Pointer(&block.Bytes()[0])), bytes/wordBytes)
	// Some processors move lines of zeros faster than data.
	New(nil, [][]uint32{words}, true).Run(new(atomic.Bool))
	return words
}

type operation struct {
	name     string
	src, dst [][]uint32
}

// compare tries every candidate with the best instruction set, and a few with the others.
func (op operation) compare(b *testing.B, cpus []int) {
	chosen, chosenSet := tune(op.src, op.dst, true), chooseSet(len(op.dst) > 0)
	for rank, set := range instructionSets() {
		for _, t := range candidates {
			name := fmt.Sprintf("%s/threads=%d/%s/%s", op.name, len(cpus), set.name, t)
			switch {
			case set.name == chosenSet.name && t == chosen:
				name += "/default"
			case len(op.src) == 0 && t.prefetch != prefetchNone,
				rank > 0 && t != straight && (t != chosen || set.move == nil):
				continue
			}
			b.Run(name, func(b *testing.B) { op.measure(b, cpus, set, t) })
		}
	}
}

// measure reports the median rate, from the first thread's start to the last one's end.
func (op operation) measure(b *testing.B, cpus []int, set instructionSet, t tuning) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(len(cpus) + 2))
	words := len(slices.Concat(op.src, op.dst)[0]) / len(cpus) / pageWords * pageWords
	slice := func(buffers [][]uint32, thread int) (parts [][]uint32) {
		for _, buffer := range buffers {
			parts = append(parts, buffer[thread*words:][:words])
		}
		return parts
	}
	var rates []float64
	for b.Loop() {
		var (
			arrived atomic.Int32
			done    sync.WaitGroup
			times   = make([]time.Time, 2*len(cpus))
		)
		for i := range cpus {
			job, stop := newJob(slice(op.src, i), slice(op.dst, i), true, set, t), new(atomic.Bool)
			done.Add(1)
			err := numa.Go(cpus[i:i+1], func() {
				defer done.Done()
				for arrived.Add(1); int(arrived.Load()) < len(cpus); {
				}
				times[2*i] = time.Now()
				job.Run(stop)
				times[2*i+1] = time.Now()
			})
			if err != nil {
				b.Fatal(err)
			}
		}
		done.Wait()
		slices.SortFunc(times, time.Time.Compare)
		rates = append(rates, float64(words*wordBytes*len(cpus))/float64(times[len(times)-1].Sub(times[0])))
	}
	slices.Sort(rates)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(rates[len(rates)/2], "GB/s")
}
