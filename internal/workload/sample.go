package workload

import (
	"cmp"
	"math/rand/v2"
	"slices"
)

// sample returns the runs of elements to check, at a cost for each element. They are all that exist
// if the budget allows. Otherwise they are the ends of each part, the surroundings of the landmarks,
// and a run at a random place in each of many equal strata.
func (c *checker) sample(cost float64, landmarks ...int64) (runs []interval) {
	const minStrata, maxStrata, runBudget = 32, 4096, 4e7
	var existing int64
	for _, part := range c.parts {
		existing += part.count()
	}
	affordable := int64(c.budget / cost)
	// A run is the job of one core, and is short enough that a check can be interrupted.
	longest := max(1, min(maxReadBytes/c.size, int64(runBudget/cost)))
	length := longest
	if affordable < existing {
		length = max(1, min(int64(briefBudget/cost), readAheadBytes/c.size, affordable/minStrata), affordable/maxStrata)
	}
	var chosen []interval
	for _, part := range c.parts {
		chosen = append(chosen[:0], part)
		if affordable < existing {
			chosen = append(chosen[:0], interval{part.from, part.from + length}, interval{part.to - length, part.to})
			for _, landmark := range landmarks {
				chosen = append(chosen, interval{landmark - length/2, landmark - length/2 + length})
			}
			for _, from := range scatter(part, existing/max(1, affordable/length)) {
				chosen = append(chosen, interval{from, from + length})
			}
			slices.SortFunc(chosen, func(x, y interval) int { return cmp.Compare(x.from, y.from) })
		}
		done := part.from
		for _, run := range chosen {
			for from, to := max(done, run.from), min(run.to, part.to); from < to; from = done {
				done = min(from+longest, to)
				runs = append(runs, interval{from, done})
			}
		}
	}
	return runs
}

// scatter returns both ends of an interval and a random place in every stride of it, in order.
func scatter(s interval, stride int64) []int64 {
	places := []int64{s.from}
	for from := s.from; from < s.to; from += stride {
		places = append(places, from+rand.Int64N(min(stride, s.to-from)))
	}
	return slices.Compact(append(places, s.to-1))
}
