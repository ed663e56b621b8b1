package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/go-transferbench/transferbench/internal/engine/probe"
	"github.com/go-transferbench/transferbench/internal/machine/host"
	"github.com/go-transferbench/transferbench/transfer"
)

// Probe makes a measurement that is not a transfer.
func (e *Engine) Probe(ctx context.Context, request probe.Request) (probe.Result, error) {
	if err := cmp.Or(e.unusable, request.Check(e.topology)); err != nil {
		return probe.Result{}, err
	}
	limit := cmp.Or(request.StallLimit, stallLimit(0))
	result, err := probe.Run(ctx, probe.Machine{
		Host: e.host,
		Open: e.context,
		SMs:  func(gpu int) int { return e.topology.GPUs[gpu].SMs },
		Node: e.nodeOf,
		Wait: func(done func() (bool, error)) error { return e.pollUntil(ctx, limit, done) },
	}, request)
	if errors.Is(err, probe.ErrAbandoned) {
		e.unusable = errAbandoned
	}
	return result, err
}

// nodeOf returns the ID of the node that holds a host location, with a warning if that is a guess.
func (e *Engine) nodeOf(m transfer.Mem) (id int, warning string) {
	index, known := m.Index, true
	if m.Kind == transfer.PinnedNearGPU {
		index, known = host.Nearest(e.topology.Nodes, e.topology.GPUs[m.Index].Node)
	}
	if !known {
		warning = fmt.Sprintf("the chain for %s is on C%d, for want of a usable node that is known to be nearest", m, index)
	}
	return e.topology.Nodes[index].ID, warning
}
