package schedule

import (
	"cmp"
	"math"
)

// The choices in this file were measured on Hopper. docs/performance.md gives the reasons.

const (
	// fullUnroll, with 16-byte loads and 1024 threads, puts 128 KiB in flight on each SM.
	// That is what an SM needs when it, or a link's latency, is the limit.
	fullUnroll = 8
	tunedOrder = "WUC"

	// Six stages of 32 KiB do the same for bulk copies.
	bulkStages   = 6
	fullBulkTile = 32 << 10

	// minTilesEach is the least work for which dealing out tiles repays its cost.
	minTilesEach = 8
)

// pressure is the traffic that blocks could ask of their GPU's own memory, as a share of its peak.
type pressure float64

const (
	// From these on, dealing out tiles pays. Left to themselves, blocks that saturate the memory drift apart, and lose up to a
	// quarter of their rate. Executor G's blocks pay for each tile with a barrier, which costs the more the more they load.
	dynamicBulk   pressure = 0.68
	dynamicStores pressure = 0.68
	dynamicCopies pressure = 1.1
	dynamicReads  pressure = 1.6
	// From this on, a copy whose tiles are not dealt out is faster with nearUnroll.
	nearSaturation pressure = 0.85
)

const (
	nearUnroll = 6
	// smBytesPerCycle is what one SM reads and writes together as it copies.
	smBytesPerCycle = 49.5
	// usualSaturation is the share of the SMs that saturate a memory whose peak is unknown.
	usualSaturation = 0.4
	// With so many blocks for each SM, half as much in flight is faster: more only spreads over more of the memory's pages.
	crowdingBlocks = 0.72
)

// local reports whether all of a job's buffers are in its GPU's own memory.
func (p *plannedJob) local() bool { return !p.RemoteSrc && !p.RemoteDst }

// demand is what the jobs that stay within a GPU ask of its memory.
type demand struct {
	// pressure is 0 if their buffers fit in the L2 cache.
	pressure pressure
	// crowded means that less in flight would serve them better.
	crowded bool
}

func (d *Device) demandOf(jobs []*plannedJob) demand {
	var blocks float64
	var bytes int64
	for _, job := range jobs {
		if job.local() {
			blocks += float64(job.SubExecutors)
			bytes += job.Bytes * int64(len(job.Src)+len(job.Dst))
		}
	}
	// Memory after Hopper's is about twice as fast for as many SMs, and so needs twice as much in flight.
	result := demand{crowded: blocks >= crowdingBlocks*float64(d.info.SMs) && d.info.Major <= 9}
	if bytes > d.info.L2Bytes {
		result.pressure = pressure(blocks / d.saturatingBlocks())
	}
	return result
}

// saturatingBlocks returns how many blocks that copy would ask the memory for its peak.
func (d *Device) saturatingBlocks() float64 {
	if d.info.MemoryGBps == 0 || d.info.ClockMHz == 0 {
		return usualSaturation * float64(d.info.SMs)
	}
	return 1e3 * d.info.MemoryGBps / (smBytesPerCycle * float64(d.info.ClockMHz))
}

// bothWaysBlocks returns how many blocks, with one load a thread, keep a link busy both ways.
func (d *Device) bothWaysBlocks() int {
	if d.info.Major > 9 {
		return 4 * d.info.SMs
	}
	return d.info.SMs
}

// unrollAndTiles returns how many loads a thread of the job issues before it stores, and whether tiles are dealt out.
func (s shape) unrollAndTiles(job *plannedJob, repeats int) (unroll int, dynamic bool) {
	full := cmp.Or(s.Unroll, fullUnroll)
	if s.Unroll == 0 && job.RemoteSrc && job.RemoteDst {
		// Long runs of reads, then of writes, would leave each direction of the link idle in turn.
		full = min(fullUnroll, max(1, s.bothWaysBlocks/job.SubExecutors))
	}
	unroll, dynamicFrom := full, dynamicCopies
	switch {
	case len(job.Dst) == 0:
		dynamicFrom = dynamicReads
	case len(job.Dst) > len(job.Src):
		dynamicFrom = dynamicStores
	}
	if s.crowded && len(job.Dst) > 0 {
		unroll = cmp.Or(s.Unroll, fullUnroll/2)
	}
	// Waves of short blocks deal out one-way work well enough by themselves.
	waves := !s.resident && len(job.Src)+len(job.Dst) == 1
	if s.mayBeDynamic && s.pressure >= dynamicFrom && !waves && worthDynamicTiles(job, int64(s.Threads*unroll*4*s.WordFloats), repeats) {
		return unroll, true
	}
	if s.pressure >= nearSaturation && job.local() && len(job.Src) == 1 && len(job.Dst) == 1 {
		return cmp.Or(s.Unroll, nearUnroll), false
	}
	return full, false
}

// tunedBulkTile returns the largest tile worth giving a job. A host link takes small stores faster.
func tunedBulkTile(job *plannedJob, crowded bool) int {
	if crowded && job.local() || job.RemoteDst && !job.RemoteSrc {
		return fullBulkTile / 2
	}
	return fullBulkTile
}

func worthDynamicTiles(job *plannedJob, tileBytes int64, repeats int) bool {
	tiles := ceilDiv(job.Bytes, tileBytes)
	return job.local() && job.SubExecutors > 1 && tiles >= minTilesEach*int64(job.SubExecutors) && tiles < math.MaxInt32/int64(repeats)
}

func dynamicNote(dynamic bool) string {
	if dynamic {
		return ", tiles dealt out"
	}
	return ""
}
