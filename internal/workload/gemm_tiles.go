package workload

import (
	"fmt"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/cuda/ptx"
	"github.com/go-transferbench/transferbench/transfer"
)

// tileGroup is the usual [abi.GemmParams.Group]. With it, the tiles of some 130 SMs make a square.
const tileGroup = 16

const noTensorCores = "the GPU has none for this type"

// A gemmLaunch is a GEMM by our own kernels.
type gemmLaunch struct {
	// kernel begins the names of their entries.
	kernel string
	tiling abi.Tiling
	params abi.GemmParams
	// pack has each pass begin by packing the operands, and count has it count their set bits too.
	pack, count    bool
	method         string
	implementation transfer.Implementation
}

// pitch returns the bytes of a row once it is packed.
func pitch(rowBytes int) int { return ceilDiv(rowBytes, abi.ChunkBytes) * abi.ChunkBytes }

// gemmParams describes operands whose rows hold so many bytes, as if they were packed already.
func gemmParams(inputs []cu.Ptr, output cu.Ptr, rows, columns, depth, rowBytes int) abi.GemmParams {
	return abi.GemmParams{
		A: inputs[0], B: inputs[1], C: output, PackedA: inputs[0], PackedB: inputs[1],
		Rows: uint32(rows), Columns: uint32(columns), Depth: uint32(depth),
		Pitch: uint32(pitch(rowBytes)), Group: tileGroup,
	}
}

// ampereTiling returns the first of the tilings that the GPU and its driver can run, or else the plain one and why.
func (g *GPU) ampereTiling(tilings []abi.Tiling) (_ abi.Tiling, lack string) {
	switch {
	case g.Major < ptx.TensorMajor:
		return abi.PlainTiling, noTensorCores
	case g.Driver < ptx.TensorDriver:
		return abi.PlainTiling, "they need a driver for CUDA " + cu.VersionString(ptx.TensorDriver)
	}
	for _, tiling := range tilings {
		if tiling.SharedBytes() <= g.SharedBytes {
			return tiling, ""
		}
	}
	return abi.PlainTiling, "the GPU has too little shared memory"
}

func (l gemmLaunch) prepare(gpu *GPU) (Pass, error) {
	p := &l.params
	grid := cu.Grid{Blocks: l.tiling.Blocks(p), Threads: l.tiling.Threads, SharedBytes: l.tiling.SharedBytes()}
	gemm, err := gpu.oneLaunch(ptx.Variant{Entry: l.kernel + l.tiling.Suffix(), SharedBytes: grid.SharedBytes}, grid, abi.Bytes(p), l.method)
	gemm.Implementation = l.implementation
	if err != nil || !l.pack {
		return gemm, err
	}
	rows := int(p.Rows) + int(p.Columns)
	grid = cu.Grid{Blocks: ceilDiv(rows, abi.PackRows), Threads: abi.PackThreads}
	pack, err := gpu.oneLaunch(ptx.Variant{Entry: l.kernel + abi.PackSuffix}, grid, abi.Bytes(p), "")
	if err != nil {
		return Pass{}, err
	}

	packed, counts := rows*int(p.Pitch), 0
	if l.count {
		counts = rows * wordBytes
	}
	scratch, err := gpu.Alloc(cu.DeviceMemory, int64(packed+counts))
	if err != nil {
		return Pass{}, fmt.Errorf("packing its operands takes another %d bytes: %w", packed+counts, err)
	}
	// Both launches hold the memory of p, and so see this.
	p.PackedA, p.PackedB = scratch, scratch+cu.Ptr(p.Rows)*cu.Ptr(p.Pitch)
	if l.count {
		p.Counts = scratch + cu.Ptr(packed)
	}
	return Pass{
		Launch: func(s cu.Stream) error {
			if err := pack.Launch(s); err != nil {
				return err
			}
			return gemm.Launch(s)
		},
		Calls: pack.Calls + gemm.Calls, Method: l.method, Implementation: l.implementation,
		Close: func() error { return gpu.Free(cu.DeviceMemory, scratch) },
	}, nil
}
