package engine

import (
	"cmp"
	"math"
	"slices"

	"github.com/go-transferbench/transferbench/internal/cuda/schedule"
	"github.com/go-transferbench/transferbench/internal/machine/host"
	"github.com/go-transferbench/transferbench/internal/partition"
	"github.com/go-transferbench/transferbench/internal/plural"
	"github.com/go-transferbench/transferbench/transfer"
)

// assumedCacheBytes stands in where the kernel does not give the size of a node's cache.
const assumedCacheBytes = 32 << 20

// leastSharedBytes is the size for each thread from which sharing out the work as it goes is worth its cost.
const leastSharedBytes = 1 << 20

// streamingThreshold returns the footprint above which a node's caches no longer help so many threads.
func streamingThreshold(node transfer.Node, threads int) int64 {
	// A cache never holds its full size of one program's data.
	threshold := cmp.Or(cacheBytes(node, threads), assumedCacheBytes) * 3 / 4
	if node.Caches <= 1 {
		// A virtual machine is told the size of its socket's whole cache, though it shares that with the other guests.
		const baseBytes, bytesPerThread = 24 << 20, 4 << 20
		threshold = min(threshold, baseBytes+bytesPerThread*int64(min(threads, len(node.CPUs))))
	}
	return threshold
}

// cpuTasks is executor C: a slice of the transfer for each thread.
func (e *Engine) cpuTasks(r *runner, f footprint, options *transfer.Options) []host.Task {
	node := e.topology.Nodes[r.Exe.Index]
	threshold := streamingThreshold(node, f.workers)
	streaming := f.bytes > threshold
	if r.method = plural.Count(r.SubExecutors, "thread"); streaming && len(r.Dst) > 0 {
		r.method += ", streaming stores"
	}
	var tasks []host.Task
	// Within the caches, a thread is fastest on the slice that its own cache holds.
	shared := streaming && r.Bytes >= leastSharedBytes*int64(r.SubExecutors)
	for i, slice := range partition.Split(r.Bytes, options.BlockBytes, r.SubExecutors) {
		task := host.Task{
			Node: node.ID, Src: addresses(r.sources()), Dst: addresses(r.destinations()),
			Bytes: slice.Bytes, Repeats: options.SubIterations, Streaming: streaming, Continues: shared && i > 0,
		}
		for _, end := range [][]uint64{task.Src, task.Dst} {
			for i := range end {
				end[i] += uint64(slice.Offset)
			}
		}
		if f.bytes <= max(2*threshold, cacheBytes(node, f.workers)) {
			// Streaming stores leave the caches to the sources, which may then fit after all.
			task.Warm = slices.DeleteFunc(r.extents(func(*buffer) partition.Slice { return slice }),
				func(extent host.Extent) bool { return streaming && extent.Written })
		}
		tasks = append(tasks, task)
	}
	return tasks
}

// extents returns a part of each host buffer that a route uses, for a thread to warm.
func (r *route) extents(part func(*buffer) partition.Slice) (extents []host.Extent) {
	for i, b := range r.used() {
		// Write-combined memory is never cached.
		if b.keeper == onCPU && b.want.kind != transfer.PinnedUncached {
			slice := part(b)
			extents = append(extents, host.Extent{Address: b.data() + uint64(slice.Offset), Bytes: slice.Bytes, Written: i >= len(r.sources())})
		}
	}
	return extents
}

// collectCPUs gives each CPU transfer an outcome, timed from the first start on its node.
func (r *race) collectCPUs() {
	for node := range r.origins {
		r.origins[node] = math.MaxInt64
	}
	for i := range r.runners {
		if each := &r.runners[i]; each.runs == transfer.CPU {
			r.origins[each.Exe.Index] = min(r.origins[each.Exe.Index], r.threads(each).Start)
		}
	}
	for i := range r.runners {
		if each := &r.runners[i]; each.runs == transfer.CPU {
			all, origin := r.threads(each), r.origins[each.Exe.Index]
			if r.crew.Crowded() != "" {
				// Under a CPU quota, threads of different nodes take turns too.
				origin = slices.Min(r.origins)
			}
			ran := schedule.Interval{Start: (all.Start - origin).Seconds(), Stop: (all.Stop - origin).Seconds()}
			each.outcome = schedule.Outcome{Own: ran, Launch: ran, Checksum: all.Checksum, Queued: r.crew.Crowded() != ""}
		}
	}
}

// threads merges the reports of a CPU transfer's threads.
func (r *race) threads(each *runner) host.Report {
	all := host.Report{Start: math.MaxInt64}
	for thread := range each.SubExecutors {
		report := r.crew.Report(each.job + thread)
		all.Start, all.Stop = min(all.Start, report.Start), max(all.Stop, report.Stop)
		all.Checksum += report.Checksum
	}
	return all
}

// cpusUsed lists the CPUs that a transfer's threads ran on in the last iteration.
func (r *race) cpusUsed(each *runner) (cpus []int) {
	if each.runs != transfer.CPU || r.crew == nil {
		return nil
	}
	for thread := range each.SubExecutors {
		if report := r.crew.Report(each.job + thread); report.Done {
			cpus = append(cpus, report.CPU)
		}
	}
	slices.Sort(cpus)
	return slices.Compact(cpus)
}
