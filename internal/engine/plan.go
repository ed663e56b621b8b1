package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/internal/engine/lockstep"
	"github.com/go-transferbench/transferbench/internal/machine/host"
	"github.com/go-transferbench/transferbench/transfer"
)

// gpuPageBytes is the unit in which a GPU hands out large allocations.
const gpuPageBytes = 2 << 20

func inGPUPages(bytes int64) int64 { return (bytes + gpuPageBytes - 1) / gpuPageBytes * gpuPageBytes }

// Plan checks a test and says what it would take, without running it. If the memory is
// not there, it returns the plan together with an error that wraps [transfer.ErrNoMemory].
func (e *Engine) Plan(test transfer.Test, options transfer.Options) (transfer.Plan, error) {
	if e.unusable != nil {
		return transfer.Plan{}, e.unusable
	}
	l, err := e.resolve(test, options)
	if err != nil {
		return transfer.Plan{}, err
	}
	return e.plan(l)
}

func (e *Engine) plan(l *layout) (transfer.Plan, error) {
	p := e.newParty(l)
	err := p.take(context.Background(), lockstep.Plan)
	plan := transfer.Plan{Warnings: p.warnings()}
	for _, r := range l.routes {
		if !r.Background {
			plan.Transfers = append(plan.Transfers, r.Transfer)
		}
	}
	for _, g := range p.guests {
		plan.Memory = append(plan.Memory, g.answer.Memory...)
	}
	return plan, err
}

// pool is memory that allocations draw on: a GPU, a node, or all nodes together.
type pool struct{ gpu, node int }

// charges returns the pools that a request draws on, and how much it takes from each.
func (r request) charges(keeper int) (pools []pool, bytes int64) {
	switch {
	case r.node != noNode:
		return []pool{{onCPU, r.node}, {onCPU, host.AnyNode}}, r.bytes
	case keeper == onCPU:
		return []pool{{onCPU, host.AnyNode}}, r.bytes
	case r.bytes > gpuPageBytes/2, r.reach != 0:
		return []pool{{keeper, noNode}}, inGPUPages(r.bytes)
	default:
		return []pool{{keeper, noNode}}, r.bytes
	}
}

// needs sets what the layout takes from each pool against what is free there.
// The engine's spare buffers count as free.
func (e *Engine) needs(l *layout) ([]transfer.Need, error) {
	wanted, held := map[pool]int64{}, map[pool]int64{}
	add := func(totals map[pool]int64, r request, keeper int) {
		pools, bytes := r.charges(keeper)
		for _, p := range pools {
			totals[p] += bytes
		}
	}
	for _, r := range l.routes {
		for _, b := range r.buffers {
			if b.here {
				add(wanted, b.want, b.keeper)
			}
		}
		if r.here && r.computes() && r.onGPU() {
			add(wanted, request{node: noNode, bytes: r.Work.Operands().ScratchBytes}, r.Exe.Index)
		}
	}
	for _, a := range e.spare {
		if a.kind != transfer.Managed {
			add(held, a.request, a.gpu)
		}
	}

	var (
		needs []transfer.Need
		short error
	)
	// Each node comes before the host as a whole, so that a shortage is named where it is.
	byPlace := func(a, b pool) int { return cmp.Or(cmp.Compare(a.gpu, b.gpu), cmp.Compare(uint(a.node), uint(b.node))) }
	for _, p := range slices.SortedFunc(maps.Keys(wanted), byPlace) {
		need, err := e.room(p)
		if err != nil {
			return nil, err
		}
		need.Bytes, need.Free = wanted[p], need.Free+held[p]
		needs = append(needs, need)
		if need.Bytes > need.Free && short == nil {
			short = fmt.Errorf("%w on %s: the test needs %d bytes, and %d are free (%s)",
				transfer.ErrNoMemory, need.Place, need.Bytes, need.Free, need.Limit)
		}
	}
	return needs, short
}

func (e *Engine) room(p pool) (need transfer.Need, err error) {
	rank := e.notation.Rank(e.rank)
	if p.gpu == onCPU {
		need.Place = strings.TrimSpace(rank + " host")
		if p.node != host.AnyNode {
			need.Place = fmt.Sprint(rank, "C", slices.IndexFunc(e.topology.Nodes, func(n transfer.Node) bool { return n.ID == p.node }))
		}
		need.Free, need.Limit, err = e.host.Room(p.node)
		return need, err
	}
	need.Place, need.Limit = fmt.Sprint(rank, "G", p.gpu), "the GPU's free memory"
	device, err := e.gpus.Device(p.gpu)
	if err == nil {
		need.Free, err = device.FreeBytes()
	}
	return need, asShortage(err) // A context takes memory too.
}
