//go:build gpu

package workload

import (
	"fmt"
	"testing"

	"github.com/go-transferbench/transferbench/internal/cuda/ptx"
)

// These benchmarks sweep what the launchers of relu and avgpool leave to tuning:
//
//	./workload.test -test.run '^$' -test.bench 'Relu|AvgPool' -test.benchtime 5x

// cachings are the ways to load and store that are worth trying.
var cachings = []struct {
	name          string
	loads, stores ptx.Access
}{{"streaming", ptx.Streaming, ptx.Streaming}, {"plain-loads", ptx.Plain, ptx.Streaming}, {"plain", ptx.Plain, ptx.Plain}}

func BenchmarkRelu(b *testing.B) {
	for _, size := range []struct{ mebibytes, passes int }{{16, 200}, {1024, 4}} {
		b.Run(fmt.Sprint(size.mebibytes, "M"), func(b *testing.B) {
			r := Relu{Elements: int64(size.mebibytes) << 20, ThreadBytes: 16, BlockThreads: 256}
			s := newSweep(b, r)
			s.try(b, "default", size.passes, func() (Pass, error) { return r.OnGPU(s.GPU, s.in, s.out) })
			for _, r.ThreadBytes = range []int{4, 8, 16} {
				for _, r.BlockThreads = range []int{64, 128, 256, 512} {
					for _, c := range cachings {
						name := fmt.Sprintf("bytes=%d/threads=%d/%s", r.ThreadBytes, r.BlockThreads, c.name)
						s.try(b, name, size.passes, func() (Pass, error) { return r.tuned(s.GPU, s.in[0], s.out, c.loads, c.stores) })
					}
				}
			}
		})
	}
}

func BenchmarkAvgPool(b *testing.B) {
	const passes = 10
	for _, shape := range []AvgPool{square(32*64, 224, 224, 2, 2), square(32*64, 224, 224, 3, 1)} {
		eachKind(shape, func(a AvgPool) {
			b.Run(fmt.Sprintf("window=%d/%s/backward=%v", a.WindowH, a.Element, a.Backward), func(b *testing.B) {
				s := newSweep(b, a)
				s.try(b, "default", passes, func() (Pass, error) { return a.OnGPU(s.GPU, s.in, s.out) })
				for _, rows := range []int{4, 8} {
					for _, threads := range []int{64, 128, 224, 256, 448} {
						for _, c := range cachings {
							name := fmt.Sprintf("rows=%d/threads=%d/%s", rows, threads, c.name)
							s.try(b, name, passes, func() (Pass, error) {
								return a.tuned(s.GPU, s.in[0], s.out, stripTuning{rows, threads, c.loads, c.stores})
							})
						}
					}
				}
			})
		})
	}
}
