package engine

import (
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/machine/host"
	"github.com/go-transferbench/transferbench/internal/workload"
	"github.com/go-transferbench/transferbench/transfer"
)

// A shaper draws random shapes.
type shaper struct{ *rand.Rand }

// extent is as often a multiple of a tile or a vector, or one off, as it is anything up to most.
func (s shaper) extent(most int) int {
	n := 1 + s.IntN(most)
	if s.IntN(2) == 0 {
		n = n&^(8<<s.IntN(6)-1) + []int{-1, 0, 0, 1}[s.IntN(4)]
	}
	return max(n, 1)
}

func (s shaper) relu() workload.Work {
	return workload.Relu{Elements: int64(s.extent(64 << s.IntN(16))), ThreadBytes: 4 << s.IntN(3), BlockThreads: 32 * (1 + s.IntN(32))}
}

func (s shaper) avgPool() workload.Work {
	p := workload.AvgPool{
		Batch: 1 + s.IntN(3), Channels: 1 + s.IntN(5), Height: s.extent(70), Width: s.extent(150),
		WindowH: 1 + s.IntN(7), WindowW: 1 + s.IntN(7), StrideH: 1 + s.IntN(9), StrideW: 1 + s.IntN(9),
		Element: []workload.Element{workload.Float32, workload.BFloat16}[s.IntN(2)], Backward: s.IntN(2) == 0,
	}
	switch s.IntN(8) {
	case 0, 1, 2, 3: // 2 x 2 with a stride of 2, and 3 x 3 with one of 1, have kernels of their own for aligned rows.
		window := 2 + s.IntN(2)
		stride := 4 - window
		p.WindowH, p.WindowW, p.StrideH, p.StrideW, p.Width = window, window, stride, stride, 4*(1+s.IntN(20<<s.IntN(6)))
	case 4:
		p.WindowH, p.WindowW = max(p.Height-s.IntN(3), 1), max(p.Width-s.IntN(3), 1)
	}
	p.Height, p.Width = max(p.Height, p.WindowH), max(p.Width, p.WindowW)
	return p
}

func (s shaper) bgemm() workload.Work {
	return workload.BGemm{M: s.extent(300), K: s.extent(300), Bits: s.extent(64 << s.IntN(7))}
}

func (s shaper) gemm(own bool) workload.Work {
	return workload.Gemm{M: s.extent(300), N: s.extent(300), K: s.extent(16 << s.IntN(7)), Own: own}
}

// mustAgree runs a workload, and insists that it was validated and timed. It returns the method.
func mustAgree(t *testing.T, e *Engine, kind transfer.ExeKind, work workload.Work, threads int) string {
	t.Helper()
	tasks := []workload.Task{{Exe: transfer.Exe{Kind: kind}, Work: work}}
	result, err := e.Compute(t.Context(), tasks, transfer.Options{Iterations: 1, Warmups: 1, SubIterations: 2, CPUThreads: threads})
	if err != nil {
		t.Fatalf("%#v: %v", work, err)
	}
	got := result.Transfers[0]
	if !got.Validated || !got.Measured() || got.Transfer.Bytes != work.Describe().Bytes {
		t.Fatalf("%#v gave %+v", work, got)
	}
	return got.Method
}

func TestKernelsAgreeWithTheReference(t *testing.T) {
	onEachRig(t, func(t *testing.T, r rig) {
		shapes := 200
		if r.name == "simulated" {
			shapes = 15
		}
		for name, draw := range map[string]func(shaper) workload.Work{
			"relu": shaper.relu, "avgpool": shaper.avgPool, "bgemm": shaper.bgemm,
			"own gemm":  func(s shaper) workload.Work { return s.gemm(true) },
			"best gemm": func(s shaper) workload.Work { return s.gemm(false) },
		} {
			t.Run(name, func(t *testing.T) {
				e, s, methods := r.open(t, meddler{}), shaper{rand.New(rand.NewPCG(7, 7))}, map[string]int{}
				for range shapes {
					methods[mustAgree(t, e, transfer.Kernel, draw(s), 0)]++
				}
				t.Log(methods)
			})
		}
	})
}

func TestKernelsAgreeOnTheBenchmarkedShapes(t *testing.T) {
	onEachRig(t, func(t *testing.T, r rig) {
		e := r.open(t, meddler{})
		for _, work := range workload.Benchmarked() {
			method := mustAgree(t, e, transfer.Kernel, work, 0)
			if gemm, ok := work.(workload.Gemm); ok {
				if r.name != "simulated" && !strings.HasPrefix(method, "cuBLASLt") {
					t.Errorf("gemm ran through %q, so cuBLASLt is untested", method)
				}
				gemm.Own = true
				mustAgree(t, e, transfer.Kernel, gemm, 0)
			}
		}
	})
}

// hostEngine is this machine without its GPUs.
func hostEngine(t *testing.T, m meddler) *Engine {
	t.Helper()
	machine, err := host.Open()
	if err != nil {
		t.Fatal(err)
	}
	e := open(Config{}, meddledHost{machine, m}, func() (cu.Driver, error) { return nil, errors.New("the test wants none") })
	closeAtEnd(t, e)
	return e
}

func TestTheCPUAgreesWithTheReference(t *testing.T) {
	e, s := hostEngine(t, meddler{}), shaper{rand.New(rand.NewPCG(7, 8))}
	for range 8 {
		for _, work := range []workload.Work{s.relu(), s.avgPool(), s.bgemm()} {
			mustAgree(t, e, transfer.CPU, work, s.IntN(4))
		}
	}
	_, err := e.Compute(t.Context(), []workload.Task{{Exe: transfer.Exe{Kind: transfer.CPU}, Work: s.gemm(true)}}, transfer.Options{})
	if refusal, ok := errors.AsType[*transfer.Refusal](err); !ok || !strings.Contains(refusal.Reason, "does not run on a CPU") {
		t.Errorf("gemm gave %v", err)
	}
}

func TestAnIdleThreadIsCaught(t *testing.T) {
	e := hostEngine(t, meddler{tasks: func(tasks []host.Task) {
		if len(tasks) == 2 && tasks[1].Compute != nil {
			tasks[1].Compute = func() {}
		}
	}})
	tasks := []workload.Task{{Exe: transfer.Exe{Kind: transfer.CPU}, Work: workload.BGemm{M: 16, K: 16, Bits: 40}}}
	result, err := e.Compute(t.Context(), tasks, transfer.Options{Iterations: 1, CPUThreads: 2})
	if !errors.Is(err, transfer.ErrMismatch) || !strings.Contains(err.Error(), "element [8, 0]") || !strings.Contains(err.Error(), "128 wrong of 256") {
		t.Fatalf("got %v", err)
	}
	if got := result.Transfers[0]; got.Validated || got.Measured() {
		t.Errorf("a wrong result has figures: %+v", got)
	}
}
