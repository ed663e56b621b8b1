package preset

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/render"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/transfer"
)

// listening is an engine that takes any test, and notes it.
type listening struct {
	runner.Engine
	lines []string
}

func (*listening) Check(transfer.Test, transfer.Options) error { return nil }

func (e *listening) Run(_ context.Context, test transfer.Test, _ transfer.Options) (transfer.Result, error) {
	e.lines = append(e.lines, test.String())
	var result transfer.Result
	for _, t := range test.Transfers {
		result.Transfers = append(result.Transfers, transfer.TransferResult{Transfer: t})
	}
	return result, nil
}

func sweptLines(t *testing.T, command string) string {
	engine := &listening{}
	playOn(t, engine, "SWEEP_FILE=/dev/null "+command, render.CSV)
	return strings.Join(engine.lines, "\n") + "\n"
}

func TestSweptTransfers(t *testing.T) {
	var all strings.Builder
	for _, command := range []string{
		"one2all", "SWEEP_SRC=GN SWEEP_EXE=DG SWEEP_DST=NM NUM_GPU_SE=6 one2all", "SWEEP_DIR=1 EXE_INDEX=1 one2all",
		"rwrite", "USE_REMOTE_READ=1 USE_FINE_GRAIN=1 rwrite 1M 9 1", "pcopy", "USE_GPU_DMA=1 GPU_MAX_HW_QUEUES=0 pcopy",
		"NUM_GPU_DEVICES=1 NUM_CPU_DEVICES=1 SWEEP_MAX=1 sweep 1K",
		"NUM_GPU_DEVICES=1 NUM_CPU_DEVICES=1 SWEEP_MAX=1 SWEEP_SRC=NM SWEEP_EXE=DC SWEEP_DST=HN sweep 1K 7 2",
		"NUM_CPU_DEVICES=0 SWEEP_EXE=G SWEEP_SRC_IS_EXE=1 SWEEP_MIN=2 SWEEP_MAX=0 SWEEP_XGMI_MIN=x sweep 1K",
		"SWEEP_TEST_LIMIT=2 SWEEP_MIN=2 sweep 1K",
		// These must never change: a seed in a bug report has to keep its meaning.
		"SWEEP_SEED=7 SWEEP_TEST_LIMIT=3 SWEEP_MAX=3 rsweep 1K",
		"SWEEP_SEED=8 SWEEP_TEST_LIMIT=3 SWEEP_MAX=3 SWEEP_RAND_BYTES=1 rsweep 16",
	} {
		fmt.Fprintf(&all, "# %s\n%s", command, sweptLines(t, command))
	}
	Golden(t, "testdata/swept.cfg", all.String())
}
