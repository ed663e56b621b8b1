package abi

// ReluKernel computes max(x, 0) of each int8. It takes ReluParams, and has the suffix _w1, _w2 or _w4
// for the 32-bit words in one access. Its side of the struct is in internal/cuda/ptx/kernels/relu.cu.
const ReluKernel = "relu"

// ReluParams is the parameter of one pass. Thread t of the grid makes access t, and the last may be short.
type ReluParams struct {
	// Input and Output are aligned to an access. No byte past Elements is touched in either.
	Input, Output uint64
	Elements      uint64
}
