package engine

import (
	"os"
	"slices"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/engine/lockstep"
	"github.com/go-transferbench/transferbench/internal/machine/host"
	"github.com/go-transferbench/transferbench/transfer"
)

// lay fits this rank's share of a test to its machine.
func (e *Engine) lay(step lockstep.Step) *layout {
	l := &layout{options: *step.Options, notation: e.notation, samples: step.Samples}
	for _, given := range step.Transfers {
		r := newRoute(given, &l.options)
		r.here = r.Exe.Rank == e.rank
		switch {
		case r.computes():
			e.placeOperands(l, r)
		case r.pingPong():
			e.placeHalves(l, r)
		default:
			for _, m := range r.ends() {
				r.buffers = append(r.buffers, e.place(l, r, m, l.options.ByteOffset, r.Bytes))
			}
			if r.runs == transfer.TCP {
				// The kernel copies what it receives, on any CPU, so no one thread could warm the buffer again.
				r.buffers[destinationEnd].staysCached = true
			}
		}
		if l.add(r); r.here && !r.computes() {
			l.advise(r)
		}
	}
	return l
}

// place decides how and where the buffer for one end is allocated, and who fills and checks it.
func (e *Engine) place(l *layout, r *route, m transfer.Mem, offset, bytes int64) *buffer {
	b := &buffer{mem: m, front: guardBytes + offset, bytes: bytes, keeper: onCPU, here: m.Rank == e.rank}
	b.want = request{kind: allocatedAs[m.Kind], node: noNode, gpu: m.Index, bytes: b.front + b.bytes + guardBytes}
	executorGPU := r.Exe.Index
	if r.runs == transfer.CPU || r.networked() {
		executorGPU = onCPU
	}

	switch kind := b.want.kind; {
	case kind == transfer.Device:
		b.keeper, b.at = m.Index, transfer.Mem{Kind: transfer.Device, Index: m.Index}
		if r.networked() && os.Getpagesize() > guardBytes {
			// A dma-buf covers whole host pages, which must not reach past the allocation.
			b.want.bytes = inGPUPages(b.want.bytes)
		}
		if m.Rank != r.Exe.Rank && !r.networked() {
			if b.want.reach = cu.IPCHandle; r.Fabric {
				b.want.reach = cu.FabricHandle
			}
		}
	case !b.here:
		b.at = m // Its own rank says where it lies.
	case kind == transfer.Managed:
		// Pages move to whoever touches them, so nobody but their user may.
		if b.keeper = executorGPU; r.copies() {
			b.keeper = m.Index
		}
		if b.at = (transfer.Mem{Kind: transfer.Device, Index: b.keeper}); b.keeper == onCPU {
			b.at = transfer.Mem{Kind: transfer.Pinned, Index: r.Exe.Index}
		}
		if b.keeper != m.Index {
			l.warn("managed memory migrates to the executor that uses it, so it crosses no link while it is timed")
		}
	default:
		index := m.Index
		if m.Kind == transfer.PinnedNearGPU {
			var known bool
			if index, known = host.Nearest(e.topology.Nodes, e.topology.GPUs[m.Index].Node); !known {
				l.warn("%s is placed on C%d, because the node nearest GPU %d is unknown or has no usable memory", transfer.Mem{Kind: m.Kind, Index: m.Index}, index, m.Index)
			}
		}
		b.at = transfer.Mem{Kind: transfer.Pinned, Index: index}
		b.want.node, b.want.gpu = e.topology.Nodes[index].ID, executorGPU
		if b.want.kind == transfer.PinnedUncached && e.gpus != nil && !r.networked() {
			// A CPU reads write-combined memory very slowly.
			b.want.gpu = max(executorGPU, 0)
			b.keeper = b.want.gpu
		}
		if b.want.gpu == onCPU {
			// Pinning for GPUs changes nothing for a CPU or a NIC, and would cost a GPU context.
			b.want.kind = transfer.Pageable
		}
	}
	b.at.Rank = m.Rank
	return b
}

// advise warns of what runs, but perhaps not as its author thinks.
func (l *layout) advise(r *route) {
	for _, b := range r.buffers {
		switch b.mem.Kind {
		case transfer.PinnedCoherent, transfer.PinnedNonCoherent, transfer.PinnedUncached, transfer.DeviceFineGrained:
			l.warn("memory B, D, K and F are AMD's kinds: B and D are allocated as C, K as write-combined pinned memory, and F as G")
		}
	}
	sliced := r.runs == transfer.CPU || r.runs == transfer.Batch || r.networked() || r.runs == transfer.Kernel && l.options.Kernel.Slices
	if sliced && int64(r.SubExecutors) > (r.Bytes+l.options.BlockBytes-1)/l.options.BlockBytes {
		l.warn("a transfer is too small to give work to all of its sub-executors")
	}
	atHome := func(b *buffer) bool { return b.here && !b.mem.Kind.OnHost() && b.mem.Index == r.Exe.Index }
	if r.copies() && r.reads() && !slices.ContainsFunc(r.buffers, atHome) {
		l.warn("%s copies between places that are not on its GPU, so the driver may use another GPU's engine, or the CPU", unranked(r.executor()))
	}
}
