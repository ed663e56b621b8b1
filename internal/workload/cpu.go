package workload

import (
	"encoding/binary"
	"math"
	"math/bits"
	"unsafe"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
)

// partOf returns the elements of one of so many parts. No two parts share a cache line.
func partOf(elements, part, parts int) (from, to int) {
	const unit = 64
	units := (elements + unit - 1) / unit
	edge := func(part int) int { return min(elements, unit*(units/parts*part+min(part, units%parts))) }
	return edge(part), edge(part + 1)
}

func (r Relu) OnCPU(inputs [][]byte, output []byte, part, parts int) {
	from, to := partOf(int(r.Elements), part, parts)
	in, out := inputs[0][from:to], output[from:to]
	for ; len(in) >= 32 && len(out) >= 32; in, out = in[32:], out[32:] {
		reluEight(in, out)
		reluEight(in[8:], out[8:])
		reluEight(in[16:], out[16:])
		reluEight(in[24:], out[24:])
	}
	for i, x := range in {
		out[i] = x &^ byte(int8(x)>>7)
	}
}

func reluEight(in, out []byte) {
	x := binary.LittleEndian.Uint64(in)
	binary.LittleEndian.PutUint64(out, x&^(x>>7&0x0101010101010101*0xFF))
}

// stored is the bits of a float32 or of a bfloat16.
type stored interface{ uint32 | uint16 }

func widen[S stored](x S) float32 {
	return math.Float32frombits(uint32(x) << (32 - 8*unsafe.Sizeof(x)))
}

// narrow rounds a finite number to the nearest, and a tie to the even one.
func narrow[S stored](x float32) S {
	word := math.Float32bits(x)
	if unsafe.Sizeof(S(0)) == 2 {
		word = (word + 0x7FFF + word>>16&1) >> 16
	}
	return S(word)
}

func (p AvgPool) OnCPU(inputs [][]byte, output []byte, part, parts int) {
	_, elements := p.counts()
	from, to := partOf(int(elements), part, parts)
	switch in := inputs[0]; {
	case p.Element == Float32 && p.Backward:
		unpool(&p, abi.Cast[uint32](in), abi.Cast[uint32](output), from, to)
	case p.Element == Float32:
		pool(&p, abi.Cast[uint32](in), abi.Cast[uint32](output), from, to)
	case p.Backward:
		unpool(&p, abi.Cast[uint16](in), abi.Cast[uint16](output), from, to)
	default:
		pool(&p, abi.Cast[uint16](in), abi.Cast[uint16](output), from, to)
	}
}

// rectangleSum adds up so many rows and columns from a corner on.
func rectangleSum[S stored](in []S, corner, pitch, rows, columns int) (sum float32) {
	for ; rows > 0; rows, corner = rows-1, corner+pitch {
		var across float32
		for _, x := range in[corner : corner+columns] {
			across += widen(x)
		}
		sum += across
	}
	return sum
}

func pool[S stored](p *AvgPool, in, out []S, from, to int) {
	height, width := p.Pooled()
	scale := 1 / float32(p.WindowH*p.WindowW)
	for from < to {
		row, x := from/width, from%width
		corner := (row/height*p.Height+row%height*p.StrideH)*p.Width + x*p.StrideW
		for end := min(to, from+width-x); from < end; from, corner = from+1, corner+p.StrideW {
			out[from] = narrow[S](scale * rectangleSum(in, corner, p.Width, p.WindowH, p.WindowW))
		}
	}
}

// unpool gives each element the gradients of the windows over it, which form a rectangle.
func unpool[S stored](p *AvgPool, in, out []S, from, to int) {
	height, width := p.Pooled()
	scale := 1 / float32(p.WindowH*p.WindowW)
	for from < to {
		row, x := from/p.Width, from%p.Width
		y := row % p.Height
		top, bottom := max(y-p.WindowH+p.StrideH, 0)/p.StrideH, min(y/p.StrideH+1, height)
		left, right := max(x-p.WindowW+p.StrideW, 0)/p.StrideW, min(x/p.StrideW+1, width)
		first := (row/p.Height*height + top) * width
		for end := min(to, from+p.Width-x); from < end; from, x = from+1, x+1 {
			if left*p.StrideW+p.WindowW <= x {
				left++
			}
			if right < width && right*p.StrideW <= x {
				right++
			}
			var sum float32
			if left < right {
				sum = rectangleSum(in, first+left, width, bottom-top, right-left)
			}
			out[from] = narrow[S](scale * sum)
		}
	}
}

func (b BGemm) OnCPU(inputs [][]byte, output []byte, part, parts int) {
	left, right, out := abi.Cast[uint32](inputs[0]), abi.Cast[uint32](inputs[1]), abi.Cast[float32](output)
	words := b.Words()
	used := ^uint32(0) >> (32*words - b.Bits)
	var counts [512]int32
	for from, to := partOf(b.M*b.K, part, parts); from < to; {
		row, column := left[from/b.K*words:][:words], from%b.K
		differing := counts[:min(len(counts), b.K-column, to-from)]
		for j, word := range right[(words-1)*b.K+column:][:len(differing)] {
			differing[j] = int32(bits.OnesCount32((row[words-1] ^ word) & used))
		}
		l := 0
		for ; l+2 < words; l += 2 {
			countDiffering(differing, uint64(row[l])|uint64(row[l+1])<<32, right[l*b.K+column:], right[(l+1)*b.K+column:])
		}
		if l+1 < words {
			for j, word := range right[l*b.K+column:][:len(differing)] {
				differing[j] += int32(bits.OnesCount32(row[l] ^ word))
			}
		}
		for j, count := range differing {
			out[from+j] = float32(b.Bits - 2*int(count))
		}
		from += len(differing)
	}
}

// countDiffering takes two words at once, which halves the population counts.
func countDiffering(counts []int32, pair uint64, low, high []uint32) {
	low, high = low[:len(counts)], high[:len(counts)]
	for j := range counts {
		counts[j] += int32(bits.OnesCount64(pair ^ (uint64(low[j]) | uint64(high[j])<<32)))
	}
}
