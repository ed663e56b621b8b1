package abi

import "math/bits"

// AvgPoolKernel begins the names of the kernels that take AvgPoolParams, whose side of the structs is in
// internal/cuda/ptx/kernels/avgpool.h. The name goes on with _f32 or _bf16, and then with
//
//   - _any, for the kernel that takes every shape in both directions, or
//   - _forward or _backward and such as _k3_s1_r8, for a strip kernel. That takes only square windows
//     of size k and stride s, over rows of whole AvgPoolChunks. A strip is r rows of one plane.
const AvgPoolKernel = "avgpool"

const (
	// AvgPoolChunk is the bytes of each row of a strip that fall to one thread.
	AvgPoolChunk = 16
	// AvgPoolLine is the alignment that a strip kernel's shared memory has in common with the pooled tensor.
	AvgPoolLine = 128
	// AvgPoolMaxThreads is the largest block.
	AvgPoolMaxThreads = 512
	// AvgPoolDepth is the outputs that each team of the kernel for any shape computes.
	AvgPoolDepth = 8
)

// AvgPoolParams is the parameter of one pass, which one launch computes whole. Sums are in float32, and
// bfloat16 results are rounded to the nearest, ties to even. The data must be finite.
type AvgPoolParams struct {
	// Input is the whole tensor and Output the pooled one, or the reverse if Backward.
	// Both are aligned to AvgPoolLine, and no byte past the last element is touched.
	Input, Output    uint64
	Planes           uint64
	Height, Width    uint32
	PooledH, PooledW uint32
	WindowH, WindowW uint32
	StrideH, StrideW Divisor
	// ElementBytes is 4 for float32 and 2 for bfloat16. Backward is 0 or 1.
	ElementBytes, Backward uint32
	// Scale multiplies each sum. It is 1 over the window's area.
	Scale float32

	// The other fields divide the work. A plane has Down rows of Across items: strips of chunks,
	// or for any shape, rows of the output's elements.
	Down, Across Divisor
	// BlockStrips is the strips in a block of a strip kernel.
	BlockStrips uint32
	// Lanes is the threads in a team of the kernel for any shape: a power of two, and at most a warp.
	Lanes uint32
	_     uint32
}

// A Divisor lets a kernel divide by multiplying: for any 32-bit n, n / Value is (n × Factor >> 32 + n) >> Shift.
type Divisor struct{ Value, Factor, Shift uint32 }

// DivideBy takes a value from 1 to 2^31.
func DivideBy(value uint32) Divisor {
	shift := bits.Len32(value - 1)
	return Divisor{Value: value, Factor: uint32((1<<shift-uint64(value))<<32/uint64(value) + 1), Shift: uint32(shift)}
}
