package sweep

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/go-transferbench/transferbench/internal/preset/shared"
)

func TestSubsetsAgreeWithCountingInBinary(t *testing.T) {
	for n := 1; n <= 7; n++ {
		var want [][]int
		for size := 1; size <= n; size++ {
			for mask := range uint(1) << n {
				if bits.OnesCount(mask) == size {
					want = append(want, slices.DeleteFunc(shared.UpTo(n), func(i int) bool { return mask>>i&1 == 0 }))
				}
			}
		}
		check := func(order string, step func([]int, int) bool) {
			var got [][]int
			for set := range subsets(n, 1, n, step) {
				got = append(got, slices.Clone(set))
			}
			if fmt.Sprint(got) != fmt.Sprint(want) || countSubsets(n, 1, n) != len(want) {
				t.Errorf("%s of %d: got %v, counted as %d; want %v", order, n, got, countSubsets(n, 1, n), want)
			}
		}
		check("by mask", byBitMask)
		slices.SortFunc(want, func(a, b []int) int { return slices.Compare(append([]int{len(a)}, a...), append([]int{len(b)}, b...)) })
		check("lexicographic", lexicographic)
	}
	if many, few := countSubsets(1800, 1, 24), countSubsets(1800, 1799, 1800); many != 0 || few != 1801 {
		t.Errorf("counted %d and %d", many, few)
	}
}

func TestRandomSubsetsReachEverySet(t *testing.T) {
	seen, draws := map[string]bool{}, 0
	for set := range randomSubsets(rand.New(rand.NewPCG(1, 2)), 5, 2, 3) {
		if len(set) < 2 || len(set) > 3 || !slices.IsSorted(set) || len(slices.Compact(slices.Clone(set))) != len(set) {
			t.Fatalf("drew %v", set)
		}
		if seen[fmt.Sprint(set)], draws = true, draws+1; draws == 500 {
			break
		}
	}
	if len(seen) != 20 {
		t.Errorf("drew %d of the 20 sets", len(seen))
	}
}
