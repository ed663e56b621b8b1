package workload

import (
	"fmt"
	"math"
	"math/bits"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/cuda/ptx"
)

// stripTuning is what a shape leaves open about a strip kernel.
type stripTuning struct {
	// rows is those of a strip, 4 or 8. A block has as many strips as fit into threads, and at least one.
	rows, threads int
	loads, stores ptx.Access
}

func (a AvgPool) OnGPU(gpu *GPU, inputs []cu.Ptr, output cu.Ptr) (Pass, error) {
	// A thread holds its whole strip in registers, so short strips leave room for more blocks.
	tuning := stripTuning{rows: 4, threads: 128}
	if a.Element == BFloat16 && a.WindowH > a.StrideH {
		// This has the most arithmetic for each byte, so it gains from handling fewer rows twice.
		tuning.threads = 256
		if a.Backward {
			tuning.rows = 8
		}
	}
	return a.tuned(gpu, inputs[0], output, tuning)
}

func (a AvgPool) tuned(gpu *GPU, input, output cu.Ptr, t stripTuning) (Pass, error) {
	pooledH, pooledW := a.Pooled()
	p := abi.AvgPoolParams{
		Input: input, Output: output, Planes: uint64(a.Batch) * uint64(a.Channels),
		Height: uint32(a.Height), Width: uint32(a.Width), WindowH: uint32(a.WindowH), WindowW: uint32(a.WindowW),
		PooledH: uint32(pooledH), PooledW: uint32(pooledW),
		StrideH: abi.DivideBy(uint32(a.StrideH)), StrideW: abi.DivideBy(uint32(a.StrideW)),
		ElementBytes: uint32(a.Element.Bytes()), Scale: float32(1 / (float64(a.WindowH) * float64(a.WindowW))),
	}
	family, direction := abi.AvgPoolKernel+"_f32", "forward"
	if a.Element == BFloat16 {
		family = abi.AvgPoolKernel + "_bf16"
	}
	if a.Backward {
		direction, p.Backward = "backward", 1
	}

	mostShared := gpu.SharedBytes - ptx.StaticSharedBytes
	if grid, ok := dealStrips(&p, t); ok && grid.SharedBytes <= mostShared {
		entry := fmt.Sprintf("%s_%s_k%d_s%d_r%d", family, direction, p.WindowH, p.StrideH.Value, t.rows)
		variant := ptx.Variant{Entry: entry, Loads: t.loads, Stores: t.stores, SharedBytes: mostShared}
		return gpu.oneLaunch(variant, grid, abi.Bytes(&p), fmt.Sprintf("strips of %d rows", t.rows))
	}
	grid := dealOutputs(&p)
	return gpu.oneLaunch(ptx.Variant{Entry: family + "_any"}, grid, abi.Bytes(&p), "general kernel")
}

// dealStrips shares out the work for a strip kernel, if one takes the shape.
func dealStrips(p *abi.AvgPoolParams, t stripTuning) (_ cu.Grid, ok bool) {
	window, stride, rowBytes := int(p.WindowH), int(p.StrideH.Value), int(p.Width)*int(p.ElementBytes)
	compiled := window == 2 && stride == 2 || window == 3 && stride == 1
	if !compiled || p.WindowW != p.WindowH || p.StrideW != p.StrideH || rowBytes%abi.AvgPoolChunk != 0 {
		return cu.Grid{}, false
	}
	pooledRows := t.rows / stride
	across, down, earlier := rowBytes/abi.AvgPoolChunk, ceilDiv(int(p.PooledH), pooledRows), 0
	if p.Backward != 0 {
		down, earlier = ceilDiv(int(p.Height), t.rows), (window-1)/stride
	}
	strips := int(p.Planes) * down
	if across > abi.AvgPoolMaxThreads || strips > math.MaxInt32 {
		return cu.Grid{}, false
	}
	inBlock := max(t.threads/across, 1)
	p.Across, p.Down, p.BlockStrips = abi.DivideBy(uint32(across)), abi.DivideBy(uint32(down)), uint32(inBlock)
	grid := cu.Grid{
		Blocks:  ceilDiv(strips, inBlock),
		Threads: ceilDiv(inBlock*across, abi.WarpThreads) * abi.WarpThreads,
		// The rows may begin anywhere in a line, and end anywhere in a chunk.
		SharedBytes: (inBlock*pooledRows+earlier)*int(p.PooledW*p.ElementBytes) + abi.AvgPoolLine + abi.AvgPoolChunk,
	}
	if p.Backward == 0 {
		// Each thread has a chunk more, for what lies outside the plane.
		grid.SharedBytes += grid.Threads * abi.AvgPoolChunk
	}
	return grid, true
}

// dealOutputs shares out the work for the kernel that takes any shape.
func dealOutputs(p *abi.AvgPoolParams) cu.Grid {
	const threads, laneTerms = 128, 4
	// terms is the most inputs of one row that an output sums.
	down, across, terms := p.PooledH, p.PooledW, p.WindowW
	if p.Backward != 0 {
		down, across, terms = p.Height, p.Width, min((p.WindowW-1)/p.StrideW.Value+1, p.PooledW)
	}
	p.Down, p.Across = abi.DivideBy(down), abi.DivideBy(across)
	p.Lanes = min(uint32(1)<<bits.Len32(terms/(2*laneTerms)), abi.WarpThreads)
	return cu.Grid{Blocks: ceilDiv(int(p.Planes)*int(down)*int(across), threads/int(p.Lanes)*abi.AvgPoolDepth), Threads: threads}
}
