package workload

import (
	"context"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/go-transferbench/transferbench/transfer"
)

// Check is exact. Where it must sample, [BGemm.screen] still sees any wrong element.
func (b BGemm) Check(ctx context.Context, given CheckInput) (*transfer.Mismatch, error) {
	p := b.reference(given)
	return p.verdict(p.check(ctx, b.screen))
}

// reference clears the unused bits of its vectors, so that they never differ.
func (b BGemm) reference(given CheckInput) *matrixCheck[uint32] {
	words := (b.Bits-1)/32 + 1
	vector := func(input, apart, step int) func([]uint32, int64) {
		return func(into []uint32, i int64) {
			for l := range into {
				into[l] = given.Inputs[input].Word(uint64(i*int64(apart) + int64(l*step)))
			}
			into[words-1] &= uint32(uint64(1)<<(b.Bits-32*(words-1)) - 1)
		}
	}
	return &matrixCheck[uint32]{
		checker: newChecker(given, wordBytes, b.M, b.K), width: int64(b.K), depth: words,
		row: vector(0, words, 1), column: vector(1, 1, b.K), generateCost: 3, dotCost: 0.7,
		dot: func(row, column []uint32) float64 {
			negative := 0
			for l, word := range column[:len(row)] {
				negative += bits.OnesCount32(row[l] ^ word)
			}
			return float64((b.Bits - negative) - negative)
		},
	}
}

// screen is Freivalds' test: it compares C·r with A·(B·r) for a random r, modulo 2^64, and returns the first
// row that differs. A wrong row escapes once in 2^39 times at most. Shapes above about 32768 cubed are left out.
func (b BGemm) screen(ctx context.Context, p *matrixCheck[uint32]) ([]rectangle, error) {
	const maxTerms, maxSide, jobTerms = 1 << 32, 1 << 24, 1 << 20
	m, k, n := float64(b.M), float64(b.K), float64(b.Bits)
	if m*n+n*k+m*k > maxTerms || max(m, k) > maxSide {
		return nil, nil
	}
	r := make([]uint64, b.K)
	for j := range r {
		r[j] = rand.Uint64()
	}
	// signed returns x for a low bit of 1, and -x for 0.
	signed := func(bit uint32, x uint64) uint64 { return (2*uint64(bit&1) - 1) * x }

	br := make([]uint64, 32*p.depth)
	err := p.inParallel(ctx, p.depth, func(*checkWorker) func(int) {
		return func(l int) {
			var sums [32]uint64
			for j, weight := range r {
				word := p.given.Inputs[1].Word(uint64(l*b.K + j))
				for bit := range sums {
					sums[bit] += signed(word>>bit, weight)
				}
			}
			copy(br[32*l:], sums[:])
		}
	})
	if err != nil {
		return nil, err
	}

	differs, rows := make([]bool, b.M), max(1, jobTerms/(b.Bits+b.K))
	err = p.inParallel(ctx, (b.M+rows-1)/rows, func(w *checkWorker) func(int) {
		row := make([]uint32, p.depth)
		return func(job int) {
			end := min((job+1)*rows, b.M)
			w.upcoming = interval{int64(job*rows) * p.width, int64(end) * p.width}
			for i := job * rows; i < end; i++ {
				p.row(row, int64(i))
				var difference uint64
				for bit, x := range br[:b.Bits] {
					difference += signed(row[bit>>5]>>(bit&31), x)
				}
				possible := true
				for j, weight := range r {
					c, _ := w.element(int64(i*b.K + j))
					possible = possible && math.Abs(c) <= n && c == float64(int64(c))
					difference -= uint64(int64(c)) * weight
				}
				differs[i] = difference != 0 || !possible
			}
		}
	})
	if i := int64(slices.Index(differs, true)); i >= 0 {
		return []rectangle{{interval{i, i + 1}, interval{0, p.width}}}, err
	}
	return nil, err
}
