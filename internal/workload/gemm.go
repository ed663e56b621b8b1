package workload

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/cuda/cublas"
	"github.com/go-transferbench/transferbench/transfer"
)

// Gemm is the product of an M × K matrix and the transpose of an N × K one. Those and the
// M × N output are bfloat16, and sums are in float32.
type Gemm struct {
	M, N, K int
	// Own uses our kernel even where cuBLASLt can be loaded.
	Own bool
}

// maxDepth is the K at which the tolerance of the check reaches a twelfth of a typical result.
const maxDepth = 1 << 18

func (g Gemm) Describe() Description {
	d := Description{Name: "gemm", Unit: "TFLOP", Parameters: []Parameter{{"m", g.M}, {"n", g.N}, {"k", g.K}}}
	if g.shapeRefusal() == "" {
		m, n, k := int64(g.M), int64(g.N), int64(g.K)
		d.Bytes = 2 * (m*k + n*k + m*n)
		d.Amount = 2 * float64(m) * float64(n) * float64(k) / 1e12
	}
	return d
}

func (g Gemm) Refusal(gpu *transfer.GPU) string {
	switch refusal := g.shapeRefusal(); {
	case refusal != "":
		return refusal
	case gpu == nil:
		return "gemm needs a GPU's tensor cores, and does not run on a CPU"
	}
	return ""
}

// shapeRefusal is the refusal that holds on any processor.
func (g Gemm) shapeRefusal() string {
	if g.K > maxDepth {
		return fmt.Sprintf("K must be at most %d for sums in float32 to be close enough to check, not %d", maxDepth, g.K)
	}
	return cmp.Or(
		outside("M", g.M, maxExtent), outside("N", g.N, maxExtent), outside("K", g.K, maxDepth), oversized("the output", g.M, g.N, 2),
	)
}

func (g Gemm) Operands() Operands {
	m, n, k := int64(g.M), int64(g.N), int64(g.K)
	o := Operands{Inputs: []Input{BFloat16.input(m * k), BFloat16.input(n * k)}, OutputBytes: wholeWords(2 * m * n)}
	if packed := int64(pitch(2 * g.K)); packed != 2*k {
		o.ScratchBytes = (m + n) * packed
	}
	if !g.Own {
		o.ScratchBytes = max(o.ScratchBytes, cublas.MaxWorkspaceBytes)
	}
	return o
}

// OnCPU is never called, since Refusal turns a CPU away.
func (Gemm) OnCPU([][]byte, []byte, int, int) { panic("gemm does not run on a CPU") }

// libraryCalls allows for a GEMM that clears its workspace, and sums its parts in a kernel of their own.
const libraryCalls = 3

// PlainGemm begins the method of a GEMM that no tensor rate applies to.
const PlainGemm = "own kernel without tensor cores"

// A declined error is why cuBLASLt will not do a GEMM, on a GPU that can still run our kernel.
type declined struct{ error }

// OnGPU uses cuBLASLt if it can, and else says why not in the pass's Method.
func (g Gemm) OnGPU(gpu *GPU, inputs []cu.Ptr, output cu.Ptr) (Pass, error) {
	own := g.launch(gpu, inputs, output)
	if !g.Own {
		pass, err := g.throughLibrary(gpu, inputs, output)
		if !errors.As(err, new(declined)) {
			return pass, err
		}
		own.method += "; " + err.Error()
	}
	return own.prepare(gpu)
}

func (g Gemm) launch(gpu *GPU, inputs []cu.Ptr, output cu.Ptr) gemmLaunch {
	rowBytes := g.K * BFloat16.Bytes()
	l := gemmLaunch{
		kernel: abi.GemmKernel, params: gemmParams(inputs, output, g.M, g.N, g.K, rowBytes),
		pack: rowBytes%abi.ChunkBytes != 0, method: "own tensor-core kernel",
	}
	var lack string
	if l.tiling, lack = gpu.ampereTiling(abi.AmpereTilings); lack != "" {
		l.method, l.implementation = PlainGemm+", since "+lack, transfer.PlainKernel
	}
	return l
}

func (g Gemm) throughLibrary(gpu *GPU, inputs []cu.Ptr, output cu.Ptr) (Pass, error) {
	library, err := gpu.library()
	if err != nil {
		return Pass{}, declined{err}
	}
	plan, err := library.Plan(g.M, g.N, g.K)
	if err != nil {
		return Pass{}, declined{err}
	}
	workspace, err := gpu.Alloc(cu.DeviceMemory, max(plan.WorkspaceBytes(), 1))
	if err != nil {
		plan.Close()
		return Pass{}, declined{fmt.Errorf("cuBLASLt could not have its workspace (%w)", err)}
	}
	pass := Pass{
		Launch: func(s cu.Stream) error { return plan.Launch(s, inputs[0], inputs[1], output, workspace) },
		Calls:  libraryCalls, Method: "cuBLASLt " + library.Version(), Implementation: transfer.CuBLASLt,
		Close: func() error {
			plan.Close()
			return gpu.Free(cu.DeviceMemory, workspace)
		},
	}
	if err := warmUp(gpu, pass, output); err != nil {
		return Pass{}, cmp.Or(err, pass.Close())
	}
	return pass, nil
}

// warmUp runs a pass once. The library loads a kernel when it first needs it, which would never end behind the gate.
func warmUp(gpu *GPU, pass Pass, output cu.Ptr) error {
	stream, err := gpu.ownStream()
	if err != nil {
		return err
	}
	refusal := pass.Launch(stream)
	// A download waits for the stream, which may hold a part of even a launch that failed.
	err = gpu.Download(stream, make([]byte, wordBytes), output)
	switch {
	case err != nil:
		return fmt.Errorf("a first GEMM through %s failed: %w", pass.Method, err)
	case refusal != nil:
		return declined{refusal}
	}
	return nil
}

// library opens cuBLASLt, the first time it is asked for.
func (g *GPU) library() (cublas.Library, error) {
	if g.blas != nil || g.noBLAS != nil {
		return g.blas, g.noBLAS
	}
	native, ok := g.Context.(cu.Native)
	if !ok || g.Simulated {
		return nil, errors.New("cuBLASLt needs a real GPU")
	}
	if g.blas, g.noBLAS = cublas.Open(native, g.Driver, g.Major, g.Minor); g.blas != nil {
		g.releases = append(g.releases, func() error {
			defer func() { g.blas = nil }()
			return g.blas.Close()
		})
	}
	return g.blas, g.noBLAS
}
