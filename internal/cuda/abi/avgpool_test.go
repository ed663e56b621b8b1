package abi

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestDivisorsDivide(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	values := []uint32{1, 2, 3, 7, 222, 1<<31 - 1, 1 << 31}
	for range 1000 {
		values = append(values, 1+random.Uint32N(1<<random.IntN(32)))
	}
	for _, value := range values {
		d := DivideBy(value)
		last := math.MaxUint32 / value * value
		for _, n := range []uint32{0, value - 1, value, last - 1, last, math.MaxUint32, random.Uint32()} {
			if got := (uint64(n)*uint64(d.Factor)>>32 + uint64(n)) >> d.Shift; got != uint64(n/value) {
				t.Fatalf("%d / %d gave %d", n, value, got)
			}
		}
	}
}
