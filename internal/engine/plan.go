package engine

import (
	"errors"
	"slices"

	"github.com/go-transferbench/transferbench/internal/engine/backend"
	"github.com/go-transferbench/transferbench/internal/engine/lockstep"
	"github.com/go-transferbench/transferbench/transfer"
)

// plan is a test that has been checked, or one rank's part of it. Only a rank's part has buffers.
type plan struct {
	options  transfer.Options
	notation transfer.Notation
	// samples is how many times are kept for one figure. Means cover every iteration.
	samples int
	// transfers has the loads last.
	transfers []*backend.Transfer
	warnings  []string
	// usage is what the transfers take of limited resources, and noPeer is for [transfer.Result.NoPeer]. Both are rank 0's.
	usage  map[backend.Resource]int
	noPeer [][2]transfer.Mem
}

func (p *plan) warn(warning string) {
	if warning != "" && !slices.Contains(p.warnings, warning) {
		p.warnings = append(p.warnings, warning)
	}
}

// mixesLatencies reports whether some transfers measure round trips while others move data.
func (p *plan) mixesLatencies() bool {
	return slices.ContainsFunc(p.transfers, func(t *backend.Transfer) bool {
		return !t.Background && (t.RoundTrips > 0) != (p.transfers[0].RoundTrips > 0)
	})
}

// newPlan checks a whole test against the machines of all ranks. The noun says what it is a test of.
func (e *Engine) newPlan(assignments []lockstep.Assignment, options transfer.Options, noun string) (*plan, error) {
	options, err := withDefaults(options)
	if err != nil {
		return nil, err
	}
	if len(assignments) == 0 {
		return nil, errors.New("the test has no " + noun)
	}
	p := &plan{options: options, notation: e.topology.Notation(), usage: map[backend.Resource]int{}}
	executors := map[transfer.Exe]bool{}
	for i, assignment := range assignments {
		if refusal := e.admit(p, assignment); refusal != nil {
			return nil, refusal
		}
		executors[p.transfers[i].Executor()] = true
	}
	p.samples = min(maxSamples, maxTestSamples/(len(p.transfers)+len(executors)+1))
	return p, nil
}

// admit adds a transfer to a plan, unless its backend refuses it.
func (e *Engine) admit(p *plan, assignment lockstep.Assignment) *transfer.Refusal {
	assignment.Position = len(p.transfers)
	t := e.newTransfer(assignment, &p.options)
	p.transfers = append(p.transfers, t)
	return e.refusal(p, t, p.usage)
}

func (e *Engine) refusal(p *plan, t *backend.Transfer, usage map[backend.Resource]int) *transfer.Refusal {
	refusal := t.Backend.Refusal(backend.Checker{
		Transfer: t, Options: &p.options, Topology: &e.topology, Notation: p.notation, Simulated: e.simulator != nil, Usage: usage,
	})
	if refusal != nil {
		refusal.Transfer = t.Position
	}
	return refusal
}

// newTransfer gives an assignment to the first backend that accepts it. The last accepts all.
func (e *Engine) newTransfer(assignment lockstep.Assignment, options *transfer.Options) *backend.Transfer {
	t := &backend.Transfer{Assignment: assignment, Local: assignment.Exe.Rank == e.rank}
	for _, t.Backend = range e.backends {
		if t.Backend.Accept(t, options) {
			break
		}
	}
	return t
}
