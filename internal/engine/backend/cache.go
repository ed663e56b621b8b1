package backend

import (
	"github.com/go-transferbench/transferbench/internal/engine/memory"
	"github.com/go-transferbench/transferbench/internal/machine/host"
	"github.com/go-transferbench/transferbench/internal/partition"
	"github.com/go-transferbench/transferbench/transfer"
)

// Processor is a GPU, a NUMA node or an adapter: what executors that share a cache and a clock have in common.
type Processor struct {
	kind  transfer.ExeKind
	index int
}

// Processor returns the one that executes the transfer.
func (t *Transfer) Processor() Processor {
	if t.OnGPU() {
		return Processor{transfer.Kernel, t.Exe.Index}
	}
	return Processor{t.Runs, t.Executor().Index}
}

// Footprint is what one processor works on in an iteration, and with how many threads or blocks.
type Footprint struct {
	Bytes   int64
	Workers int
}

// Footprints returns those of the processors of this rank.
func Footprints(transfers []*Transfer) map[Processor]Footprint {
	all := map[Processor]Footprint{}
	for _, t := range transfers {
		if !t.Local || t.RoundTrips > 0 {
			continue
		}
		f := all[t.Processor()]
		for _, b := range t.Used() {
			f.Bytes += b.Bytes
		}
		f.Workers += t.Workers
		all[t.Processor()] = f
	}
	return all
}

// CacheBytes returns the part of a node's last-level caches that so many threads can use.
func CacheBytes(node transfer.Node, threads int) int64 {
	caches := max(node.Caches, 1)
	return node.CacheBytes / int64(caches) * int64(min(caches, threads, len(node.CPUs)))
}

// FitsCache reports whether a cache, and not memory or a link, may set the rate of a
// transfer on a GPU or the CPUs, each of whose workers repeats its own part so many times.
func (env *Env) FitsCache(t *Transfer, repeats int) bool {
	var cache int64
	var cores int
	f := env.Footprints[t.Processor()]
	switch {
	case t.Runs == transfer.CPU:
		node := env.Topology.Nodes[t.Exe.Index]
		cache, cores = CacheBytes(node, f.Workers), len(node.CPUs)
	case anyRemote(t.Exe, t.Used()):
		return false
	default:
		gpu := &env.Topology.GPUs[t.Exe.Index]
		cache, cores = gpu.CacheBytes, gpu.SMs
	}
	if repeats > 1 && f.Workers > cores {
		// Only the parts of the workers that run at once have to fit.
		f.Bytes = f.Bytes / int64(f.Workers) * int64(cores)
	}
	return f.Bytes <= cache
}

// Extents returns a part of each host buffer of a list, for a thread to warm.
func Extents(buffers []*Buffer, part func(*Buffer) partition.Slice) (extents []host.Extent) {
	for _, b := range buffers {
		// Write-combined memory is never cached.
		if b.Checker == memory.OnCPU && b.Request.Kind != transfer.PinnedUncached {
			slice := part(b)
			extents = append(extents, host.Extent{Address: b.Data() + uint64(slice.Offset), Bytes: slice.Bytes, Written: b.Role != Source})
		}
	}
	return extents
}
