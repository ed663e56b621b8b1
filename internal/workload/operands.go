package workload

import (
	"fmt"
	"math"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/verify"
)

// Element is a type of floating-point number.
type Element string

// The types.
const (
	Float32  Element = "float32"
	BFloat16 Element = "bfloat16"
)

const wordBytes = 4

// wholeWords rounds a size up to that of a buffer.
func wholeWords(bytes int64) int64 { return (bytes + wordBytes - 1) / wordBytes * wordBytes }

// Bytes returns the size of one number, or 0 for an unknown type.
func (e Element) Bytes() int {
	switch e {
	case Float32:
		return 4
	case BFloat16:
		return 2
	}
	return 0
}

// input is so many numbers with a random sign and fraction, and a magnitude from 1/8 up to 2.
// No sum of them overflows, and none is so small that leaving it out would go unseen.
func (e Element) input(count int64) Input {
	mask := verify.Mask{Keep: 0x81FFFFFF, Set: 0x3E000000}
	if e == BFloat16 {
		mask = verify.Mask{Keep: 0x81FF81FF, Set: 0x3E003E00}
	}
	return Input{Bytes: wholeWords(count * int64(e.Bytes())), Overlay: []verify.Mask{mask}}
}

// generate gives the numbers of an input from one on.
func (e Element) generate(into []float64, input *verify.Pattern, first int64) {
	var buffer [256]uint32
	for len(into) > 0 {
		count := min(len(into), len(buffer))
		if e == Float32 {
			input.Generate(buffer[:count], uint64(first))
			for i, word := range buffer[:count] {
				into[i] = float64(math.Float32frombits(word))
			}
		} else {
			input.Generate(buffer[:count/2+1], uint64(first/2))
			for i, half := range abi.Cast[uint16](buffer[:])[first%2:][:count] {
				into[i] = float64(math.Float32frombits(uint32(half) << 16))
			}
		}
		into, first = into[count:], first+int64(count)
	}
}

const (
	// maxExtent keeps each side of a matrix or tensor within a kernel's 32-bit parameters.
	maxExtent = math.MaxInt32
	// maxOperandBytes is far above any memory, and far enough below 2^63 that sums of sizes cannot overflow.
	maxOperandBytes = 1 << 50
)

// outside refuses a value that is not from 1 to most.
func outside[N int | int64](name string, value, most N) string {
	switch {
	case value < 1:
		return fmt.Sprintf("%s must be at least 1, not %d", name, value)
	case value > most:
		return fmt.Sprintf("%s must be at most %d, not %d", name, most, value)
	}
	return ""
}

// oversized refuses an operand whose bytes, the product of the factors, no machine could address.
func oversized(name string, factors ...int) string {
	bytes := 1.0
	for _, factor := range factors {
		bytes *= float64(factor)
	}
	if bytes > maxOperandBytes {
		return fmt.Sprintf("%s would take %.3g bytes, and the limit is 2^50", name, bytes)
	}
	return ""
}
