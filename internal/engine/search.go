package engine

import (
	"context"
	"errors"

	"github.com/go-transferbench/transferbench/internal/limits"
	"github.com/go-transferbench/transferbench/transfer"
)

// search runs the plan with each count of sub-executors in turn, the same for all the
// transfers that left it open, and returns the run with the highest aggregate. Any failure ends it.
func (e *Engine) search(ctx context.Context, p *plan) (best transfer.Result, err error) {
	if p.endless() {
		return best, errors.New("a search for the best sub-executor count cannot run endless iterations")
	}
	last := p.options.MaxSearch
	if last == 0 {
		last = max(p.options.MinSearch, e.searchBound(p))
	}
	for count := p.options.MinSearch; count <= last; count++ {
		for _, t := range p.transfers {
			if t.Searches {
				t.SubExecutors = count
			}
		}
		result, err := e.execute(ctx, p)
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
func (e *Engine) searchBound(p *plan) int {
	type place struct{ rank, index int }
	searching, fixed := map[place]int{}, map[place]int{}
	for _, t := range p.transfers {
		if gpu := (place{t.Exe.Rank, t.Exe.Index}); t.Searches {
			searching[gpu]++
		} else if t.OnGPU() {
			fixed[gpu] += t.Workers
		}
	}
	bound := limits.MaxSubExecutors
	for gpu, transfers := range searching {
		bound = min(bound, (e.topology.Rank(gpu.rank).GPUs[gpu.index].SMs-fixed[gpu])/transfers)
	}
	return bound
}
