package workload

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/cuda/ptx"
	"github.com/go-transferbench/transferbench/transfer"
)

// AvgPool is 2-D average pooling, without padding, of a Batch × Channels × Height × Width tensor.
// Backward takes the gradient of the pooled tensor instead, and gives that of the whole.
// Sums are in float32 for both types.
type AvgPool struct {
	Batch, Channels, Height, Width int
	WindowH, WindowW               int
	StrideH, StrideW               int
	Element                        Element
	Backward                       bool
}

// Pooled returns the height and width of the pooled tensor.
func (p AvgPool) Pooled() (height, width int) {
	return (p.Height-p.WindowH)/p.StrideH + 1, (p.Width-p.WindowW)/p.StrideW + 1
}

// counts returns how many numbers a pass takes and gives.
func (p AvgPool) counts() (in, out int64) {
	height, width := p.Pooled()
	planes := int64(p.Batch) * int64(p.Channels)
	whole, pooled := planes*int64(p.Height)*int64(p.Width), planes*int64(height)*int64(width)
	if p.Backward {
		return pooled, whole
	}
	return whole, pooled
}

func (p AvgPool) Describe() Description {
	direction := "forward"
	if p.Backward {
		direction = "backward"
	}
	d := Description{Name: "avgpool", Unit: "GB", Parameters: []Parameter{
		{"batch", p.Batch}, {"channels", p.Channels}, {"height", p.Height}, {"width", p.Width},
		{"window_h", p.WindowH}, {"window_w", p.WindowW}, {"stride_h", p.StrideH}, {"stride_w", p.StrideW},
		{"type", string(p.Element)}, {"direction", direction},
	}}
	if p.Refusal(nil) == "" {
		in, out := p.counts()
		if !p.Backward {
			// What no window reaches need not be read, and counting it would overstate the rate.
			height, width := p.Pooled()
			rows, columns := (height-1)*min(p.StrideH, p.WindowH)+p.WindowH, (width-1)*min(p.StrideW, p.WindowW)+p.WindowW
			in = int64(p.Batch) * int64(p.Channels) * int64(rows) * int64(columns)
		}
		d.Bytes = (in + out) * int64(p.Element.Bytes())
		d.Amount = float64(d.Bytes) / 1e9
	}
	return d
}

func (p AvgPool) Refusal(*transfer.GPU) string {
	refusal := cmp.Or(
		outside("the batch", p.Batch, maxExtent), outside("the number of channels", p.Channels, maxExtent),
		outside("the height", p.Height, maxExtent), outside("the width", p.Width, maxExtent),
		outside("the window's height", p.WindowH, maxExtent), outside("the window's width", p.WindowW, maxExtent),
		outside("the vertical stride", p.StrideH, maxExtent), outside("the horizontal stride", p.StrideW, maxExtent),
	)
	switch {
	case refusal != "":
		return refusal
	case p.WindowH > p.Height || p.WindowW > p.Width:
		return fmt.Sprintf("the window of %d x %d is larger than the input of %d x %d", p.WindowH, p.WindowW, p.Height, p.Width)
	case p.Element.Bytes() == 0:
		return fmt.Sprintf("the type must be %s or %s, not %q", Float32, BFloat16, p.Element)
	}
	return oversized("the tensor", p.Batch, p.Channels, p.Height, p.Width, p.Element.Bytes())
}

func (p AvgPool) Operands() Operands {
	in, out := p.counts()
	return Operands{Inputs: []Input{p.Element.input(in)}, OutputBytes: wholeWords(out * int64(p.Element.Bytes()))}
}

// stripTuning is what a shape leaves open about a strip kernel.
type stripTuning struct {
	// rows is those of a strip, 4 or 8. A block has as many strips as fit into threads, and at least one.
	rows, threads int
	loads, stores ptx.Access
}

func (p AvgPool) OnGPU(gpu *GPU, inputs []cu.Ptr, output cu.Ptr) (Pass, error) {
	// A thread holds its whole strip in registers, so short strips leave room for more blocks.
	tuning := stripTuning{rows: 4, threads: 128}
	if p.Element == BFloat16 && p.WindowH > p.StrideH {
		// This has the most arithmetic for each byte, so it gains from handling fewer rows twice.
		tuning.threads = 256
		if p.Backward {
			tuning.rows = 8
		}
	}
	return p.tuned(gpu, inputs[0], output, tuning)
}

func (p AvgPool) tuned(gpu *GPU, input, output cu.Ptr, t stripTuning) (Pass, error) {
	pooledH, pooledW := p.Pooled()
	params := abi.AvgPoolParams{
		Input: input, Output: output, Planes: uint64(p.Batch) * uint64(p.Channels),
		Height: uint32(p.Height), Width: uint32(p.Width), WindowH: uint32(p.WindowH), WindowW: uint32(p.WindowW),
		PooledH: uint32(pooledH), PooledW: uint32(pooledW),
		StrideH: abi.DivideBy(uint32(p.StrideH)), StrideW: abi.DivideBy(uint32(p.StrideW)),
		ElementBytes: uint32(p.Element.Bytes()), Scale: float32(1 / (float64(p.WindowH) * float64(p.WindowW))),
	}
	family, direction := abi.AvgPoolKernel+"_f32", "forward"
	if p.Element == BFloat16 {
		family = abi.AvgPoolKernel + "_bf16"
	}
	if p.Backward {
		direction, params.Backward = "backward", 1
	}

	maxShared := gpu.SharedBytes - ptx.StaticSharedBytes
	if grid, ok := stripGrid(&params, t); ok && grid.SharedBytes <= maxShared {
		entry := fmt.Sprintf("%s_%s_k%d_s%d_r%d", family, direction, params.WindowH, params.StrideH.Value, t.rows)
		variant := ptx.Variant{Entry: entry, Loads: t.loads, Stores: t.stores, SharedBytes: maxShared}
		return gpu.oneLaunch(variant, grid, abi.Bytes(&params), fmt.Sprintf("strips of %d rows", t.rows))
	}
	grid := generalGrid(&params)
	return gpu.oneLaunch(ptx.Variant{Entry: family + "_any"}, grid, abi.Bytes(&params), "general kernel")
}

// stripGrid divides the work for a strip kernel, if one takes the shape.
func stripGrid(p *abi.AvgPoolParams, t stripTuning) (_ cu.Grid, ok bool) {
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

// generalGrid divides the work for the kernel that takes any shape.
func generalGrid(p *abi.AvgPoolParams) cu.Grid {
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
