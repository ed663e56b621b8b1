//go:build gpu

package workload

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
)

// The benchmarks sweep what the launchers of the GEMMs leave to tuning:
//
//	./workload.test -test.run '^$' -test.bench Gemm -test.benchtime 2x

// tiled is a GEMM whose tiling a test can choose.
type tiled interface {
	Work
	launch(gpu *GPU, inputs []cu.Ptr, output cu.Ptr) gemmLaunch
}

func (s *sweep) tiled(tiling abi.Tiling, group uint32) func() (Pass, error) {
	return func() (Pass, error) {
		l := s.work.(tiled).launch(s.GPU, s.in, s.out)
		l.tiling, l.params.Group = tiling, group
		return l.prepare(s.GPU)
	}
}

// Hopper can run the kernels of older GPUs too, though it is never given them.
func TestEveryTilingAgreesWithTheReference(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 5))
	newSweep(t, BGemm{M: 1, K: 1, Bits: 1}) // keeps the context, and so spares starting it for each shape
	for i := range 8 {
		rows, columns, depth := 1+r.IntN(700), 1+r.IntN(700), 1+r.IntN(900)
		if i%2 == 0 {
			columns = ceilDiv(columns, 8) * 8
		}
		if i%4 < 2 {
			depth = ceilDiv(depth, 8) * 8
		}
		for _, work := range []tiled{BGemm{M: rows, K: columns, Bits: 16*depth - r.IntN(16)}, Gemm{M: rows, N: columns, K: depth}} {
			t.Run(fmt.Sprintf("%+v", work), func(t *testing.T) {
				s, tilings := newSweep(t, work), append([]abi.Tiling{abi.PlainTiling}, abi.AmpereTilings...)
				if _, binary := work.(BGemm); binary {
					tilings = append([]abi.Tiling{abi.PlainTiling, abi.TuringTiling}, abi.AmpereBinaryTilings...)
				}
				for _, tiling := range tilings {
					t.Run(tiling.Suffix(), func(t *testing.T) {
						if _, err := s.batch(s.begin(t, s.tiled(tiling, uint32(1+i))), 1); err != nil {
							t.Fatal(err)
						}
						s.mustAgree(t, false)
					})
				}
			})
		}
	}
}

// The other tests would pass with our own kernel in its place.
func TestGemmGoesThroughTheLibrary(t *testing.T) {
	for _, work := range []Gemm{{M: 520, N: 264, K: 1032}, {M: 33, N: 17, K: 65}, {M: 16, N: 24, K: 1 << 16}} {
		s := newSweep(t, work)
		pass := s.begin(t, func() (Pass, error) { return work.OnGPU(s.GPU, s.in, s.out) })
		if _, err := s.batch(pass, 1); err != nil || !strings.HasPrefix(pass.Method, "cuBLASLt ") {
			t.Fatalf("%+v ran by %s: %v", work, pass.Method, err)
		}
		s.mustAgree(t, false)
	}
}

func sweepTilings(b *testing.B, work tiled, tilings []abi.Tiling, passes int) {
	s := newSweep(b, work)
	// The first of these also warms the GPU.
	for range 2 {
		s.try(b, "default", passes, func() (Pass, error) {
			pass, err := work.OnGPU(s.GPU, s.in, s.out)
			b.Log(pass.Method)
			return pass, err
		})
	}
	for _, tiling := range tilings {
		for _, group := range []uint32{4, 8, 16, 32} {
			s.try(b, fmt.Sprintf("tiling=%s/group=%d", tiling.Suffix()[1:], group), passes, s.tiled(tiling, group))
		}
	}
}

func BenchmarkBGemm(b *testing.B) {
	sweepTilings(b, BGemm{M: 8192, K: 8192, Bits: 8192}, abi.AmpereBinaryTilings, 50)
}

// A batch is long enough for the power limit to set the clock, as it does in a real run.
func BenchmarkGemm(b *testing.B) {
	sweepTilings(b, Gemm{M: 16384, N: 16384, K: 16384}, abi.AmpereTilings, 20)
}
