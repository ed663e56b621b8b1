package engine

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"unsafe"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/engine/backend"
	"github.com/go-transferbench/transferbench/internal/machine/host"
	"github.com/go-transferbench/transferbench/internal/workload"
	"github.com/go-transferbench/transferbench/transfer"
)

func TestWrongDataInOneIterationIsCaught(t *testing.T) {
	for line, fault := range map[string]string{
		"1 4 R0G0 R0G0 R0G1": "flaky:G0-G1=7", "1 4 R0G0 R0T0 R0G1": "flaky:G0-G1=2", "1 1 R0G0 R0D0 R0C0": "flaky:G0-C0=12",
		"1 2 R0C0 R0C0 R0C1": "flaky:C0-C1=7", "1 4 R0G1 R0G0 N": "flaky:G1-G0=7",
		"1 1 R0G0 R0I0.0 R1G0": "flaky:R0I0-R1I0=7", "1 2 R0C0 R0E0 R1C0": "flaky:R0-R1=7",
	} {
		e := openWith(t, Config{Simulate: "hgx-h100", Ranks: 2, Faults: []string{fault}})
		result, err := e.Run(t.Context(), parse(t, e, line), transfer.Options{Bytes: 1 << 20})
		got := assertCaught(t, result, err)
		if got.Damage == transfer.Misread {
			continue
		}
		if got.Damage != transfer.BitFlipped || got.Words != 1 || got.Want^got.Got != 1<<4 {
			t.Errorf("%s: got %+v", line, got)
		}
		// The fault spares the last of the 13 iterations, which is all that a check at the end sees.
		mustRun(t, e, line, transfer.Options{Bytes: 1 << 20, Validation: transfer.ValidateAtEnd})
	}
}

func TestAWrongResultInOneIterationIsCaught(t *testing.T) {
	e := openWith(t, Config{Simulate: "h100-pair", Faults: []string{"flaky:G0-G0=7"}})
	for _, name := range workload.Names() {
		result, err := e.Compute(t.Context(), onGPUs(workload.Load(name), 0), transfer.Options{})
		if got := result.Transfers[0].Mismatch; !errors.Is(err, transfer.ErrMismatch) || got.Damage != transfer.Miscomputed {
			t.Errorf("%s gave %v and %+v", name, err, got)
		}
	}
}

// flushLog is a host that notes which words were flushed.
type flushLog struct {
	host.Machine
	mu      *sync.Mutex
	flushed map[uintptr]int
}

func (h flushLog) Flush(words []uint32) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.flushed[uintptr(unsafe.Pointer(&words[0]))] = len(words)
	h.Machine.Flush(words)
}

// covers reports whether all of a buffer has been flushed.
func (h flushLog) covers(b *backend.Buffer) bool {
	for _, span := range h.Spans(b.Data(), b.Bytes) {
		for words := span.Words; len(words) > 0; {
			count := h.flushed[uintptr(unsafe.Pointer(&words[0]))]
			if count == 0 {
				return false
			}
			words = words[count:]
		}
	}
	return true
}

// A line that a CPU holds slows the GPU that reads or writes it.
func TestHostBuffersAreFlushedBeforeEveryIteration(t *testing.T) {
	onEachRig(t, func(t *testing.T, r rig) {
		var (
			e          *Engine
			iterations int
		)
		log := flushLog{mu: new(sync.Mutex), flushed: map[uintptr]int{}}
		e = r.open(t, meddler{context: func(c cu.Context) cu.Context {
			return &watcher{Context: c, launch: func(cu.Stream, cu.Grid) bool {
				iterations++
				up, down := e.local.plan.transfers[0], e.local.plan.transfers[1]
				if iterations == 1 && !log.covers(up.Buffers[0]) || !log.covers(down.Buffers[1]) {
					t.Errorf("iteration %d begins with a buffer that was not flushed", iterations)
				}
				clear(log.flushed)
				return true
			}}
		}})
		log.Machine, e.host = e.host, &log
		mustRun(t, e, "2 4 (C0 G0 G0) (G0 G0 C0)", transfer.Options{Bytes: 3<<20 + 4, ByteOffset: 4})
		if iterations != 13 {
			t.Errorf("%d iterations were seen", iterations)
		}
	})
}

func TestCPUThreadsWarmWhatTheirCachesWouldHold(t *testing.T) {
	var warmed []host.Extent
	e := rigs[0].open(t, meddler{tasks: func(tasks []host.Task) { warmed = slices.Concat(tasks[0].Warm, tasks[1].Warm) }})
	const half = 64 << 10
	buffers := mustRun(t, e, "1 2 C0 C0 C1", quick(2*half)).Transfers[0].Buffers
	src, dst := buffers[0].Address, buffers[1].Address
	want := []host.Extent{
		{Address: src, Bytes: half}, {Address: dst, Bytes: half, Written: true},
		{Address: src + half, Bytes: half}, {Address: dst + half, Bytes: half, Written: true},
	}
	if !slices.Equal(warmed, want) {
		t.Errorf("got %+v, want %+v", warmed, want)
	}
	mustRun(t, e, "1 2 C0 C0 C1", quick(1<<30))
	if len(warmed) > 0 {
		t.Errorf("buffers beyond the caches are warmed: %+v", warmed)
	}
}

// A real machine shares the checks of a large buffer among threads.
func TestEveryChunkOfAHostBufferIsChecked(t *testing.T) {
	const bytes = 5*4*chunkWords + 12
	e := openWith(t, Config{})
	for _, offset := range []int64{0, 4*chunkWords - 4, 3 * 4 * chunkWords, bytes - 4} {
		options := quick(bytes)
		options.Pause = func(at transfer.Stage, buffers [][]transfer.Buffer) error {
			if at == transfer.BeforeValidation {
				flip(t, e, buffers[0][1], offset, 9)
			}
			return nil
		}
		result, err := e.Run(t.Context(), parse(t, e, "1 1 C0 C0 C0"), options)
		if got := assertCaught(t, result, err); got.Offset != offset || got.Words != 1 {
			t.Errorf("a bit at %d gave %+v", offset, got)
		}
	}
}

func TestShortCopies(t *testing.T) {
	onEachRig(t, func(t *testing.T, r rig) {
		e := r.open(t, meddler{})
		for line, method := range map[string]string{
			"-1 (G0 G0 G0 132 16)":                     "132 blocks of 32 threads, 1 x 16 bytes",
			"-1 (G0 G0 G0 132 4M)":                     "132 blocks of 1024 threads, 2 x 16 bytes",
			"-1 (G0 G0 G0 132 16777232)":               "132 blocks of 1024 threads, 4 x 16 bytes",
			"-1 (C0 G0 G0 3 1000016)":                  "3 blocks of 1024 threads, 8 x 16 bytes",
			"-2 (G0 G0 G1 5 100000) (G0 G0 C0 2 4112)": "5 blocks of 1024 threads, 2 x 16 bytes",
			"-2 (G0 G0 G0 7 64K) (G1 G0 G0 1 48)":      "7 blocks of 608 threads, 1 x 16 bytes",
			"-2 (G0 G0 G0 7 64K) (G0G0 G0 G0 1 48)":    "7 blocks of 608 threads, 8 x 16 bytes",
			"-1 (G0 G0 G0 132 4194308)":                "132 blocks of 1024 threads, 8 x 16 bytes",
		} {
			result := mustRun(t, e, line, quick(0))
			first, executor := result.Transfers[0], result.Executors[0]
			if first.Method != method {
				t.Errorf("%s ran as %s, want %s", line, first.Method, method)
			}
			// Only a transfer that shares its launch is timed by the kernel's clock, which leaves out the launch.
			if alone := len(result.Transfers) == 1; alone != (first.Mean == executor.Mean) || first.Mean > executor.Mean {
				t.Errorf("%s took %v s, and its executor %v", line, first.Mean, executor.Mean)
			}
		}
	})
}
