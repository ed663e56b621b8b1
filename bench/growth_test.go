package main

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/go-transferbench/transferbench/internal/cli"
)

// A growthCase is a command on simulated ranks of hgx-h100, of which docs/simulator.md has the measurements.
type growthCase struct {
	name string
	args []string
	// results counts what its document holds for so many ranks: machines or transfers, whichever are more.
	results func(ranks int) int
	// few is the number of ranks from which the test lets it grow, and most the benchmark's largest.
	few, most int
}

var growthCases = []growthCase{
	{"set-up", []string{"cmdline", "4K", "1 1 (R0G0->R0I0.0->R1G0)"}, func(ranks int) int { return ranks }, 256, 1024},
	{"nicrings", []string{"nicrings", "4K"}, func(ranks int) int { return 8 * ranks }, 16, 1024},
	{"nicp2p", []string{"nicp2p", "4K", "--transport", "tcp", "--num-iterations", "1", "--num-warmups", "0"}, func(ranks int) int { return ranks * ranks }, 16, 256},
}

// run runs the command in this process, and fails unless it passes.
func (c growthCase) run(tb testing.TB, ranks int) {
	nowhere, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		tb.Fatal(err)
	}
	stdout := os.Stdout
	os.Stdout = nowhere
	code := cli.Main(slices.Concat(c.args, []string{"--format", "json", "--simulate", "hgx-h100", "--ranks", fmt.Sprint(ranks)}))
	os.Stdout = stdout
	if err := nowhere.Close(); err != nil || code != 0 {
		tb.Fatalf("%s on %d ranks: exit code %d, %v", c.name, ranks, code, err)
	}
}

// BenchmarkRanks gives the CPU time of all ranks together, and the peak of the live heap with and without the simulated hardware.
func BenchmarkRanks(b *testing.B) {
	for _, c := range growthCases {
		for _, ranks := range []int{c.most / 16, c.most / 4, c.most} {
			b.Run(fmt.Sprintf("%s/%d", c.name, ranks), func(b *testing.B) {
				began := cpuTime(b)
				for b.Loop() {
					c.run(b, ranks)
				}
				b.ReportMetric((cpuTime(b)-began).Seconds()/float64(b.N), "cpu-s")
				whole, program := peakHeap(func() { c.run(b, ranks) })
				b.ReportMetric(whole/1e6, "heap-MB")
				b.ReportMetric(program/1e6, "program-MB")
				b.ReportMetric(float64(c.results(ranks)), "results")
			})
		}
	}
}

func cpuTime(b *testing.B) time.Duration {
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &now); err != nil {
		b.Fatal(err)
	}
	return time.Duration(now.Nano())
}

// sampleBytes is how much is allocated for each sample of the heap profile.
const sampleBytes = 16 << 10

// heapRecords lies outside the heap that it describes.
var heapRecords [1 << 14]runtime.MemProfileRecord

// peakHeap runs work while it collects garbage without pause, and reads the heap profile after each collection.
func peakHeap(work func()) (whole, program float64) {
	defer func(rate int) { runtime.MemProfileRate = rate }(runtime.MemProfileRate)
	runtime.MemProfileRate = sampleBytes
	var (
		watcher sync.WaitGroup
		done    atomic.Bool
	)
	watcher.Go(func() {
		for !done.Load() {
			runtime.GC()
			count, _ := runtime.MemProfile(heapRecords[:], false)
			all, simulated := liveBytes(heapRecords[:count])
			whole, program = max(whole, all), max(program, all-simulated)
		}
	})
	work()
	done.Store(true)
	watcher.Wait()
	return whole, program
}

func liveBytes(records []runtime.MemProfileRecord) (all, simulated float64) {
	for _, r := range records {
		if r.InUseObjects() == 0 {
			continue
		}
		// An object is sampled with a chance that grows with its size.
		bytes := float64(r.InUseBytes()) / -math.Expm1(-float64(r.InUseBytes()/r.InUseObjects())/sampleBytes)
		all += bytes
		if calledFrom(r.Stack(), "/internal/sim") {
			simulated += bytes
		}
	}
	return all, simulated
}

func calledFrom(stack []uintptr, name string) bool {
	return slices.ContainsFunc(stack, func(pc uintptr) bool { return strings.Contains(runtime.FuncForPC(pc-1).Name(), name) })
}

// All that a run allocates bounds its memory, and unlike its time does not depend on the machine's load.
func TestMemoryGrowsNoFasterThanTheResults(t *testing.T) {
	for _, c := range growthCases {
		perResult := func(ranks int) float64 {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			c.run(t, ranks)
			runtime.ReadMemStats(&after)
			return float64(after.TotalAlloc-before.TotalAlloc) / float64(c.results(ranks))
		}
		if small, large := perResult(c.few), perResult(4*c.few); large > 1.15*small {
			t.Errorf("%s allocates %.0f bytes a result on %d ranks, and %.0f on %d", c.name, small, c.few, large, 4*c.few)
		}
	}
}
