package workload

import (
	"cmp"
	"fmt"

	"github.com/go-transferbench/transferbench/internal/cuda/cublas"
	"github.com/go-transferbench/transferbench/transfer"
)

// mostDepth is the K at which the tolerance of the check reaches a twelfth of a typical result.
const mostDepth = 1 << 18

func (g Gemm) Describe() Description {
	d := Description{Name: "gemm", Unit: "TFLOP", Parameters: []Parameter{{"m", g.M}, {"n", g.N}, {"k", g.K}}}
	if g.impossible() == "" {
		m, n, k := int64(g.M), int64(g.N), int64(g.K)
		d.Bytes = 2 * (m*k + n*k + m*n)
		d.Amount = 2 * float64(m) * float64(n) * float64(k) / 1e12
	}
	return d
}

func (g Gemm) Refusal(gpu *transfer.GPU) string {
	switch refusal := g.impossible(); {
	case refusal != "":
		return refusal
	case gpu == nil:
		return "gemm needs a GPU's tensor cores, and does not run on a CPU"
	}
	return ""
}

// impossible is the refusal that holds on any processor.
func (g Gemm) impossible() string {
	if g.K > mostDepth {
		return fmt.Sprintf("K must be at most %d for sums in float32 to be close enough to check, not %d", mostDepth, g.K)
	}
	return cmp.Or(
		outside("M", g.M, mostExtent), outside("N", g.N, mostExtent), outside("K", g.K, mostDepth), oversized("the product", g.M, g.N, 2),
	)
}

func (g Gemm) Operands() Operands {
	m, n, k := int64(g.M), int64(g.N), int64(g.K)
	o := Operands{Inputs: []Input{BFloat16.input(m * k), BFloat16.input(n * k)}, OutputBytes: wholeWords(2 * m * n)}
	if packed := int64(pitch(2 * g.K)); packed != 2*k {
		o.ScratchBytes = (m + n) * packed
	}
	if !g.Own {
		o.ScratchBytes = max(o.ScratchBytes, cublas.MaxWorkspaceBytes)
	}
	return o
}

// OnCPU is never called, since Refusal turns a CPU away.
func (Gemm) OnCPU([][]byte, []byte, int, int) { panic("gemm does not run on a CPU") }
