package workload

import (
	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
)

// OnGPU packs in every pass, since B comes with the words of a column far apart.
func (b BGemm) OnGPU(gpu *GPU, inputs []cu.Ptr, output cu.Ptr) (Pass, error) {
	return b.launch(gpu, inputs, output).prepare(gpu)
}

func (b BGemm) launch(gpu *GPU, inputs []cu.Ptr, output cu.Ptr) productLaunch {
	l := productLaunch{
		kernel: abi.BGemmKernel, params: productParams(inputs, output, b.M, b.K, b.Bits, b.Words()*wordBytes),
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
