package result

import (
	"math"
	"slices"
)

// Sum adds numbers. It is unknown if any of them is, since a partial total would mislead.
func Sum(numbers ...Number) Number {
	sum := Number{known: len(numbers) > 0}
	for _, f := range numbers {
		if !f.known {
			return Number{}
		}
		sum.value += f.value
	}
	return sum
}

// Stats summarises the known numbers of a list. All are unknown when there are none.
type Stats struct {
	Min, Max, Mean Number
	// Deviation is the standard deviation of the population.
	Deviation Number
}

// Summarise returns the statistics of the known numbers.
func Summarise(numbers []Number) Stats {
	least, most := math.Inf(1), math.Inf(-1)
	var count, sum, squares float64
	for _, f := range numbers {
		if f.known {
			least, most = min(least, f.value), max(most, f.value)
			count, sum = count+1, sum+f.value
		}
	}
	mean := sum / count
	for _, f := range numbers {
		if f.known {
			squares += (f.value - mean) * (f.value - mean)
		}
	}
	return Stats{Min: Known(least), Max: Known(most), Mean: Known(mean), Deviation: Known(math.Sqrt(squares / count))}
}

// Percentile interpolates between the two nearest of some sorted samples.
func Percentile(sorted []float64, p int) float64 {
	position := float64(p) / 100 * float64(len(sorted)-1)
	below, above := int(math.Floor(position)), int(math.Ceil(position))
	return sorted[below] + (sorted[above]-sorted[below])*(position-float64(below))
}

// Median returns the middle one of some numbers, or the mean of the two in the middle. There must be at least one.
func Median(numbers []float64) float64 {
	low, high := MedianBounds(numbers)
	return (low + high) / 2
}

// MedianBounds returns the two numbers in the middle, which are the same for an odd count. It is
// for a caller that must lean to one side when exactly half of the numbers are bad.
func MedianBounds(numbers []float64) (low, high float64) {
	sorted := slices.Clone(numbers)
	slices.Sort(sorted)
	return sorted[(len(sorted)-1)/2], sorted[len(sorted)/2]
}
