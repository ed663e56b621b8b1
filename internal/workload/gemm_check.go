package workload

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/go-transferbench/transferbench/transfer"
)

// Check allows the rounding to bfloat16, and K·√K·2^-22 for the sum: 0.5 at K = 16384, where a typical result is 100.
//
// Tensor cores truncate where they add, so errors need not cancel, and each of K additions may lose 2^-23 of
// a partial sum. The terms have random signs and a root mean square of 0.78, so in any order, split or not, partial
// sums stay well under 2√K on average. Partial sums that are kept as bfloat16 do not pass.
func (g Gemm) Check(ctx context.Context, given CheckInput) (*transfer.Mismatch, error) {
	p := g.reference(given)
	return p.verdict(p.check(ctx, g.screen))
}

// reference is exact, since the inputs are small multiples of 2^-10.
func (g Gemm) reference(given CheckInput) *matrixCheck[float64] {
	vector := func(input int) func([]float64, int64) {
		return func(into []float64, i int64) { BFloat16.generate(into, &given.Inputs[input], i*int64(g.K)) }
	}
	return &matrixCheck[float64]{
		checker: newChecker(given, BFloat16.Bytes(), g.M, g.N), width: int64(g.N), depth: g.K,
		row: vector(0), column: vector(1), dot: dotProduct, generateCost: 2, dotCost: 0.5,
		slack: math.Pow(float64(g.K), 1.5) * 0x1p-22,
	}
}

func dotProduct(x, y []float64) float64 {
	var a, b, c, d float64
	for ; len(x) >= 4 && len(y) >= 4; x, y = x[4:], y[4:] {
		a, b, c, d = a+x[0]*y[0], b+x[1]*y[1], c+x[2]*y[2], d+x[3]*y[3]
	}
	for k := range x {
		a += x[k] * y[k]
	}
	return a + b + c + d
}

// screen reads the whole output, and returns the few tiles whose checksums are furthest off. Only their
// elements can then fail the check, so it raises no false alarm.
//
// A tile's checksum is u·C·v for random signs u and v, which should be (u·A)·(v·B). The roundings of a tile of
// side T blur that by about T/600 of a typical element. So the screen finds any NaN or infinity, and one error of
// eight times the blur: at 16384 cubed T is 64, and that is an element off by its own typical size. Many smaller errors
// in a tile count as the root of their sum of squares, give or take chance. A rare wrong low bit is beyond it, and
// is found only if it is sampled. Shapes above about 18000 cubed are left out.
func (g Gemm) screen(ctx context.Context, p *matrixCheck[float64]) ([]rectangle, error) {
	const maxTerms, maxMultiplications, maxHeld = 1 << 30, 1 << 30, 1 << 23
	if m, n, k := float64(g.M), float64(g.N), float64(g.K); m*k+n*k+m*n > maxTerms {
		return nil, nil
	}
	side := 8
	bands := func(extent int) int { return (extent + side - 1) / side }
	for bands(g.M)*bands(g.N)*g.K > maxMultiplications || (bands(g.M)+bands(g.N))*g.K > maxHeld {
		side *= 2
	}
	band := func(n, extent int) interval { return interval{int64(n * side), int64(min((n+1)*side, extent))} }
	suspects := min(max(maxMultiplications/(side*side*g.K), 1), 4)
	u, v := randomSigns(), randomSigns()

	vB := make([]float64, bands(g.N)*g.K)
	err := p.inParallel(ctx, bands(g.N), func(*checkWorker) func(int) {
		scratch := make([]float64, g.K)
		return func(n int) { addVectors(vB[n*g.K:][:g.K], scratch, p.column, band(n, g.N), v) }
	})
	if err != nil {
		return nil, err
	}

	type tile struct {
		rectangle
		off float64
	}
	var worst []tile
	err = p.inParallel(ctx, bands(g.M), func(reader *checkWorker) func(int) {
		uA, scratch, sums := make([]float64, g.K), make([]float64, g.K), make([]float64, bands(g.N))
		return func(m int) {
			rows := band(m, g.M)
			reader.upcoming = interval{rows.from * p.width, rows.to * p.width}
			clear(uA)
			clear(sums)
			addVectors(uA, scratch, p.row, rows, u)
			for i := rows.from; i < rows.to; i++ {
				for n := range sums {
					var sum float64
					for columns := band(n, g.N); columns.count() > 0; columns.from++ {
						c, _ := reader.element(i*p.width + columns.from)
						sum += c * v.at(columns.from)
					}
					sums[n] += sum * u.at(i)
				}
			}
			for n := range sums {
				sums[n] -= dotProduct(uA, vB[n*g.K:][:g.K])
			}
			p.mu.Lock()
			defer p.mu.Unlock()
			for n, off := range sums {
				// The order of cmp puts NaN first, and then the largest distance.
				if off = -math.Abs(off); len(worst) < suspects || cmp.Less(off, worst[suspects-1].off) {
					worst = append(worst[:min(len(worst), suspects-1)], tile{rectangle{rows, band(n, g.N)}, off})
					slices.SortFunc(worst, func(x, y tile) int { return cmp.Compare(x.off, y.off) })
				}
			}
		}
	})
	var rectangles []rectangle
	for _, t := range worst {
		rectangles = append(rectangles, t.rectangle)
	}
	return rectangles, err
}

// signs is a cycle of ±1.
type signs [1024]float64

func randomSigns() *signs {
	var s signs
	for i := range s {
		s[i] = float64(2*rand.IntN(2) - 1)
	}
	return &s
}

func (s *signs) at(i int64) float64 { return s[uint64(i)%uint64(len(s))] }

// addVectors adds some rows of an input to sum, each with its sign.
func addVectors(sum, scratch []float64, generate func([]float64, int64), rows interval, s *signs) {
	for i := rows.from; i < rows.to; i++ {
		generate(scratch, i)
		sign := s.at(i)
		for k, x := range scratch[:len(sum)] {
			sum[k] += sign * x
		}
	}
}
