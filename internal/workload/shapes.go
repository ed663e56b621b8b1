package workload

import "encoding/gob"

func init() {
	for _, work := range []Work{Relu{}, AvgPool{}, BGemm{}, Gemm{}} {
		gob.Register(work)
	}
}

// Names lists the workloads.
func Names() []string { return []string{"relu", "avgpool", "bgemm", "gemm"} }

// Load returns the shape in which a workload runs beside transfers, or nil for an unknown name.
// Each fills the GPU, is far larger than its cache, and takes under 1 GB.
func Load(name string) Work {
	return map[string]Work{
		"relu": Relu{Elements: 1 << 28, ThreadBytes: 16, BlockThreads: 256},
		"avgpool": AvgPool{
			Batch: 32, Channels: 64, Height: 224, Width: 224, WindowH: 3, WindowW: 3, StrideH: 1, StrideW: 1, Element: Float32,
		},
		"bgemm": BGemm{M: 8192, K: 8192, Bits: 8192},
		"gemm":  Gemm{M: 8192, N: 8192, K: 8192},
	}[name]
}

// Benchmarked lists the shapes on which the workloads are compared with PyTorch.
func Benchmarked() []Work {
	works := []Work{Relu{1 << 24, 16, 256}, Relu{1 << 30, 16, 256}}
	for _, element := range []Element{Float32, BFloat16} {
		for _, backward := range []bool{false, true} {
			works = append(works, AvgPool{32, 64, 224, 224, 2, 2, 2, 2, element, backward}, AvgPool{32, 64, 224, 224, 3, 3, 1, 1, element, backward})
		}
	}
	return append(works, BGemm{M: 8192, K: 8192, Bits: 8192}, Gemm{M: 16384, N: 16384, K: 16384})
}
