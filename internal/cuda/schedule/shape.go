package schedule

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/cuda/ptx"
	"github.com/go-transferbench/transferbench/transfer"
)

const (
	maxThreads = 1024
	// waveThreads is the size of blocks that are too many to be resident together anyway.
	waveThreads = 256
)

// shape is what all the kernel jobs of one GPU have in common.
type shape struct {
	transfer.KernelShape
	variant  ptx.Variant
	function cu.Function
	// resident says whether the GPU holds all their blocks at once.
	resident bool
	// mayBeDynamic says that the user fixed no order of addresses, and the kernel can deal out tiles.
	mayBeDynamic bool
	demand
	bothWaysBlocks int
	// uncached says that loads bypass the caches, whatever the hints.
	uncached bool
}

// lanes returns the threads of one sub-executor.
func (s shape) lanes() int {
	if s.Warps {
		return abi.WarpThreads
	}
	return s.Threads
}

// blocks returns the size of a launch of so many sub-executors.
func (s shape) blocks(subExecutors int) int { return ceilDiv(subExecutors, s.Threads/s.lanes()) }

// chooseShape fills in what the user left to tuning. The fastest shape fills an SM, so
// blocks are made smaller until those of all the launches fit on the GPU together.
// Each half of a ping-pong may take the place of one.
func (d *Device) chooseShape(launches [][]*plannedJob, halves int, options transfer.Options) (shape, error) {
	jobs, asked := slices.Concat(launches...), options.Kernel
	s := shape{KernelShape: asked}
	s.Order = cmp.Or(s.Order, tunedOrder)
	s.WordFloats = cmp.Or(s.WordFloats, 4)
	if !alignedAlike(jobs, 4*uint64(s.WordFloats)) {
		s.WordFloats = 1
	}
	s.mayBeDynamic = asked.Order == "" && !s.Slices && !s.Warps && s.WordFloats == 4 && s.Unroll <= fullUnroll
	s.demand, s.bothWaysBlocks = d.demandOf(jobs), d.bothWaysBlocks()
	if s.Hints == transfer.HintsTuned {
		// With streaming hints, the rate would depend on what the L2 cache held before.
		s.Hints = transfer.HintsNone
	}
	variant, roomyThreads := moveVariant(s.KernelShape)
	if options.SubIterations > 1 && slices.ContainsFunc(jobs, func(job *plannedJob) bool { return job.RemoteSrc }) {
		// Otherwise every repeat but the first could come from a cache, and not cross the link.
		variant.Loads, s.uncached = ptx.Uncached, true
	}
	s.variant = variant
	var err error
	if s.function, err = d.Kernel(variant); err != nil {
		return s, err
	}

	largest := cmp.Or(asked.Threads, min(roomyThreads, usefulThreads(jobs, s.KernelShape)))
	smallest := asked.Threads
	if smallest == 0 {
		smallest = abi.WarpThreads
		if len(jobs) == 1 {
			// A job alone overlaps with nothing, and tiny blocks are slower than waves of larger ones.
			smallest = min(largest, waveThreads/2)
		}
	}
	for s.Threads = largest; s.Threads >= smallest; s.Threads -= abi.WarpThreads {
		perSM, err := d.context.BlocksPerSM(s.function, s.Threads, s.SharedBytes)
		if err != nil {
			return s, err
		}
		blocks := halves
		for _, launch := range launches {
			blocks += s.blocks(subExecutors(launch))
		}
		if s.resident = blocks <= perSM*d.info.SMs; s.resident {
			return s, nil
		}
	}
	s.Threads = cmp.Or(asked.Threads, min(largest, waveThreads))
	return s, nil
}

// moveVariant returns the kernel for a shape, and the most threads that it runs without spilling registers.
func moveVariant(s transfer.KernelShape) (variant ptx.Variant, roomyThreads int) {
	depth := 32
	switch {
	case s.Unroll <= 8:
		depth = 8
	case s.Unroll <= 16 && s.WordFloats == 4:
		depth = 16
	}
	variant = ptx.Variant{
		Entry:       fmt.Sprintf("%s_w%d_d%d", abi.MoveKernel, s.WordFloats, depth),
		SharedBytes: s.SharedBytes,
	}
	if s.Hints == transfer.HintsNone || s.Hints == transfer.HintsStores {
		variant.Loads = ptx.Plain
	}
	if s.Hints == transfer.HintsNone || s.Hints == transfer.HintsLoads {
		variant.Stores = ptx.Plain
	}
	if depth == 8 {
		return variant, maxThreads
	}
	roomyThreads = maxThreads / 2
	if depth*s.WordFloats > 64 {
		roomyThreads = maxThreads / 4
	}
	variant.MaxThreads = max(roomyThreads, s.Threads)
	return variant, roomyThreads
}

// usefulThreads returns the block size beyond which threads would have nothing to load.
// Warps that are sub-executors come in blocks small enough to spread over the SMs.
func usefulThreads(jobs []*plannedJob, s transfer.KernelShape) int {
	if s.Warps {
		return waveThreads
	}
	var loads int64
	for _, job := range jobs {
		loads = max(loads, ceilDiv(job.Bytes, int64(4*s.WordFloats*job.SubExecutors)))
	}
	return ceilDiv(int(min(loads, maxThreads)), abi.WarpThreads) * abi.WarpThreads
}

// alignedAlike reports whether, in each job, all the buffers reach a multiple of size at the same offset.
func alignedAlike(jobs []*plannedJob, size uint64) bool {
	for _, job := range jobs {
		ends := slices.Concat(job.Src, job.Dst)
		if slices.ContainsFunc(ends, func(address uint64) bool { return (address-ends[0])%size != 0 }) {
			return false
		}
	}
	return true
}

func subExecutors(jobs []*plannedJob) int {
	total := 0
	for _, job := range jobs {
		total += job.SubExecutors
	}
	return total
}

func ceilDiv[T int | int64](a, b T) T { return (a + b - 1) / b }
