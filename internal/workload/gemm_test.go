package workload

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/cuda/cublas"
	"github.com/go-transferbench/transferbench/transfer"
)

// A ledger is a context, a cuBLASLt and its plan, which only note what is asked of them.
type ledger struct {
	cu.Context // nil, for what no workload calls

	calls []string
	// held counts what has yet to be released, and the call named failing fails.
	held      int
	failing   string
	allocated int64
}

func (l *ledger) note(call string, holds int) error {
	l.calls = append(l.calls, call)
	if call == l.failing {
		return errors.New("no " + call)
	}
	l.held += holds
	return nil
}

func (l *ledger) Alloc(_ cu.Memory, bytes int64) (cu.Ptr, error) {
	l.allocated += bytes
	return 256, l.note("alloc", 1)
}

func (l *ledger) Load(m cu.Module) (cu.Function, error)                { return 1, l.note(m.Entry, 0) }
func (l *ledger) Free(cu.Memory, cu.Ptr) error                         { return l.note("free", -1) }
func (l *ledger) NewStream() (cu.Stream, error)                        { return 1, l.note("stream", 1) }
func (l *ledger) DestroyStream(cu.Stream) error                        { return l.note("destroy", -1) }
func (l *ledger) NewEvent() (cu.Event, error)                          { return 1, l.note("event", 1) }
func (l *ledger) DestroyEvent(cu.Event) error                          { return l.note("event", -1) }
func (l *ledger) Download(cu.Stream, []byte, cu.Ptr) error             { return l.note("wait", 0) }
func (l *ledger) Launch(cu.Stream, cu.Function, cu.Grid, []byte) error { return l.note("launch", 0) }
func (l *ledger) Version() string                                      { return "12.9" }
func (l *ledger) Plan(_, _, _ int) (cublas.Plan, error)                { return ledgerPlan{l}, l.note("plan", 1) }

type ledgerPlan struct{ *ledger }

func (ledgerPlan) WorkspaceBytes() int64                         { return 0 }
func (p ledgerPlan) Launch(_ cu.Stream, _, _, _, _ cu.Ptr) error { return p.note("matmul", 0) }
func (p ledgerPlan) Close()                                      { p.held-- }

func (l *ledger) gpu(capability, sharedKiB, driver int) *GPU {
	return &GPU{Context: l, Driver: driver, GPU: transfer.GPU{Major: capability / 10, Minor: capability % 10, SharedBytes: sharedKiB << 10}}
}

// once prepares a pass, launches it and closes it. Its error is that of the first step.
func (l *ledger) once(t *testing.T, gpu *GPU, work Work) (method string, _ error) {
	t.Helper()
	defer func() {
		if err := gpu.Release(); err != nil || l.held != 0 {
			t.Errorf("%+v: %d things are still held after %v", work, l.held, l.calls)
		}
	}()
	if refusal := work.Refusal(&gpu.GPU); refusal != "" {
		return "", errors.New(refusal)
	}
	pass, err := work.OnGPU(gpu, []cu.Ptr{512, 768}, 1024)
	if err != nil {
		return "", err
	}
	// A saved result has only the text, from which the implementation must follow.
	for implementation, name := range map[transfer.Implementation]string{transfer.CuBLASLt: "cuBLASLt", transfer.PlainKernel: PlainGemm} {
		if (pass.Implementation == implementation) != strings.HasPrefix(pass.Method, name) {
			t.Errorf("%+v: %q has implementation %d", work, pass.Method, pass.Implementation)
		}
	}
	before := len(l.calls)
	if err := pass.Launch(1); err != nil || len(l.calls)-before > pass.Calls {
		t.Errorf("%+v: a launch of %d calls made %v: %v", work, pass.Calls, l.calls[before:], err)
	}
	if pass.Close != nil {
		err = pass.Close()
	}
	return pass.Method, err
}

func TestEachGPULoadsOnlyTheKernelsThatSuitIt(t *testing.T) {
	binary, aligned, ragged := BGemm{M: 1, K: 1, Bits: 1}, Gemm{M: 1, N: 1, K: 8, Own: true}, Gemm{M: 1, N: 1, K: 9, Own: true}
	for _, c := range []struct {
		work                          Work
		capability, sharedKiB, driver int
		kernels, method               string
	}{
		{binary, 70, 96, 12000, "bgemm_plain bgemm_pack", "popc without tensor cores, since the GPU has none for this type"},
		{binary, 75, 64, 11000, "bgemm_128x128_s2 bgemm_pack", "one-bit tensor cores"},
		{binary, 80, 163, 11000, "bgemm_plain bgemm_pack", "popc without tensor cores, since they need a driver for CUDA 11.1"},
		{binary, 86, 99, 11010, "bgemm_128x128_s3 bgemm_pack", "one-bit tensor cores"},
		{binary, 90, 227, 13000, "bgemm_128x128_s3 bgemm_pack", "one-bit tensor cores"},
		{binary, 100, 227, 13000, "bgemm_plain bgemm_pack", "popc without tensor cores, since the GPU has none for this type"},
		{aligned, 75, 64, 12000, "gemm_plain", "own kernel without tensor cores, since the GPU has none for this type"},
		{aligned, 80, 163, 12000, "gemm_128x256_s3", "own tensor-core kernel"},
		{ragged, 120, 99, 13000, "gemm_128x128_s3 gemm_pack", "own tensor-core kernel"},
		{Gemm{M: 1, N: 1, K: 8}, 90, 227, 13000, "gemm_128x256_s4", "own tensor-core kernel; cuBLASLt needs a real GPU"},
	} {
		l := &ledger{}
		method, err := l.once(t, l.gpu(c.capability, c.sharedKiB, c.driver), c.work)
		if planned := c.work.Operands().ScratchBytes; l.allocated != planned && !strings.Contains(method, "cuBLASLt") {
			t.Errorf("%+v: took %d bytes of scratch, and planned %d", c, l.allocated, planned)
		}
		kernels := strings.Join(slices.DeleteFunc(l.calls, func(call string) bool { return !strings.Contains(call, "gemm") }), " ")
		if err != nil || kernels != c.kernels || method != c.method {
			t.Errorf("%+v: got %q by %q: %v", c, kernels, method, err)
		}
	}
}

func TestGemmFallsBackFromTheLibraryAndSaysWhy(t *testing.T) {
	const own = "own tensor-core kernel"
	for _, c := range []struct {
		own                     bool
		failing, calls, outcome string
	}{
		{false, "", "plan alloc stream matmul wait matmul free destroy", "cuBLASLt 12.9"},
		{true, "", "gemm_128x256_s4 launch", own},
		{false, "plan", "plan gemm_128x256_s4 launch", own + "; no plan"},
		{false, "alloc", "plan alloc gemm_128x256_s4 launch", own + "; cuBLASLt could not have its workspace (no alloc)"},
		{false, "matmul", "plan alloc stream matmul wait free gemm_128x256_s4 launch destroy", own + "; no matmul"},
		// A GPU that fails is not given a second chance by another kernel.
		{false, "wait", "plan alloc stream matmul wait free destroy", "a first GEMM through cuBLASLt 12.9 failed: no wait"},
	} {
		l := &ledger{failing: c.failing}
		gpu := l.gpu(90, 227, 13000)
		gpu.blas = l
		outcome, err := l.once(t, gpu, Gemm{M: 1, N: 1, K: 8, Own: c.own})
		if err != nil {
			outcome = err.Error()
		}
		if calls := strings.Join(l.calls, " "); calls != c.calls || outcome != c.outcome {
			t.Errorf("%+v: got %q and %q", c, calls, outcome)
		}
	}
}

func TestLoadsOfSuccessiveTestsShareAStream(t *testing.T) {
	l := &ledger{}
	gpu := l.gpu(90, 227, 13000)
	for range 3 {
		feeder, err := NewFeeder(gpu, Pass{}, nil)
		if err != nil || feeder.Close() != nil {
			t.Fatal(err)
		}
	}
	err := gpu.Release()
	if calls := slices.DeleteFunc(l.calls, func(call string) bool { return call == "event" }); err != nil || l.held != 0 || !slices.Equal(calls, []string{"stream", "destroy"}) {
		t.Errorf("the calls were %v, and %d things are held: %v", calls, l.held, err)
	}
}
