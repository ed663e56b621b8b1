package preset

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/render"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/workload"
	"github.com/go-transferbench/transferbench/transfer"
)

// computer is an engine whose figures spell out what it was asked for. A workload's best batch has a rate of
// 1000 plus its GPU's index, but relu's thousands are its block's threads and its tens a thread's bytes.
// The mean is half of that. A transfer alone has 100 GB/s. Under load, G keeps a quarter of that and D
// a half, and the load keeps 80% on G0 and 60% on G1. There is no T.
type computer struct {
	runner.Engine
	options []transfer.Options
	// wrong is a shape that G1 miscomputes, and load changes how each load went.
	wrong workload.Work
	load  func(*transfer.LoadResult)
	// loadedGBps is the rate of every transfer under load, if it is set.
	loadedGBps float64
}

func (*computer) CheckCompute([]workload.Task, transfer.Options) error { return nil }

func (e *computer) Compute(_ context.Context, tasks []workload.Task, options transfer.Options) (result transfer.Result, err error) {
	e.options = append(e.options, options)
	for _, task := range tasks {
		d, rate := task.Work.Describe(), 1000+task.Exe.Index
		if relu, ok := task.Work.(workload.Relu); ok {
			rate += 1000*(relu.BlockThreads-1) + 10*relu.ThreadBytes
		}
		best := d.Amount / float64(rate)
		each := transfer.TransferResult{
			Timing: transfer.Timing{Mean: 2 * best, Seconds: []float64{3 * best, best}}, Validated: true, Cached: d.Bytes < 50e6, Method: "its own way",
		}
		if task.Work == e.wrong && task.Exe.Index == 1 {
			mismatch := &transfer.Mismatch{Mem: transfer.Mem{Kind: transfer.Device, Index: 1}, Damage: transfer.Miscomputed, Origin: "element [3]"}
			each, err = transfer.TransferResult{Mismatch: mismatch}, transfer.ErrMismatch
		}
		result.Transfers = append(result.Transfers, each)
	}
	return result, err
}

func (*computer) Check(test transfer.Test, _ transfer.Options) error {
	if test.Transfers[0].Exe.Kind == transfer.Bulk {
		return &transfer.Refusal{Reason: "there are no bulk copies"}
	}
	return nil
}

func (e *computer) Run(ctx context.Context, test transfer.Test, options transfer.Options) (result transfer.Result, _ error) {
	t, rate := test.Transfers[0], 100.0
	t.Bytes = options.Bytes
	if options.Load != "" {
		rate = cmp.Or(e.loadedGBps, map[transfer.ExeKind]float64{transfer.Kernel: 25, transfer.CopyEngine: 50}[t.Exe.Kind])
		for gpu, keeps := range []float64{0.8, 0.6}[:t.Dst[0].Index+1] {
			task := workload.Task{Exe: transfer.Exe{Kind: transfer.Kernel, Index: gpu}, Work: workload.Load(options.Load)}
			alone, _ := e.Compute(ctx, []workload.Task{task}, options)
			d := task.Work.Describe()
			load := transfer.LoadResult{
				Name: d.Name, Exe: task.Exe, Unit: d.Unit + "/s", Rate: keeps * d.Amount / alone.Transfers[0].Mean,
				TimedStop: 1, Overlap: 1, Duty: 1, Validated: true,
			}
			if e.load != nil {
				e.load(&load)
			}
			result.Loads = append(result.Loads, load)
		}
	}
	timing := transfer.Timing{Bytes: t.Bytes, Mean: float64(t.Bytes) / 1e9 / rate}
	result.Transfers = []transfer.TransferResult{{Transfer: t, Timing: timing, Validated: true}}
	return result, nil
}

func TestWorkloadLayouts(t *testing.T) {
	for file, command := range map[string]string{
		"relu.txt":    "relu",
		"avgpool.txt": "NUM_GPU_DEVICES=1 avgpool",
		"bgemm.csv":   "BGEMM_BITS=100 bgemm",
		"gemm.txt":    "GPU_INDICES=1 GEMM_N=512 gemm",
		"overlap.txt": "overlap",
		"overlap.csv": "OVERLAP_SRC=G0 OVERLAP_DST=G1 --load=gemm overlap",
	} {
		format, err := render.FormatOfFile(file)
		if err != nil {
			t.Fatal(err)
		}
		engine := &computer{wrong: workload.Relu{Elements: 1 << 30, ThreadBytes: 8, BlockThreads: 128}}
		Golden(t, filepath.Join("testdata", file), playOn(t, engine, command, format))
	}
}

func TestHowWorkloadsAreTimed(t *testing.T) {
	for command, want := range map[string]string{
		"NUM_GPU_DEVICES=0 relu":                      "5 of 2 for 0s, after 1 and 50ms",
		"NUM_SUBITERATIONS=7 bgemm":                   "5 of 7 for 0s, after 1 and 50ms",
		"gemm":                                        "5 of 1 for 500ms, after 3 and 500ms",
		"RELU_ELEMENTS=1G relu":                       "5 of 8 for 0s, after 1 and 50ms",
		"RELU_ELEMENTS=9G relu":                       "5 of 1 for 0s, after 1 and 50ms",
		"RELU_ELEMENTS=1G,16M NUM_GPU_DEVICES=1 relu": "5 of 200 for 0s, after 1 and 50ms",
		"NUM_SUBITERATIONS=200 relu":                  "5 of 200 for 0s, after 1 and 50ms",
		"overlap":                                     "5 of 1 for 100ms, after 1 and 30ms",
		"NUM_ITERATIONS=4 gemm":                       "4 of 1 for 0s, after 3 and 500ms",
	} {
		engine := &computer{}
		playOn(t, engine, command, render.Text)
		o := engine.options[len(engine.options)-1]
		if got := fmt.Sprintf("%d of %d for %s, after %d and %s", cmp.Or(o.Iterations, o.MinIterations), o.SubIterations, o.Duration, o.Warmups, o.WarmupTime); got != want {
			t.Errorf("%s runs %s, want %s", command, got, want)
		}
	}
}

func TestOverlapWarnsOfATransferThatSeemsToGain(t *testing.T) {
	for rate, want := range map[float64]bool{101: false, 113: true} {
		output := playOn(t, &computer{loadedGBps: rate}, "--load=gemm overlap", render.CSV)
		if got := strings.Contains(output, "its rate, so that rate varies by itself"); got != want || want && !strings.Contains(output, "at least 13 points") {
			t.Errorf("at %g GB/s against 100 alone, the output is\n%s", rate, output)
		}
	}
}

func TestOverlapGivesNoShareThatWouldMislead(t *testing.T) {
	for name, c := range map[string]struct {
		size string
		load func(*transfer.LoadResult)
		want string
	}{
		"all is well":       {"1G", nil, "0.500,500.000,400.000,TFLOP/s,0.800,\n"},
		"the load ran dry":  {"1G", func(l *transfer.LoadResult) { l.Overlap = 0.98 }, ",500.000,400.000,TFLOP/s,,skipped: the workload is known to have run for only 98.0%"},
		"sparse transfers":  {"1G", func(l *transfer.LoadResult) { l.Duty = 0.9 }, `0.500,500.000,400.000,TFLOP/s,,skipped: transfers ran for only 90.0%`},
		"a short transfer":  {"64M", nil, `,500.000,400.000,TFLOP/s,0.800,"skipped: the transfer takes under 1 ms`},
		"a load not judged": {"1G", func(l *transfer.LoadResult) { l.Rate = 0 }, `0.500,500.000,,TFLOP/s,,skipped: transfers ran for only 0.0%`},
	} {
		output := playOn(t, &computer{load: c.load}, "--load=gemm overlap "+c.size, render.CSV)
		if !strings.Contains(output, "gemm,P0->D0->G0,100.000,50.000,"+c.want) {
			t.Errorf("%s: the output is\n%s", name, output)
		}
		if incomplete := strings.Contains(output, "[ERROR] no transfer and workload gave"); incomplete != strings.Contains(c.want, "skipped") {
			t.Errorf("%s: whether the run is incomplete is %t", name, incomplete)
		}
	}
}
