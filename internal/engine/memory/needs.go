package memory

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/internal/machine/host"
	"github.com/go-transferbench/transferbench/transfer"
)

// pool is memory that allocations draw on: a GPU, a node, or all nodes together.
type pool struct{ gpu, node int }

// usage is the bytes that are taken from each pool.
type usage map[pool]int64

func (u usage) add(r Request, gpu int) {
	switch {
	case r.Node != NoNode:
		u[pool{OnCPU, r.Node}] += r.Bytes
		u[pool{OnCPU, host.AnyNode}] += r.Bytes
	case gpu == OnCPU:
		u[pool{OnCPU, host.AnyNode}] += r.Bytes
	case r.Bytes > gpuPageBytes/2, r.Export != 0:
		u[pool{gpu, NoNode}] += inGPUPages(r.Bytes)
	default:
		u[pool{gpu, NoNode}] += r.Bytes
	}
}

// Scratch is memory that a backend allocates on a GPU for itself.
type Scratch struct {
	GPU   int
	Bytes int64
}

// Needs sets what a test takes from each pool against what is free there. The memory of the latest test counts as free.
// If it does not fit, the error wraps [transfer.ErrNoMemory]. rank is the prefix of this rank's locations.
func (a *Allocator) Needs(blocks []*Block, scratch []Scratch, nodes []transfer.Node, rank string) (needs []transfer.Need, short error) {
	wanted, held := usage{}, usage{}
	for _, b := range blocks {
		wanted.add(b.Request, b.Checker)
	}
	for _, s := range scratch {
		wanted.add(Request{Node: NoNode, Bytes: s.Bytes}, s.GPU)
	}
	for _, b := range a.held {
		if b.Request.Kind != transfer.Managed {
			held.add(b.Request, b.Request.GPU)
		}
	}
	// Each node comes before the host as a whole, so that a shortage is named where it is.
	byPlace := func(a, b pool) int { return cmp.Or(cmp.Compare(a.gpu, b.gpu), cmp.Compare(uint(a.node), uint(b.node))) }
	for _, p := range slices.SortedFunc(maps.Keys(wanted), byPlace) {
		need, err := a.room(p, nodes, rank)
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

func (a *Allocator) room(p pool, nodes []transfer.Node, rank string) (need transfer.Need, err error) {
	if p.gpu == OnCPU {
		need.Place = strings.TrimSpace(rank + " host")
		if p.node != host.AnyNode {
			need.Place = fmt.Sprint(rank, "C", slices.IndexFunc(nodes, func(n transfer.Node) bool { return n.ID == p.node }))
		}
		need.Free, need.Limit, err = a.Host.Room(p.node)
		return need, err
	}
	need.Place, need.Limit = fmt.Sprint(rank, "G", p.gpu), "the GPU's free memory"
	device, err := a.GPUs.Device(p.gpu)
	if err == nil {
		need.Free, err = device.FreeBytes()
	}
	return need, AsShortage(err) // A context takes memory too.
}
