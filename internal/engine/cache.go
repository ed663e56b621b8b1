package engine

import (
	"slices"

	"github.com/go-transferbench/transferbench/transfer"
)

// processor is a GPU, a NUMA node or an adapter: what executors that share a cache and a clock have in common.
type processor struct {
	kind  transfer.ExeKind
	index int
}

func (r *route) processor() processor {
	if r.onGPU() {
		return processor{transfer.Kernel, r.Exe.Index}
	}
	return processor{r.runs, r.executor().Index}
}

func (r *route) onGPU() bool { return r.runs != transfer.CPU && !r.networked() }

// footprint is what one processor works on in an iteration, and with how many threads or blocks.
type footprint struct {
	bytes   int64
	workers int
}

func (l *layout) footprints() map[processor]footprint {
	all := map[processor]footprint{}
	for _, r := range l.routes {
		if !r.here {
			continue
		}
		f := all[r.processor()]
		for _, b := range r.used() {
			if !r.pingPong() {
				f.bytes += b.bytes
			}
		}
		if !r.copies() {
			f.workers += r.SubExecutors
		}
		all[r.processor()] = f
	}
	return all
}

// cacheBytes returns the part of a node's last-level caches that so many threads can use.
func cacheBytes(node transfer.Node, threads int) int64 {
	caches := max(node.Caches, 1)
	return node.CacheBytes / int64(caches) * int64(min(caches, threads, len(node.CPUs)))
}

// fitsCache reports whether a cache, and not memory or a link, may set the transfer's rate.
func (r *route) fitsCache(t *transfer.Topology, f footprint, repeats int) bool {
	var cache int64
	var cores int
	switch {
	case r.pingPong(), r.networked(), !r.here:
		return false
	case r.runs == transfer.CPU:
		cache, cores = cacheBytes(t.Nodes[r.Exe.Index], f.workers), len(t.Nodes[r.Exe.Index].CPUs)
	case slices.ContainsFunc(r.used(), r.remote):
		return false
	default:
		cache, cores = t.GPUs[r.Exe.Index].CacheBytes, t.GPUs[r.Exe.Index].SMs
	}
	if repeats > 1 && !r.computes() && f.workers > cores {
		// Each worker repeats its own part, so only the parts of those that run at once have to fit.
		f.bytes = f.bytes / int64(f.workers) * int64(cores)
	}
	return f.bytes <= cache
}

// remote reports whether a GPU executor reaches the buffer over a link.
func (r *route) remote(b *buffer) bool {
	return b.at != transfer.Mem{Rank: r.Exe.Rank, Kind: transfer.Device, Index: r.Exe.Index}
}
