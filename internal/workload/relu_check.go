package workload

import (
	"context"
	"encoding/binary"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/transfer"
)

// Check is exact, and covers every element of an output of up to 2 GB.
func (r Relu) Check(ctx context.Context, given CheckInput) (*transfer.Mismatch, error) {
	// A tile of the input stays in the L1 cache between being generated and being compared.
	const cost, tileBytes = 2, 8 << 10
	c := newChecker(given, 1, int(r.Elements))
	runs := c.sample(cost)
	return c.verdict(c.inParallel(ctx, len(runs), func(w *checkWorker) func(int) {
		words := make([]uint32, tileBytes/wordBytes+1)
		return func(job int) {
			w.upcoming = runs[job]
			for from, to := runs[job].from, runs[job].to; from < to; from += tileBytes {
				given.Inputs[0].Generate(words, uint64(from/wordBytes))
				input := abi.Cast[byte](words)[from%wordBytes:][:min(tileBytes, to-from)]
				right := rectifiedPrefix(input, w.output(from))
				w.own.checked += int64(right)
				for i := right; i < len(input); i++ {
					w.expect(from+int64(i), float64(max(int8(input[i]), 0)), 0)
				}
			}
		}
	}))
}

// rectifiedPrefix compares 16 elements at a time, and returns how many it found right before the first doubt.
func rectifiedPrefix(input, output []byte) int {
	difference := func(input, output []byte) uint64 {
		x := binary.LittleEndian.Uint64(input)
		signs := x & 0x8080808080808080
		negatives := signs | (signs - signs>>7)
		return x&^negatives ^ binary.LittleEndian.Uint64(output)
	}
	rest := input
	for len(rest) >= 16 && len(output) >= 16 && difference(rest, output)|difference(rest[8:], output[8:]) == 0 {
		rest, output = rest[16:], output[16:]
	}
	return len(input) - len(rest)
}
