package abi

import "fmt"

// The GEMM kernels, which all take GemmParams. Their side is in
// internal/cuda/ptx/kernels/gemm_common.h. An entry's name is one of these two names, then PackSuffix or a [Tiling.Suffix].
const (
	BGemmKernel = "bgemm"
	GemmKernel  = "gemm"
	// PackSuffix is for the kernel that reads A and B, and writes PackedA, PackedB and Counts.
	// The others read those three alone, and write C.
	PackSuffix = "_pack"
)

const (
	// PackThreads is the size of a packing kernel's block.
	PackThreads = 128
	// PackRows is how many rows it packs, counted through both operands.
	PackRows = 32
	// ChunkBytes is what a thread loads at once, and so the alignment of a packed row.
	ChunkBytes = 16
	// MaxGemmSide bounds Rows, Columns and Pitch, so that the kernels' 32-bit indices cannot wrap.
	MaxGemmSide = 1<<31 - 1
)

// GemmParams is the parameter of all the kernels of one GEMM.
type GemmParams struct {
	// For gemm, A is Rows × Depth, B is Columns × Depth and C is Rows × Columns, in bfloat16.
	// For bgemm, with L words to hold Depth bits, A is Rows × L, B is L × Columns, and C is float32.
	A, B, C uint64
	// PackedA has Rows rows of Pitch bytes and PackedB has Columns: the Depth values of each, then zeros.
	// Where a gemm's A and B have that form, these are A and B, and nothing is packed.
	PackedA, PackedB uint64
	// Counts, for bgemm, has 32 bits for each row of PackedA and then of PackedB: how many of its bits are set.
	Counts               uint64
	Rows, Columns, Depth uint32
	Pitch                uint32
	// Group is how many rows of tiles the blocks go down before they move one column on.
	Group uint32
	_     uint32
}

// A Tiling is the shape of a kernel in which each block computes one tile of C.
type Tiling struct {
	Rows, Columns, Threads int
	// Stages is how many slices of its operands a block keeps in shared memory. It is 0 for [PlainTiling].
	Stages int
}

// The tilings. All but the first use the tensor cores.
var (
	PlainTiling = Tiling{64, 64, 256, 0}
	// TuringTiling is for bgemm alone, on compute capability 7.5.
	TuringTiling = Tiling{128, 128, 128, 2}
	// AmpereTilings need compute capability 8.0. They go from the most shared memory to the least.
	AmpereTilings = []Tiling{{128, 256, 256, 4}, {128, 256, 256, 3}, {128, 128, 128, 3}}
	// AmpereBinaryTilings are those that bgemm has. It spends long on writing its results,
	// so it gains from an SM that holds two small blocks, of which one can multiply meanwhile.
	AmpereBinaryTilings = AmpereTilings[2:]
)

// Suffix ends the name of the tiling's entry.
func (t Tiling) Suffix() string {
	if t.Stages == 0 {
		return "_plain"
	}
	return fmt.Sprintf("_%dx%d_s%d", t.Rows, t.Columns, t.Stages)
}

// Blocks returns the size of the grid.
func (t Tiling) Blocks(p *GemmParams) int {
	return (int(p.Rows) + t.Rows - 1) / t.Rows * ((int(p.Columns) + t.Columns - 1) / t.Columns)
}

// SharedBytes returns the dynamic shared memory of a block.
func (t Tiling) SharedBytes() int {
	const sliceBytes, plainSliceBytes = 128, 64
	return (t.Rows + t.Columns) * max(t.Stages*sliceBytes, plainSliceBytes)
}
