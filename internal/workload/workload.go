// Package workload has the computations that a GPU can run by themselves or beside
// transfers: what each one computes, its kernels, and how its result is checked.
//
// The engine runs a [Work] as it does a transfer: it fills the inputs, poisons the
// output, times passes behind the start gate, and then asks for the check.
// All tensors and matrices are dense and in row-major order.
package workload

import (
	"context"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/partition"
	"github.com/go-transferbench/transferbench/internal/verify"
	"github.com/go-transferbench/transferbench/transfer"
)

// Work is a workload with its shape. It is plain data, which can be sent to another rank.
type Work interface {
	Describe() Description
	// Refusal names what is impossible about the shape on a GPU, or on a CPU for nil. It is "" if nothing is.
	// The other methods but Describe may be called only then.
	Refusal(gpu *transfer.GPU) string
	Operands() Operands

	// OnGPU prepares passes over buffers that are aligned to 256 bytes, and whose inputs are filled.
	OnGPU(gpu *GPU, inputs []cu.Ptr, output cu.Ptr) (Pass, error)
	// OnCPU computes one of so many parts of the output, and allocates nothing.
	OnCPU(inputs [][]byte, output []byte, part, parts int)

	// Check compares the output with a reference that shares no code with what computed it.
	// The Mismatch is nil if all is right, and leaves Mem to the caller.
	Check(ctx context.Context, given CheckInput) (*transfer.Mismatch, error)
}

// A Task is a workload, and the GPU (executor G) or NUMA node (executor C) that runs it.
type Task struct {
	Exe  transfer.Exe
	Work Work
}

// Description is what a report needs to know of a workload, whether or not it runs.
type Description struct {
	Name       string
	Parameters []Parameter
	// Bytes is what one pass must read and write. Amount is its work in Unit, which a
	// rate is so much of in a second: "GB", "TOP" or "TFLOP".
	Bytes  int64
	Amount float64
	Unit   string
}

// A Parameter is one part of a shape. Its value is a number or a string.
type Parameter struct {
	Name  string
	Value any
}

// Operands are the buffers of a workload. Their sizes are rounded up to whole words.
type Operands struct {
	Inputs      []Input
	OutputBytes int64
	// ScratchBytes is the most that OnGPU allocates for itself.
	ScratchBytes int64
}

// An Input holds random words, under an overlay that makes them fit values.
type Input struct {
	Bytes   int64
	Overlay []verify.Mask
}

// PoisonWord fills an output before it is computed. It is negative as int8 and NaN as any float, which no result is.
const PoisonWord = 0xFFFFFFFF

// A Pass computes the whole output once. Every pass must give the same bits, since the engine compares
// their digests: no kernel may add floats with atomics, or in an order that depends on timing.
type Pass struct {
	// Launch queues it without blocking, and without loading anything. Calls counts the driver calls that it makes.
	Launch func(cu.Stream) error
	Calls  int
	// Method says in a few words what computes it, such as "cuBLASLt 12.9".
	Method         string
	Implementation transfer.Implementation
	// Close, if set, releases what the pass holds. No launch is running then.
	Close func() error
}

// CheckInput is what a check goes by.
type CheckInput struct {
	// Inputs give each word of each input, so that none has to be read back.
	Inputs []verify.Pattern
	// Present lists the parts of the output that exist: all of it, except on a simulated machine.
	Present []partition.Slice
	// Read copies from within one of those parts. It is for one goroutine at a time.
	Read func(into []byte, offset int64) error
	// Brief asks for a sample that takes some milliseconds, since the check follows each of many tests.
	Brief bool
}
