package workload

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/cuda/cublas"
)

// libraryCalls allows for a product that clears its workspace, and sums its parts in a kernel of their own.
const libraryCalls = 3

// PlainGemm begins the method of a product that no tensor rate applies to.
const PlainGemm = "own kernel without tensor cores"

// A declined error is why cuBLASLt will not do a product, on a GPU that can still run our kernel.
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

func (g Gemm) launch(gpu *GPU, inputs []cu.Ptr, output cu.Ptr) productLaunch {
	rowBytes := g.K * BFloat16.Bytes()
	l := productLaunch{
		kernel: abi.GemmKernel, params: productParams(inputs, output, g.M, g.N, g.K, rowBytes),
		pack: rowBytes%abi.ChunkBytes != 0, method: "own tensor-core kernel",
	}
	var lack string
	if l.tiling, lack = gpu.ampereTiling(abi.AmpereTilings); lack != "" {
		l.method = PlainGemm + ", since " + lack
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
		Calls:  libraryCalls, Method: "cuBLASLt " + library.Version(),
		Close: func() error {
			plan.Close()
			return gpu.Free(cu.DeviceMemory, workspace)
		},
	}
	if err := rehearse(gpu, pass, output); err != nil {
		return Pass{}, cmp.Or(err, pass.Close())
	}
	return pass, nil
}

// rehearse runs a pass once. The library loads a kernel when it first needs it, which would never end behind the gate.
func rehearse(gpu *GPU, pass Pass, output cu.Ptr) error {
	stream, err := gpu.ownStream()
	if err != nil {
		return err
	}
	refusal := pass.Launch(stream)
	// A download waits for the stream, which may hold a part of even a launch that failed.
	err = gpu.Download(stream, make([]byte, wordBytes), output)
	switch {
	case err != nil:
		return fmt.Errorf("a first product through %s failed: %w", pass.Method, err)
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
