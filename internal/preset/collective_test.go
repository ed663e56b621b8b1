package preset

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/render"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/transfer"
)

// meshed is an engine whose figures spell out their transfer. The hundreds are 1 more than the source's
// index and the tens 1 more than the destination's, or 0 for none. Thread blocks are hundredths, and the unroll
// is units. An executor has its first transfer's rate plus 1000, and the aggregate is 9999.
type meshed struct {
	runner.Engine
	// unreachable is a route that it refuses, and queued marks every transfer so.
	unreachable string
	queued      bool
	ran         []string
}

func (e *meshed) Check(test transfer.Test, _ transfer.Options) error {
	if slices.ContainsFunc(test.Transfers, func(t transfer.Transfer) bool { return t.String() == e.unreachable }) {
		return &transfer.Refusal{Reason: "there is no peer access"}
	}
	return nil
}

func (e *meshed) Run(_ context.Context, test transfer.Test, options transfer.Options) (transfer.Result, error) {
	e.ran = append(e.ran, fmt.Sprintf("%d bytes: %s", options.Bytes, test))
	timing := func(rate float64) transfer.Timing {
		return transfer.Timing{Bytes: options.Bytes, Mean: float64(options.Bytes) / 1e9 / rate}
	}
	digit := func(end []transfer.Mem) int {
		if len(end) == 0 {
			return 0
		}
		return end[0].Index + 1
	}
	result := transfer.Result{Aggregate: timing(9999)}
	for i, t := range test.Transfers {
		t.Bytes = options.Bytes
		rate := float64(100*digit(t.Src)+10*digit(t.Dst)+options.Kernel.Unroll) + float64(t.SubExecutors)/100
		result.Transfers = append(result.Transfers, transfer.TransferResult{Transfer: t, Timing: timing(rate), Validated: true, Queued: e.queued})
		at := slices.IndexFunc(result.Executors, func(e transfer.ExecutorResult) bool { return e.Exe == t.Exe })
		if at < 0 {
			at = len(result.Executors)
			result.Executors = append(result.Executors, transfer.ExecutorResult{Exe: t.Exe, Timing: timing(rate + 1000)})
		}
		result.Executors[at].Transfers = append(result.Executors[at].Transfers, i)
	}
	return result, nil
}

// withFourGPUs doubles the test machine's GPUs, since two cannot tell "next" from "previous" or "every other".
func withFourGPUs(t *testing.T) {
	two := testMachine.GPUs
	testMachine.GPUs = slices.Concat(two, two)
	t.Cleanup(func() { testMachine.GPUs = two })
}

func TestCollectiveLayouts(t *testing.T) {
	withFourGPUs(t)
	const (
		three    = "NUM_GPU_DEVICES=3 "
		a2asweep = three + "BLOCKSIZES=256,512 NUM_CUS=4,8 UNROLLS=2,1 SHOW_MIN_ONLY=0 a2asweep"
		scaling  = "NUM_GPU_DEVICES=2 SWEEP_MIN=9 scaling 1M 10 1"
		schmoo   = "schmoo 1M 2 1 2"
	)
	for file, command := range map[string]string{
		"a2a.txt":            three + "a2a",
		"a2a_local.txt":      "NUM_GPU_DEVICES=2 A2A_LOCAL=1 USE_DMA_EXEC=1 SHOW_DETAILS=1 SHOW_BORDERS=0 MEM_TYPE=2 a2a 1M 4",
		"a2asweep.txt":       a2asweep,
		"a2asweep.csv":       a2asweep,
		"a2asweep_spray.txt": three + "NUM_SUB_EXECS=4 UNROLLS=1 SHOW_MIN_ONLY=0 USE_SPRAY=1 VERBOSE=1 a2asweep",
		"rings.txt":          "RING_SIZE=2 STRIDE=2 rings",
		"scaling.txt":        scaling,
		"scaling.csv":        scaling,
		"schmoo.txt":         schmoo,
		"smoketest.txt":      three + "smoketest",
		"smoketest_rows.txt": "NUM_GPU_DEVICES=2 RUN_PARALLEL=0 TEST_LIST=fast GFX_SE_LIST=4 SIZE_LIST=512,1K,512M,1G smoketest",
		"smoketest.csv":      three + "TEST_LIST=1,15 smoketest 1K",
	} {
		format, err := render.FormatOfFile(file)
		if err != nil {
			t.Fatal(err)
		}
		Golden(t, filepath.Join("testdata", file), playOn(t, &meshed{unreachable: "G0->G0->G2"}, command, format))
	}
}

func TestCollectiveTransfers(t *testing.T) {
	withFourGPUs(t)
	const (
		two, three = "NUM_GPU_DEVICES=2 ", "NUM_GPU_DEVICES=3 "
		oneShape   = three + "NUM_SUB_EXECS=5 UNROLLS=1 "
	)
	var all strings.Builder
	for _, command := range []string{
		three + "a2a",
		two + "A2A_LOCAL=1 USE_REMOTE_READ=1 USE_FINE_GRAIN=1 a2a 1M 3",
		two + "USE_GPU_DMA=1 MEM_TYPE=2 a2a 1M",
		two + "USE_GPU_DMA=1 A2A_MODE=1 USE_REMOTE_READ=1 a2a 1M",
		two + "A2A_MODE=2 a2a 1M",
		two + "A2A_MODE=2:3 a2a 1M",
		two + "NUM_SUB_EXECS=4,8 UNROLLS=1,2 a2asweep 1M",
		oneShape + "USE_SPRAY=1 a2asweep 1M",
		oneShape + "USE_SPRAY=1 A2A_MODE=1 USE_REMOTE_READ=1 a2asweep 1M",
		"rings",
		"RING_SIZE=2 STRIDE=2 USE_DMA_EXEC=1 NUM_SUB_EXEC=1 rings 1M",
		"STRIDE=3 USE_REMOTE_READ=1 MEM_TYPE=1 rings 1M",
		two + "CPU_MEM_TYPE=1 scaling 1M 2 1",
		"SWEEP_MIN=32 schmoo",
		"SWEEP_MIN_POW2=10 SWEEP_MAX_POW2=11 GPU_MEM_TYPE=1 schmoo 0 3 2 1",
		three + "GFX_SE_LIST=7 smoketest 1M",
		two + "TEST_LIST=2-3,7 RUN_PARALLEL=0 USE_BDMA=1 CPU_MEM_TYPE=4 SIZE_LIST=1K,2K smoketest",
	} {
		engine := &meshed{}
		playOn(t, engine, command, render.Text)
		fmt.Fprintf(&all, "# %s\n%s\n\n", command, strings.Join(engine.ran, "\n"))
	}
	Golden(t, "testdata/collective_transfers.txt", all.String())
}

func TestQueuedRatesAreNotAdded(t *testing.T) {
	withFourGPUs(t)
	// The slowest transfer is G0 to G1, at 120.08 GB/s.
	for command, want := range map[string]string{
		"NUM_GPU_DEVICES=3 a2a": "Aggregate bandwidth (GPU Timed): 720.480 GB/s",
		"rings":                 "│ SUM 480.32 │",
	} {
		output := playOn(t, &meshed{queued: true}, command, render.Text)
		if !strings.Contains(strings.Join(strings.Fields(output), " "), want) || !strings.Contains(output, "the slowest rate times their number") {
			t.Errorf("%s lacks %q or its footnote:\n%s", command, want, output)
		}
	}
}
