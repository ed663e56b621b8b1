//go:build rigs

package workload

import (
	"math/rand/v2"
	"testing"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
)

func TestEmulatedGemms(t *testing.T) {
	e, r := emulate(t, "gemm.cu", "gemm_turing.cu", "gemm_ampere.cu"), rand.New(rand.NewPCG(7, 4))
	upTo := func(n int) int { return 1 + r.IntN(n) }
	// Between them, these are given every tiling.
	gpus := map[string]*GPU{
		"Volta": e.gpu(7, 0, voltaShared), "Turing": e.gpu(7, 5, 64<<10), "A100": e.gpu(8, 0, 163<<10),
		"Ada": e.gpu(8, 9, 99<<10), "Hopper": e.gpu(9, 0, 227<<10),
	}
	for _, name := range []string{"Volta", "Turing", "A100", "Ada", "Hopper"} {
		gpu := gpus[name]
		t.Run(name, func(t *testing.T) {
			// both runs each GEMM with rows of about so many bytes.
			both := func(rows, columns, rowBytes, spare int, filled, checked int64) {
				for _, work := range []Work{
					BGemm{M: rows, K: columns, Bits: 8*rowBytes - spare}, Gemm{M: rows, N: columns, K: rowBytes / 2, Own: true},
				} {
					runEnds(t, gpu, work, work.OnGPU, randomInput(r, work), filled, checked)
				}
			}
			e.lastBlocks = 0
			both(1, 1, 2, 15, everything, everything)
			both(128, 256, 256, 0, everything, everything)
			// This goes round the ring of stages twice.
			both(70, 72, 1168, 1, everything, everything)
			for i := range 8 {
				columns, rowBytes := upTo(300), 2*upTo(200)
				if i%2 == 0 {
					columns = ceilDiv(columns, 8) * 8
				}
				if i%4 < 2 {
					rowBytes = ceilDiv(rowBytes, abi.ChunkBytes) * abi.ChunkBytes
				}
				both(upTo(200), columns, rowBytes, r.IntN(16), everything, everything)
			}

			// The last group of rows of tiles is short.
			grouped := Gemm{M: 300, N: 264, K: 8, Own: true}
			runEnds(t, gpu, grouped, func(gpu *GPU, inputs []cu.Ptr, output cu.Ptr) (Pass, error) {
				l := grouped.launch(gpu, inputs, output)
				l.params.Group = 2
				return l.prepare(gpu)
			}, randomInput(r, grouped), everything, everything)

			// A, its packed form and the output each pass 2^32 bytes, and the output 2^31 elements.
			e.lastBlocks = 3
			both(1<<26+5, 40, 66, 3, 1<<14, 1<<10)
		})
	}
}
