package workload

import (
	"cmp"
	"fmt"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/transfer"
)

// BGemm is the product of an M × L and an L × K matrix of 32-bit words, whose bits stand for -1 (0)
// and +1 (1). Only the first Bits of a row count, low bits first, and L is the fewest words that hold
// them. The output is the M × K exact dot products, as float32.
type BGemm struct{ M, K, Bits int }

// maxBits is the last of the run of whole numbers that float32 holds.
const maxBits = 1 << 24

// Words returns L.
func (b BGemm) Words() int { return (b.Bits + 31) / 32 }

func (b BGemm) Describe() Description {
	d := Description{Name: "bgemm", Unit: "TOP", Parameters: []Parameter{{"m", b.M}, {"k", b.K}, {"bits", b.Bits}}}
	if b.Refusal(nil) == "" {
		operands := b.Operands()
		d.Bytes = operands.Inputs[0].Bytes + operands.Inputs[1].Bytes + operands.OutputBytes
		// A pair of bits counts as a multiplication and an addition, as in any other GEMM.
		d.Amount = 2 * float64(b.M) * float64(b.K) * float64(b.Bits) / 1e12
	}
	return d
}

func (b BGemm) Refusal(*transfer.GPU) string {
	if b.Bits > maxBits {
		return fmt.Sprintf("the number of bits must be at most %d for float32 to hold the results exactly, not %d", maxBits, b.Bits)
	}
	return cmp.Or(
		outside("M", b.M, maxExtent), outside("K", b.K, maxExtent), outside("the number of bits", b.Bits, maxBits),
		oversized("A", b.M, b.Words(), wordBytes), oversized("B", b.Words(), b.K, wordBytes), oversized("C", b.M, b.K, wordBytes),
	)
}

// Operands leaves every bit random, so that a kernel which counts the unused ones is wrong.
func (b BGemm) Operands() Operands {
	m, k, l := int64(b.M), int64(b.K), int64(b.Words())
	return Operands{
		Inputs: []Input{{Bytes: m * l * wordBytes}, {Bytes: l * k * wordBytes}}, OutputBytes: m * k * wordBytes,
		// Each packed row has a count.
		ScratchBytes: (m + k) * int64(pitch(b.Words()*wordBytes)+wordBytes),
	}
}

// OnGPU packs in every pass, since B comes with the words of a column far apart.
func (b BGemm) OnGPU(gpu *GPU, inputs []cu.Ptr, output cu.Ptr) (Pass, error) {
	return b.launch(gpu, inputs, output).prepare(gpu)
}

func (b BGemm) launch(gpu *GPU, inputs []cu.Ptr, output cu.Ptr) gemmLaunch {
	l := gemmLaunch{
		kernel: abi.BGemmKernel, params: gemmParams(inputs, output, b.M, b.K, b.Bits, b.Words()*wordBytes),
		pack: true, count: true, method: "one-bit tensor cores",
	}
	var lack string
	switch {
	case gpu.Major == 7 && gpu.Minor == 5:
		l.tiling = abi.TuringTiling
	case gpu.Major > 9:
		// From Blackwell on, the compiler only imitates the instruction.
		l.tiling, lack = abi.PlainTiling, noTensorCores
	default:
		l.tiling, lack = gpu.ampereTiling(abi.AmpereBinaryTilings)
	}
	if lack != "" {
		l.method = "popc without tensor cores, since " + lack
	}
	return l
}
