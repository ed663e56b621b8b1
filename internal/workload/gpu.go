package workload

import (
	"fmt"
	"math"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/cuda/cublas"
	"github.com/go-transferbench/transferbench/internal/cuda/ptx"
	"github.com/go-transferbench/transferbench/transfer"
)

// A GPU runs workloads. It keeps their kernels and libraries from one test to the next.
type GPU struct {
	cu.Context
	transfer.GPU
	// Driver is as [cu.Driver.Version]. Simulated means that no real library can use the context.
	Driver    int
	Simulated bool

	kernels ptx.Cache
	stream  cu.Stream
	// blas is cuBLASLt once it is open, and noBLAS why it cannot be.
	blas   cublas.Library
	noBLAS error
	// releases undo what has been kept.
	releases []func() error
}

// ownStream returns the one stream of warm-up passes and loads. The driver spreads streams over a few hardware
// queues, so a new stream could share the queue of a transfer, which would wait behind its passes.
func (g *GPU) ownStream() (cu.Stream, error) {
	if g.stream != 0 {
		return g.stream, nil
	}
	stream, err := g.NewStream()
	if err != nil {
		return 0, err
	}
	g.stream = stream
	g.releases = append(g.releases, func() error {
		g.stream = 0
		return g.DestroyStream(stream)
	})
	return stream, nil
}

// Release gives back what the GPU has kept, but not its context.
func (g *GPU) Release() (first error) {
	for _, release := range g.releases {
		if err := release(); first == nil {
			first = err
		}
	}
	g.releases = nil
	return first
}

// oneLaunch makes a pass of one launch of a kernel.
func (g *GPU) oneLaunch(variant ptx.Variant, grid cu.Grid, params []byte, method string) (Pass, error) {
	if grid.Blocks > math.MaxInt32 {
		return Pass{}, fmt.Errorf("the shape needs %d blocks of kernel %s, and a launch can have %d", grid.Blocks, variant.Entry, math.MaxInt32)
	}
	function, err := g.kernels.Load(g.Context, variant)
	if err != nil {
		return Pass{}, err
	}
	return Pass{Launch: func(s cu.Stream) error { return g.Launch(s, function, grid, params) }, Calls: 1, Method: method}, nil
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
