package workload

import (
	"context"
	"iter"
	"math"
	"slices"

	"github.com/go-transferbench/transferbench/internal/verify"
	"github.com/go-transferbench/transferbench/transfer"
)

// A total is a sum in float64, with what bounds the error of the same sum in float32.
type total struct {
	sum, magnitudes float64
	terms           int
}

func (t total) plus(x float64) total {
	return total{t.sum + x, t.magnitudes + math.Abs(x), t.terms + 1}
}

// slack allows for adding in any order, and for dividing before or after, or by a rounded reciprocal.
// Each rounding is off by at most 2^-24 of the sum of the magnitudes. Those of a long sum of random signs
// come to less than one such on average, since its partial sums are small and their errors cancel.
// So 32 are ample, and a term that is left out of a large window still shows.
func (t total) slack() float64 { return float64(min(t.terms+2, 32)) * 0x1p-24 * t.magnitudes }

// Check allows what [total.slack] and [auditor.expect] say, which is nothing where no window reaches.
func (p AvgPool) Check(ctx context.Context, evidence Evidence) (*transfer.Mismatch, error) {
	const compareCost, generateCost, addCost, rowCost = 12, 2, 2, 40
	pooledH, pooledW := (p.Height-p.WindowH)/p.StrideH+1, (p.Width-p.WindowW)/p.StrideW+1
	area := float64(p.WindowH) * float64(p.WindowW)
	// Each row of the output takes so many rows of the input, which have so many numbers.
	height, width, rows, numbers, reference := pooledH, pooledW, p.WindowH, p.Width, (*pooling).forward
	if p.Backward {
		height, width, rows, numbers, reference = p.Height, p.Width, min((p.WindowH-1)/p.StrideH+1, pooledH), pooledW, (*pooling).backward
	}
	cost := compareCost + float64(rows)*(rowCost+float64(numbers)*generateCost+float64(pooledW)*float64(p.WindowW)*addCost)/float64(width)

	a := newAudit(evidence, p.Element.Bytes(), p.Batch, p.Channels, height, width)
	row, plane := int64(width), int64(height)*int64(width)
	last := a.elements - plane
	runs := a.sample(cost, row-1, plane-row, plane-1, last, last+row-1, a.elements-row)
	return a.verdict(a.inParallel(ctx, len(runs), func(u *auditor) func(int) {
		s := &pooling{AvgPool: p, input: &evidence.Inputs[0], pooledH: pooledH, pooledW: pooledW}
		var totals []total
		return func(job int) {
			u.upcoming = runs[job]
			for i, to := runs[job].from, runs[job].to; i < to; {
				count := int(min(to-i, row-i%row))
				totals = slices.Grow(totals[:0], count)[:count]
				clear(totals)
				reference(s, totals, int(i/plane), int(i%plane/row), int(i%row))
				for _, t := range totals {
					u.expect(i, t.sum/area, t.slack()/area)
					i++
				}
			}
		}
	}))
}

// pooling is the reference. Forward and backward, it adds up the terms of some elements of one row of the output, from (y, x) on.
type pooling struct {
	AvgPool
	input            *verify.Pattern
	pooledH, pooledW int
	buffer           [1024]float64
}

// pieces yields the numbers of a row of the input between two columns, some at a time, with the column of the first.
func (s *pooling) pieces(rowStart, from, to int) iter.Seq2[int, []float64] {
	return func(yield func(int, []float64) bool) {
		for ; from < to; from += len(s.buffer) {
			piece := s.buffer[:min(to-from, len(s.buffer))]
			if s.Element.generate(piece, s.input, int64(rowStart+from)); !yield(from, piece) {
				return
			}
		}
	}
}

func (s *pooling) forward(totals []total, plane, y, x int) {
	end := x + len(totals)
	for row := y * s.StrideH; row < y*s.StrideH+s.WindowH; row++ {
		for first, piece := range s.pieces((plane*s.Height+row)*s.Width, x*s.StrideW, (end-1)*s.StrideW+s.WindowW) {
			for ox := max((first-s.WindowW)/s.StrideW, x); ox < end && ox*s.StrideW < first+len(piece); ox++ {
				left, t := ox*s.StrideW-first, totals[ox-x]
				for at := max(left, 0); at < min(left+s.WindowW, len(piece)); at++ {
					t = t.plus(piece[at])
				}
				totals[ox-x] = t
			}
		}
	}
}

// backward spreads the gradient of each window that is near over those of the elements that lie in it.
func (s *pooling) backward(totals []total, plane, y, x int) {
	from, to := max(x-s.WindowW, 0)/s.StrideW, min((x+len(totals))/s.StrideW+1, s.pooledW)
	for oy := max(y-s.WindowH, 0) / s.StrideH; oy < s.pooledH && oy*s.StrideH <= y; oy++ {
		if y >= oy*s.StrideH+s.WindowH {
			continue
		}
		for first, gradients := range s.pieces((plane*s.pooledH+oy)*s.pooledW, from, to) {
			for i, gradient := range gradients {
				left := (first+i)*s.StrideW - x
				for at := max(left, 0); at < min(left+s.WindowW, len(totals)); at++ {
					totals[at] = totals[at].plus(gradient)
				}
			}
		}
	}
}
