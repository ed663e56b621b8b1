package engine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/machine/telemetry"
	"github.com/go-transferbench/transferbench/internal/workload"
	"github.com/go-transferbench/transferbench/transfer"
)

// onGPUs returns a task for each of rank 0's GPUs that is listed.
func onGPUs(work workload.Work, gpus ...int) (tasks []workload.Task) {
	for _, gpu := range gpus {
		tasks = append(tasks, workload.Task{Exe: transfer.Exe{Kind: transfer.Kernel, Index: gpu}, Work: work})
	}
	return tasks
}

// computeAll runs tasks, and insists that all of them were validated and timed.
func computeAll(t *testing.T, e *Engine, tasks []workload.Task, options transfer.Options) []transfer.TransferResult {
	t.Helper()
	result, err := e.Compute(t.Context(), tasks, options)
	if err != nil || len(result.Transfers) != len(tasks) || len(result.Warnings) > 0 {
		t.Fatalf("%+v gave %v and %+v", tasks, err, result)
	}
	for i, each := range result.Transfers {
		if !each.Validated || !each.Measured() || len(each.Seconds) != result.Iterations || each.Method == "" {
			t.Fatalf("%+v gave %+v", tasks[i], each)
		}
	}
	return result.Transfers
}

// soloRate returns that of a workload on GPU 0 of a simulated machine, in its own unit.
func soloRate(t *testing.T, e *Engine, work workload.Work) float64 {
	t.Helper()
	return work.Describe().Amount / computeAll(t, e, onGPUs(work, 0), quick(0))[0].Mean
}

// smallWorks returns a shape of each workload that the simulator computes whole.
func smallWorks(r *rand.Rand) []workload.Work {
	upTo := func(n int) int { return 1 + r.IntN(n) }
	pool := workload.AvgPool{
		Batch: upTo(3), Channels: upTo(3), Height: 5 + upTo(20), Width: 5 + upTo(30), WindowH: upTo(6), WindowW: upTo(6),
		StrideH: upTo(5), StrideW: upTo(5), Element: []workload.Element{workload.Float32, workload.BFloat16}[r.IntN(2)], Backward: r.IntN(2) == 0,
	}
	strips, window := pool, 1+upTo(2)
	strips.Width, strips.WindowH, strips.WindowW, strips.StrideH, strips.StrideW = 8*upTo(5), window, window, 4-window, 4-window
	return []workload.Work{
		workload.Relu{Elements: int64(upTo(20000)), ThreadBytes: 4 << r.IntN(3), BlockThreads: 32 * upTo(32)}, pool, strips,
		workload.BGemm{M: upTo(140), K: upTo(40), Bits: upTo(300)}, workload.Gemm{M: upTo(20), N: upTo(270), K: upTo(40)},
	}
}

func everyLoad() (works []workload.Work) {
	for _, name := range workload.Names() {
		works = append(works, workload.Load(name))
	}
	return works
}

func TestSimulatedWorkloadsPassTheirChecks(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 7))
	for _, profile := range []string{"hgx-h100", "dgx-a100", "dgx1-v100", "rtx-pair"} {
		e := openWith(t, Config{Simulate: profile})
		// The last two have small outputs whose sums come from what is not kept.
		works := append(everyLoad(), workload.Gemm{M: 3, N: 5, K: 100_001}, workload.AvgPool{
			Batch: 1, Channels: 7, Height: 301, Width: 300, WindowH: 300, WindowW: 299, StrideH: 1, StrideW: 1, Element: workload.BFloat16,
		})
		for range 10 {
			works = append(works, smallWorks(r)...)
		}
		for _, work := range works {
			computeAll(t, e, onGPUs(work, 1), transfer.Options{Iterations: 2, Warmups: 1, Validation: transfer.ValidateEveryIteration})
		}
	}
}

func TestWorkloadsTakeTheProfilesTime(t *testing.T) {
	const copyTraffic = 2 * 1454
	gemm := workload.Gemm{M: 16384, N: 16384, K: 16384}
	relu := workload.Relu{Elements: 1 << 30, ThreadBytes: 16, BlockThreads: 256}
	for _, c := range []struct {
		fault string
		work  workload.Work
		want  float64
	}{
		{"seed=0", relu, copyTraffic},
		{"seed=0", workload.Load("avgpool"), copyTraffic},
		{"seed=0", gemm, 727},
		{"seed=0", workload.BGemm{M: 32768, K: 32768, Bits: 32768}, 5100},
		{"seed=0", workload.Gemm{M: 128 * 3, N: 256 * 11, K: 1 << 18}, 727 / 4}, // Its 33 tiles use a quarter of the SMs.
		{"slow-mem:G0=0.6", relu, 0.6 * copyTraffic},
		{"slow-mem:G0=0.6", gemm, 727},
		{"slow-compute:G0=0.6", relu, copyTraffic},
		{"slow-compute:G0=0.6", gemm, 0.6 * 727},
		{"slow-compute:G1=0.6", gemm, 727},
		{"busy:G0", relu, copyTraffic / 2},
		{"busy:G0", gemm, 727 / 2.0},
	} {
		e := openWith(t, Config{Simulate: "hgx-h100", Faults: []string{c.fault}})
		assertNear(t, fmt.Sprintf("the rate of %+v with %s", c.work, c.fault), soloRate(t, e, c.work), c.want, 0.02)
		if throttled := len(e.simulator.Telemetry(0, telemetry.State).Throttles) > 0; throttled != (c.fault == "slow-compute:G0=0.6") {
			t.Errorf("with %s, G0 is throttled: %v", c.fault, throttled)
		}
	}
}

func TestPassesOnSeveralRanksRunAtOnce(t *testing.T) {
	e, work := openRanks(t, 2, "noise=0.02", "slow-compute:R1G3=0.5"), workload.Gemm{M: 16384, N: 16384, K: 16384}
	tasks := onGPUs(work, 0, 1, 2, 3, 0, 1, 2, 3)
	for i := range tasks {
		tasks[i].Exe.Rank = i / 4
	}
	// Too many passes for the gate, so they come from threads.
	for i, each := range computeAll(t, e, tasks, transfer.Options{Iterations: 2, Warmups: -1, SubIterations: 500}) {
		want := 727.0
		if i == 7 {
			want /= 2
		}
		assertNear(t, fmt.Sprint("the rate of task ", i), work.Describe().Amount/each.Mean, want, 0.01)
		if each.Seconds[0] == each.Seconds[1] {
			t.Errorf("task %d has no noise in %v", i, each.Seconds)
		}
	}
	if took, slowest := e.host.Now().Seconds(), 1000*work.Describe().Amount/727; took > 2.1*slowest {
		t.Errorf("the run took %v s, and one GPU's passes %v", took, slowest)
	}
}

func assertNoFigure(t *testing.T, what any, result transfer.Result, err error, want transfer.Damage) {
	t.Helper()
	if !errors.Is(err, transfer.ErrMismatch) {
		t.Fatalf("%+v: got %v", what, err)
	}
	bad := result.Transfers[len(result.Transfers)-1]
	if bad.Mismatch == nil || bad.Mismatch.Damage != want || bad.Validated || bad.Measured() || result.Aggregate.Measured() {
		t.Errorf("%+v: %v, with %+v and %+v", what, err, bad, bad.Mismatch)
	}
}

func TestWrongResultGivesNoFigure(t *testing.T) {
	for _, fault := range []string{"miscompute:G2", "corrupt:G2-G2", "drop:G2-G2"} {
		e := openRanks(t, 1, fault)
		for _, work := range append(smallWorks(rand.New(rand.NewPCG(1, 2))), everyLoad()...) {
			result, err := e.Compute(t.Context(), onGPUs(work, 1, 2), quick(0))
			assertNoFigure(t, work, result, err, transfer.Miscomputed)
			if sound := result.Transfers[0]; !sound.Validated || !sound.Measured() || !strings.Contains(err.Error(), work.Describe().Name+" on G2") {
				t.Errorf("%+v with %s: %v, and G1 has %+v", work, fault, err, sound)
			}
		}
	}
}

// passMeddler has a say in each launch of a workload's kernel, with a copy of its parameter. It is dropped on false.
type passMeddler struct {
	cu.Context
	entries map[cu.Function]string
	launch  func(entry string, params []byte) bool
}

func meddleWithPasses(launch func(entry string, params []byte) bool) meddler {
	return meddler{context: func(c cu.Context) cu.Context { return passMeddler{c, map[cu.Function]string{}, launch} }}
}

func (m passMeddler) Load(module cu.Module) (cu.Function, error) {
	function, err := m.Context.Load(module)
	m.entries[function] = module.Entry
	return function, err
}

func (m passMeddler) Launch(s cu.Stream, f cu.Function, grid cu.Grid, params []byte) error {
	if family, _, _ := strings.Cut(m.entries[f], "_"); slices.Contains(workload.Names(), family) {
		if params = slices.Clone(params); !m.launch(m.entries[f], params) {
			return nil
		}
	}
	return m.Context.Launch(s, f, grid, params)
}

func TestKernelThatDoesTooLittleOrTooMuchIsCaught(t *testing.T) {
	onEachRig(t, func(t *testing.T, r rig) {
		var change func(*abi.ReluParams) bool
		e := r.open(t, meddleWithPasses(func(_ string, params []byte) bool { return change(&abi.Cast[abi.ReluParams](params)[0]) }))
		launches := 0
		for _, elements := range []int64{1000, 1<<24 + 1000} {
			tasks := onGPUs(workload.Relu{Elements: elements, ThreadBytes: 4, BlockThreads: 128}, 0)
			for name, c := range map[string]struct {
				change func(*abi.ReluParams) bool
				want   transfer.Damage
			}{
				"short":         {func(p *abi.ReluParams) bool { p.Elements -= 4; return true }, transfer.Miscomputed},
				"long":          {func(p *abi.ReluParams) bool { p.Elements += 4; return true }, transfer.Overrun},
				"shifted":       {func(p *abi.ReluParams) bool { p.Input += 4; return true }, transfer.Miscomputed},
				"warm-ups only": {func(*abi.ReluParams) bool { launches++; return launches == 1 }, transfer.Miscomputed},
			} {
				change, launches = c.change, 0
				result, err := e.Compute(t.Context(), tasks, quick(0))
				assertNoFigure(t, name, result, err, c.want)
			}
			change = func(*abi.ReluParams) bool { return true }
			computeAll(t, e, tasks, quick(0))
		}
	})
}

func TestSimulatorRefusesBadParameters(t *testing.T) {
	relu := func(change func(*abi.ReluParams)) func([]byte) {
		return func(b []byte) { change(&abi.Cast[abi.ReluParams](b)[0]) }
	}
	pool := func(change func(*abi.AvgPoolParams)) func([]byte) {
		return func(b []byte) { change(&abi.Cast[abi.AvgPoolParams](b)[0]) }
	}
	product := func(change func(*abi.GemmParams)) func([]byte) {
		return func(b []byte) { change(&abi.Cast[abi.GemmParams](b)[0]) }
	}
	general := workload.AvgPool{Batch: 9, Channels: 9, Height: 9, Width: 9, WindowH: 2, WindowW: 3, StrideH: 3, StrideW: 1, Element: workload.Float32}
	for i, c := range []struct {
		work workload.Work
		// change is nil to drop the kernel that packs.
		change func([]byte)
		want   cu.Code
	}{
		{workload.Load("relu"), relu(func(p *abi.ReluParams) { p.Elements /= 2 }), cu.ErrLaunchFailed},
		{workload.Load("relu"), relu(func(p *abi.ReluParams) { p.Output += 1 << 20 }), cu.ErrIllegalAddress},
		{workload.Load("relu"), relu(func(p *abi.ReluParams) { p.Input += 4 }), cu.ErrMisalignedAddress},
		{workload.Load("avgpool"), pool(func(p *abi.AvgPoolParams) { p.PooledW-- }), cu.ErrLaunchFailed},
		{workload.Load("avgpool"), pool(func(p *abi.AvgPoolParams) { p.Backward = 1 }), cu.ErrIllegalAddress},
		{workload.Load("avgpool"), pool(func(p *abi.AvgPoolParams) { p.Across.Factor++ }), cu.ErrLaunchFailed},
		{workload.Load("avgpool"), pool(func(p *abi.AvgPoolParams) { p.BlockStrips *= 2 }), cu.ErrLaunchFailed},
		{general, pool(func(p *abi.AvgPoolParams) { p.Lanes *= 2 }), cu.ErrLaunchFailed},
		{general, pool(func(p *abi.AvgPoolParams) { p.Planes <<= 60 }), cu.ErrIllegalAddress},
		{workload.Load("gemm"), product(func(p *abi.GemmParams) { p.Rows /= 2 }), cu.ErrLaunchFailed},
		{workload.Load("gemm"), product(func(p *abi.GemmParams) { p.Depth-- }), cu.ErrLaunchFailed},
		{workload.Load("bgemm"), product(func(p *abi.GemmParams) { p.Counts = 0 }), cu.ErrIllegalAddress},
		{workload.Load("bgemm"), nil, cu.ErrLaunchFailed},
		{workload.Gemm{M: 9, N: 9, K: 9}, nil, cu.ErrLaunchFailed},
	} {
		e := rigs[0].open(t, meddleWithPasses(func(entry string, params []byte) bool {
			if c.change == nil {
				return !strings.HasSuffix(entry, abi.PackSuffix)
			}
			c.change(params)
			return true
		}))
		if result, err := e.Compute(t.Context(), onGPUs(c.work, 0), quick(0)); !errors.Is(err, c.want) || result.Aggregate.Measured() {
			t.Errorf("case %d: got %v, want code %d", i, err, c.want)
		}
		_ = e.Close() // A context that has failed says so again.
	}
}

func TestStuckWorkloadIsNamed(t *testing.T) {
	for _, work := range everyLoad() {
		e := openWith(t, Config{Simulate: "hgx-h100", Faults: []string{"hang:G2-G2"}})
		result, err := e.Compute(t.Context(), onGPUs(work, 1, 2), quick(0))
		if !errors.Is(err, transfer.ErrStuck) || !strings.HasSuffix(err.Error(), "waiting for "+work.Describe().Name+" on G2") {
			t.Fatalf("got %v", err)
		}
		if sound, stuck := result.Transfers[0], result.Transfers[1]; sound.Stuck || !stuck.Stuck || sound.Measured() || stuck.Measured() {
			t.Errorf("the workloads are %+v", result.Transfers)
		}
	}
}

func TestComputeEndsWithItsContext(t *testing.T) {
	onEachRig(t, func(t *testing.T, r rig) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		e := r.open(t, meddleWithPasses(func(string, []byte) bool { cancel(); return true }))
		tasks := onGPUs(workload.BGemm{M: 300, K: 200, Bits: 1000}, 0)
		if result, err := e.Compute(ctx, tasks, quick(0)); !errors.Is(err, context.Canceled) || result.Aggregate.Measured() {
			t.Errorf("got %v and %+v", err, result)
		}
		computeAll(t, e, tasks, quick(0))
	})
}

func TestPlanHasAWorkloadsScratch(t *testing.T) {
	e := openWith(t, Config{Simulate: "hgx-h100"})
	// With its guards, each operand takes a page more than its 8, 8 and 256 MiB. So do the packed 16 MiB with their counts.
	plan, err := e.PlanCompute(onGPUs(workload.Load("bgemm"), 0), quick(0))
	if want := int64(10+10+258+18) << 20; err != nil || len(plan.Memory) != 1 || plan.Memory[0].Bytes != want {
		t.Errorf("the plan needs %+v, want %d bytes: %v", plan.Memory, want, err)
	}
}
