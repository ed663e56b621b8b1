package sweep

import (
	"iter"
	"math/rand/v2"
	"slices"

	"github.com/go-transferbench/transferbench/internal/preset/shared"
	"github.com/go-transferbench/transferbench/internal/settings"
)

// subsets yields the sets of the numbers below n that have from fewest to most members,
// smallest first. Step turns a set into the next of its size, or reports that it was the last.
// The members of a set rise, and its slice is used again for the next.
func subsets(n, fewest, most int, step func(set []int, n int) bool) iter.Seq[[]int] {
	return func(yield func([]int) bool) {
		for size := fewest; size <= most; size++ {
			set := shared.UpTo(size)
			for more := true; more; more = step(set, n) {
				if !yield(set) {
					return
				}
			}
		}
	}
}

// lexicographic steps through 01, 02, 03, 12, 13, 23.
func lexicographic(set []int, n int) bool {
	for i := len(set) - 1; i >= 0; i-- {
		if first := set[i] + 1; first+len(set)-i <= n {
			for j := range set[i:] {
				set[i+j] = first + j
			}
			return true
		}
	}
	return false
}

// byBitMask steps through 01, 02, 12, 03, 13, 23, whose masks rise.
func byBitMask(set []int, n int) bool {
	for i := range set {
		if next := set[i] + 1; next < n && (i+1 == len(set) || next < set[i+1]) {
			set[i] = next
			return true
		}
		set[i] = i
	}
	return false
}

// countSubsets returns how many sets [subsets] yields, or 0 if they are too many to count towards.
func countSubsets(n, fewest, most int) int {
	total := 0
	for size := fewest; size <= most; size++ {
		ways := 1
		for i := range min(size, n-size) {
			ways = ways * (n - i) / (i + 1)
			if ways > settings.Unbounded {
				return 0
			}
		}
		total += ways
		if total > settings.Unbounded {
			return 0
		}
	}
	return total
}

// randomSubsets has no end. It draws a size from fewest to most, and then any set of that size.
func randomSubsets(random *rand.Rand, n, fewest, most int) iter.Seq[[]int] {
	return func(yield func([]int) bool) {
		for {
			size := fewest + random.IntN(most-fewest+1)
			set := random.Perm(n)[:size]
			slices.Sort(set)
			if !yield(set) {
				return
			}
		}
	}
}
