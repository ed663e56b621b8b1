package runner

import (
	"context"
	"fmt"
	"testing"

	"github.com/go-transferbench/transferbench/internal/machine/telemetry"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/workload"
	"github.com/go-transferbench/transferbench/transfer"
)

func (e scripted) CheckCompute([]workload.Task, transfer.Options) error { return e.checked }

func (e scripted) PlanCompute(tasks []workload.Task, _ transfer.Options) (transfer.Plan, error) {
	return transfer.Plan{Transfers: make([]transfer.Transfer, len(tasks)), Memory: []transfer.Need{{Place: "G0", Bytes: 8, Free: 9}}}, nil
}

func (e scripted) Compute(ctx context.Context, _ []workload.Task, _ transfer.Options) (transfer.Result, error) {
	return (<-e.steps)(ctx, e.stop)
}

// twoUnits is a workload of which only the description is asked for.
type twoUnits struct {
	workload.Work
	unit string
}

func (w twoUnits) Describe() workload.Description {
	return workload.Description{Name: "work", Parameters: []workload.Parameter{{Name: "n", Value: 7}}, Bytes: 2e9, Amount: 2, Unit: w.unit}
}

func onTwoGPUs(unit string) (tasks []workload.Task) {
	for gpu := range 2 {
		tasks = append(tasks, workload.Task{Exe: transfer.Exe{Kind: transfer.Kernel, Index: gpu}, Work: twoUnits{unit: unit}})
	}
	return tasks
}

var computedWell = transfer.TransferResult{Timing: transfer.Timing{Mean: 0.02, Seconds: []float64{0.03, 0.01}}, Validated: true}

func computes(err error, each ...transfer.TransferResult) step {
	return func(context.Context, func()) (transfer.Result, error) { return transfer.Result{Transfers: each}, err }
}

func TestWorkloadOutcomes(t *testing.T) {
	wrong := transfer.TransferResult{Mismatch: &transfer.Mismatch{Mem: transfer.Mem{Kind: transfer.Device, Index: 1}, Damage: transfer.Miscomputed}}
	for name, c := range map[string]struct {
		step    step
		checked error
		best    bool
		want    string
	}{
		"the mean":       {computes(nil, computedWell, computedWell), nil, false, "pass ok: ok 100, ok 100,"},
		"the best":       {computes(nil, computedWell, computedWell), nil, true, "pass ok: ok 200, ok 200,"},
		"a wrong result": {computes(transfer.ErrMismatch, computedWell, wrong), nil, true, "corrupt failed: ok 200, failed N/A, G1 corrupt"},
		"stuck": {
			computes(transfer.ErrStuck, transfer.TransferResult{Stuck: true}, transfer.TransferResult{}), nil, true,
			"stuck failed: failed N/A, skipped N/A, G0 stuck",
		},
		"no memory": {computes(transfer.ErrNoMemory), nil, false, "incomplete skipped: skipped N/A, skipped N/A,"},
		"refused":   {nil, &transfer.Refusal{Reason: "no"}, false, "pass skipped: skipped N/A, skipped N/A,"},
	} {
		r, doc := newRunner(t, nil, c.checked, c.step)
		test := r.Compute(onTwoGPUs("GB"), Case{Best: c.best})
		got := fmt.Sprintf("%s %s:", doc.Verdict, test.Status)
		for _, w := range test.Workloads {
			got += fmt.Sprintf(" %s %s,", w.Status, w.Rate.Text("%.0f"))
		}
		for _, f := range doc.Findings {
			got += " " + f.Part.String() + " " + string(f.Kind)
		}
		if got != c.want || test.Line != "work G0 G1 n=7" {
			t.Errorf("%s: %q gave %q, want %q", name, test.Line, got, c.want)
		}
	}
}

func TestWorkloadPeaks(t *testing.T) {
	for unit, want := range map[string]string{"GB": "400 0.25, N/A N/A, ", "TFLOP": "312 0.32, N/A N/A, ", "TOP": "N/A N/A, N/A N/A, "} {
		r, _ := newRunner(t, nil, nil, computes(nil, computedWell, computedWell))
		r.Machine.GPUs = []transfer.GPU{{Name: "NVIDIA A100-SXM4-80GB", SMs: 108}, {Name: "Another"}}
		r.config.Attributes = []telemetry.GPU{{MemoryMHz: 1000, MemoryBits: 1600}, {MemoryMHz: 1000, MemoryBits: 1600, MIG: true}}
		var got string
		for _, w := range r.Compute(onTwoGPUs(unit), Case{}).Workloads {
			got += fmt.Sprintf("%s %s, ", w.Peak.Text("%.0f"), w.PeakShare.Text("%.2f"))
		}
		if got != want {
			t.Errorf("in %s the peaks and describeSlices are %q, want %q", unit, got, want)
		}
	}
}

func TestADryRunPlansWorkloads(t *testing.T) {
	r, doc := newRunner(t, nil, nil)
	r.config.DryRun = true
	if test := r.Compute(onTwoGPUs("GB"), Case{}); test.Reason != result.DryRun.String() || len(test.Memory) != 1 || doc.Verdict != result.Pass {
		t.Errorf("the verdict is %s, and the record %+v", doc.Verdict, test)
	}
}

func TestAWrongLoadIsAFindingOnItsGPU(t *testing.T) {
	r, doc := newRunner(t, map[string]string{"load": "gemm"}, nil, func(ctx context.Context, stop func()) (transfer.Result, error) {
		result, _ := succeed(ctx, stop)
		result.Loads = []transfer.LoadResult{
			{Name: "gemm", Exe: transfer.Exe{Kind: transfer.Kernel}, Rate: 5, Validated: true},
			{Name: "gemm", Exe: transfer.Exe{Kind: transfer.Kernel, Index: 1}, Mismatch: &transfer.Mismatch{Damage: transfer.Miscomputed}},
		}
		return result, transfer.ErrMismatch
	})
	test := r.Run(oneCopy)
	got := fmt.Sprintln(doc.Verdict, test.Status, test.Transfers[0].Load, test.Loads[0].Rate.Text("%.0f"), test.Loads[1].Rate.Text("%.0f"))
	if got != "corrupt failed gemm 5 N/A\n" || len(doc.Findings) != 1 || doc.Findings[0].Part.String() != "G1" {
		t.Errorf("got %q, with the findings %+v", got, doc.Findings)
	}
}
