package workload

import (
	"context"
	"iter"
	"math"
	"slices"

	"github.com/go-transferbench/transferbench/internal/verify"
	"github.com/go-transferbench/transferbench/transfer"
)

// A boundedSum is a sum in float64, with what bounds the error of the same sum in float32.
type boundedSum struct {
	sum, magnitudes float64
	terms           int
}

func (t boundedSum) plus(other boundedSum) boundedSum {
	return boundedSum{t.sum + other.sum, t.magnitudes + other.magnitudes, t.terms + other.terms}
}

// slack allows for adding in any order, and for dividing before or after, or by a rounded reciprocal.
// Each rounding is off by at most 2^-24 of the sum of the magnitudes. Those of a long sum of random signs
// come to less than one such on average, since its partial sums are small and their errors cancel.
// So 32 are ample, and a term that is left out of a large window still shows.
func (t boundedSum) slack() float64 { return float64(min(t.terms+2, 32)) * 0x1p-24 * t.magnitudes }

// Check allows what [boundedSum.slack] and [checkWorker.expect] say, which is nothing where no window reaches.
func (p AvgPool) Check(ctx context.Context, given CheckInput) (*transfer.Mismatch, error) {
	const compareCost, generateCost, addCost, rowCost = 12, 2, 2, 40
	pooledH, pooledW := (p.Height-p.WindowH)/p.StrideH+1, (p.Width-p.WindowW)/p.StrideW+1
	area := float64(p.WindowH) * float64(p.WindowW)
	// Each row of the output takes so many rows of the input, which have so many numbers.
	height, width, rows, numbers, reference := pooledH, pooledW, p.WindowH, p.Width, (*pooling).forward
	if p.Backward {
		height, width, rows, numbers, reference = p.Height, p.Width, min((p.WindowH-1)/p.StrideH+1, pooledH), pooledW, (*pooling).backward
	}
	cost := compareCost + float64(rows)*(rowCost+float64(numbers)*generateCost+float64(pooledW)*float64(p.WindowW)*addCost)/float64(width)

	c := newChecker(given, p.Element.Bytes(), p.Batch, p.Channels, height, width)
	row, plane := int64(width), int64(height)*int64(width)
	last := c.elements - plane
	runs := c.sample(cost, row-1, plane-row, plane-1, last, last+row-1, c.elements-row)
	return c.verdict(c.inParallel(ctx, len(runs), func(w *checkWorker) func(int) {
		s := &pooling{AvgPool: p, input: &given.Inputs[0], pooledH: pooledH, pooledW: pooledW}
		var sums []boundedSum
		return func(job int) {
			w.upcoming = runs[job]
			for i, to := runs[job].from, runs[job].to; i < to; {
				count := int(min(to-i, row-i%row))
				sums = slices.Grow(sums[:0], count)[:count]
				clear(sums)
				reference(s, sums, int(i/plane), int(i%plane/row), int(i%row))
				for _, t := range sums {
					w.expect(i, t.sum/area, t.slack()/area)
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
	numbers          [pieceColumns]float64
	columns          [pieceColumns]boundedSum
}

// pieceColumns bounds the memory that a wide row takes.
const pieceColumns = 512

// columnSums adds up some rows of an input that has so many columns. It yields the sums of the
// columns that lie between two, some at a time, with the number of the first.
func (s *pooling) columnSums(firstRow, rows, width, from, to int) iter.Seq2[int, []boundedSum] {
	return func(yield func(int, []boundedSum) bool) {
		for ; from < to && rows > 0; from += pieceColumns {
			count := min(to-from, pieceColumns)
			numbers, columns := s.numbers[:count], s.columns[:count]
			clear(columns)
			for row := firstRow; row < firstRow+rows; row++ {
				s.Element.generate(numbers, s.input, int64(row*width+from))
				for i, x := range numbers {
					columns[i] = columns[i].plus(boundedSum{x, math.Abs(x), 1})
				}
			}
			if !yield(from, columns) {
				return
			}
		}
	}
}

func (s *pooling) forward(sums []boundedSum, plane, y, x int) {
	end, stride, window := x+len(sums), s.StrideW, s.WindowW
	for first, columns := range s.columnSums(plane*s.Height+y*s.StrideH, s.WindowH, s.Width, x*stride, (end-1)*stride+window) {
		for ox := max((first-window)/stride, x); ox < end && ox*stride < first+len(columns); ox++ {
			left, t := ox*stride-first, sums[ox-x]
			for at := max(left, 0); at < min(left+window, len(columns)); at++ {
				t = t.plus(columns[at])
			}
			sums[ox-x] = t
		}
	}
}

// backward spreads the gradient of each window that is near over those of the elements that lie in it.
func (s *pooling) backward(sums []boundedSum, plane, y, x int) {
	stride, window := s.StrideW, s.WindowW
	from, to := max(x-window, 0)/stride, min((x+len(sums))/stride+1, s.pooledW)
	// The windows of these pooled rows reach row y.
	top, bottom := 0, min(y/s.StrideH+1, s.pooledH)
	if y >= s.WindowH {
		top = (y-s.WindowH)/s.StrideH + 1
	}
	for first, gradients := range s.columnSums(plane*s.pooledH+top, bottom-top, s.pooledW, from, to) {
		for i, gradient := range gradients {
			left := (first+i)*stride - x
			for at := max(left, 0); at < min(left+window, len(sums)); at++ {
				sums[at] = sums[at].plus(gradient)
			}
		}
	}
}
