package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/go-transferbench/transferbench/internal/limits"
	"github.com/go-transferbench/transferbench/transfer"
)

func (r *route) searches() bool { return r.SubExecutors == 0 && !r.pingPong() && !r.computes() }

// search runs the layout with each count of sub-executors in turn, the same for all the
// transfers that left it open, and returns the run with the highest aggregate. Any failure ends it.
func (e *Engine) search(ctx context.Context, l *layout) (best transfer.Result, err error) {
	if l.endless() {
		return best, errors.New("a search for the best sub-executor count cannot run endless iterations")
	}
	open := slices.DeleteFunc(slices.Clone(l.routes), func(r *route) bool { return !r.searches() })
	last := l.options.MaxSearch
	if last == 0 {
		last = max(l.options.MinSearch, e.searchBound(l))
	}
	for count := l.options.MinSearch; count <= last; count++ {
		for _, r := range open {
			r.SubExecutors = count
		}
		result, err := e.run(ctx, l)
		if err != nil {
			return result, err
		}
		if best.Iterations == 0 || result.Aggregate.GBps() > best.Aggregate.GBps() {
			best = result
		}
	}
	return best, nil
}

// searchBound returns the largest count that leaves every block on every GPU an SM of its own.
func (e *Engine) searchBound(l *layout) int {
	type place struct{ rank, index int }
	searching, fixed := map[place]int{}, map[place]int{}
	for _, r := range l.routes {
		if gpu := (place{r.Exe.Rank, r.Exe.Index}); r.searches() {
			searching[gpu]++
		} else if r.runs == transfer.Kernel || r.runs == transfer.Bulk {
			fixed[gpu] += r.SubExecutors
		}
	}
	bound := limits.MaxSubExecutors
	for gpu, transfers := range searching {
		bound = min(bound, (e.topology.Rank(gpu.rank).GPUs[gpu.index].SMs-fixed[gpu])/transfers)
	}
	return bound
}
