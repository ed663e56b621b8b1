package workload

import (
	"cmp"
	"math/rand/v2"
	"slices"
)

// sample returns the runs of elements to check, at a cost for each element. They are all that exist
// if the budget allows. Otherwise they are the ends of each part, the surroundings of the landmarks,
// and a run at a random place in each of many equal strata.
func (a *audit) sample(cost float64, landmarks ...int64) (runs []stretch) {
	const leastStrata, mostStrata, runBudget = 32, 4096, 4e7
	var existing int64
	for _, part := range a.parts {
		existing += part.count()
	}
	affordable := int64(a.budget / cost)
	// A run is the job of one core, and is short enough that a check can be interrupted.
	longest := max(1, min(mostReadBytes/a.size, int64(runBudget/cost)))
	length := longest
	if affordable < existing {
		length = max(1, min(int64(briefBudget/cost), readAheadBytes/a.size, affordable/leastStrata), affordable/mostStrata)
	}
	var chosen []stretch
	for _, part := range a.parts {
		chosen = append(chosen[:0], part)
		if affordable < existing {
			chosen = append(chosen[:0], stretch{part.from, part.from + length}, stretch{part.to - length, part.to})
			for _, landmark := range landmarks {
				chosen = append(chosen, stretch{landmark - length/2, landmark - length/2 + length})
			}
			for _, from := range scatter(part, existing/max(1, affordable/length)) {
				chosen = append(chosen, stretch{from, from + length})
			}
			slices.SortFunc(chosen, func(x, y stretch) int { return cmp.Compare(x.from, y.from) })
		}
		done := part.from
		for _, run := range chosen {
			for from, to := max(done, run.from), min(run.to, part.to); from < to; from = done {
				done = min(from+longest, to)
				runs = append(runs, stretch{from, done})
			}
		}
	}
	return runs
}

// scatter returns both ends of a stretch and a random place in every stride of it, in order.
func scatter(s stretch, stride int64) []int64 {
	places := []int64{s.from}
	for from := s.from; from < s.to; from += stride {
		places = append(places, from+rand.Int64N(min(stride, s.to-from)))
	}
	return slices.Compact(append(places, s.to-1))
}
