package workload

import (
	"fmt"
	"math"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/cuda/ptx"
)

// oneLaunch makes a pass of one launch of a kernel.
func (g *GPU) oneLaunch(variant ptx.Variant, grid cu.Grid, params []byte, method string) (Pass, error) {
	if grid.Blocks > math.MaxInt32 {
		return Pass{}, fmt.Errorf("the shape needs %d blocks of kernel %s, and a launch can have %d", grid.Blocks, variant.Entry, math.MaxInt32)
	}
	function, err := g.kernel(variant)
	if err != nil {
		return Pass{}, err
	}
	return Pass{Launch: func(s cu.Stream) error { return g.Launch(s, function, grid, params) }, Calls: 1, Method: method}, nil
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
