package shared

import (
	"iter"
	"slices"

	"github.com/go-transferbench/transferbench/internal/runner"
)

// Map returns what f makes of each element.
func Map[T, U any](list []T, f func(T) U) []U {
	made := make([]U, len(list))
	for i, each := range list {
		made[i] = f(each)
	}
	return made
}

// UpTo returns the numbers from 0 to n - 1.
func UpTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

// Combinations returns each way to take one value from every list. The last list changes fastest.
func Combinations(lists ...[]int) [][]int {
	all := [][]int{nil}
	for _, list := range lists {
		var longer [][]int
		for _, start := range all {
			for _, value := range list {
				longer = append(longer, append(slices.Clip(start), value))
			}
		}
		all = longer
	}
	return all
}

// UntilStopped yields the values of a sequence for as long as the run goes on.
func UntilStopped[T any](r *runner.Runner, values iter.Seq[T]) iter.Seq[T] {
	return func(yield func(T) bool) {
		values(func(value T) bool { return !r.Stopped() && yield(value) })
	}
}
