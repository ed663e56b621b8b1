package schedule

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/transfer"
)

// launch is one kernel launch while it is being planned.
type launch struct {
	function cu.Function
	grid     cu.Grid
	lanes    int
	jobs     []*plannedJob
	parts    []blockPart
}

// blockPart is the share of one sub-executor of a job.
type blockPart struct {
	job *plannedJob
	// number counts the job's sub-executors from 0.
	number int
	share  abi.BlockWork
}

// planLaunches adds the steps of executors G and T.
func (s *gpuWork) planLaunches(kernelJobs, bulkJobs []*plannedJob, options transfer.Options) error {
	if len(kernelJobs)+len(bulkJobs) == 0 {
		return nil
	}
	launches, resident, err := s.device.kernelLaunches(kernelJobs, len(s.halves), options)
	if err != nil {
		return err
	}
	bulk, bulkResident, err := s.device.bulkLaunches(bulkJobs, options)
	if err != nil {
		return err
	}
	resident = resident && bulkResident
	if len(launches)+len(s.halves) > 0 && len(bulk) > 0 {
		// The bulk kernel divides an SM's cache differently from the others, and so shares none with them.
		resident = resident && subExecutors(kernelJobs)+subExecutors(bulkJobs)+len(s.halves) <= s.device.info.SMs
	}
	if !resident && len(kernelJobs)+len(bulkJobs)+len(s.halves) > 1 {
		s.contention = append(s.contention, "there are more thread blocks than it holds at once")
	}
	return s.addLaunches(append(launches, bulk...), options)
}

// group returns the jobs of each launch: all in one, or one in each.
func group(jobs []*plannedJob, options transfer.Options) [][]*plannedJob {
	size := max(len(jobs), 1)
	if options.StreamPerTransfer {
		size = 1
	}
	return slices.Collect(slices.Chunk(jobs, size))
}

// newLaunch returns a launch of the jobs, with the parts that divide makes of each.
func newLaunch(jobs []*plannedJob, order transfer.BlockOrder, divide func(*plannedJob) []blockPart) launch {
	l := launch{jobs: jobs}
	for _, job := range jobs {
		l.parts = append(l.parts, divide(job)...)
	}
	if len(jobs) > 1 {
		arrange(l.parts, order)
	}
	return l
}

// team returns a part for each sub-executor of a job, all working on the same share.
func team(job *plannedJob, share abi.BlockWork) []blockPart {
	share.Bytes, share.Team = uint64(job.Bytes), uint32(job.SubExecutors)
	parts := make([]blockPart, job.SubExecutors)
	for i := range parts {
		share.Rank = uint32(i)
		parts[i] = blockPart{job: job, number: i, share: share}
	}
	return parts
}

func arrange(parts []blockPart, order transfer.BlockOrder) {
	switch order {
	case transfer.BlocksRoundRobin:
		slices.SortStableFunc(parts, func(a, b blockPart) int { return cmp.Compare(a.number, b.number) })
	case transfer.BlocksShuffled:
		// A fixed seed, so that two runs measure the same thing.
		rand.New(rand.NewPCG(1, 1)).Shuffle(len(parts), func(i, j int) { parts[i], parts[j] = parts[j], parts[i] })
	case transfer.BlocksByTransfer:
	}
}

// stamped reports whether the sub-executors have times or checksums to report. One job that is
// alone and writes is timed by the events, which spares it the stamps and the fence before them.
func (l *launch) stamped() bool { return len(l.jobs) > 1 || len(l.jobs[0].Dst) == 0 }

// uniform reports whether the shares differ only in their ranks, and so fit in the kernel's parameter.
func (l *launch) uniform() bool {
	return len(l.jobs) == 1 && int(l.parts[0].share.Team) == len(l.parts)
}

// fence returns the cheapest fence after which the data of every job has arrived.
func (l *launch) fence() abi.Fence {
	switch {
	case len(l.jobs) == 1:
		return abi.NoFence
	case slices.ContainsFunc(l.jobs, func(job *plannedJob) bool { return job.RemoteDst }):
		return abi.SystemScope
	}
	return abi.DeviceScope
}

// addLaunches uploads the jobs' ends and counters, followed by the shares
// of all the GPU's launches, and makes a step of each launch.
func (s *gpuWork) addLaunches(launches []launch, options transfer.Options) error {
	const addressBytes, shareAlign = 8, 16
	d := s.device
	var (
		count  int
		ends   []uint64
		endsAt = map[*plannedJob]int{}
	)
	for _, l := range launches {
		count += len(l.parts)
		for _, job := range l.jobs {
			endsAt[job] = len(ends)
			ends = append(append(append(ends, job.Src...), job.Dst...), 0)
		}
	}
	image := make([]byte, ceilDiv(len(ends)*addressBytes, shareAlign)*shareAlign)
	copy(image, abi.Cast[byte](ends))
	table, _, err := d.tables.Reserve(len(image) + count*abi.BlockWorkBytes)
	if err != nil {
		return err
	}
	stamps, view, err := d.stamps.Reserve(count * abi.StampBytes)
	if err != nil {
		return err
	}
	s.stamps = abi.Cast[abi.Stamp](view)[:0]

	for _, l := range launches {
		shares := make([]abi.BlockWork, len(l.parts))
		for i, p := range l.parts {
			share := p.share
			share.Src, share.Dst = firstOf(p.job.Src), firstOf(p.job.Dst)
			share.Sources, share.Destinations = uint8(len(p.job.Src)), uint8(len(p.job.Dst))
			share.Ends = table + uint64(endsAt[p.job]*addressBytes)
			shares[i] = share
		}
		params := &abi.MoveParams{Count: uint32(len(shares)), Lanes: uint32(l.lanes), Repeats: uint32(options.SubIterations), Fence: l.fence()}
		if l.uniform() {
			params.Common = shares[0]
		} else {
			params.WorkList = table + uint64(len(image))
			image = append(image, abi.Cast[byte](shares)...)
		}
		if l.stamped() {
			params.Stamps = stamps + uint64(len(s.stamps)*abi.StampBytes)
			for _, p := range l.parts {
				s.stamps = s.stamps[:len(s.stamps)+1]
				p.job.stamps = append(p.job.stamps, &s.stamps[len(s.stamps)-1])
			}
		}
		function, grid := l.function, l.grid
		s.steps = append(s.steps, &step{
			jobs: l.jobs, calls: 1, ownClock: l.stamped() && !options.StreamPerTransfer,
			submit: func(stream cu.Stream) error { return d.context.Launch(stream, function, grid, abi.Bytes(params)) },
		})
	}
	if err := grow(&d.streams, 1, d.context.NewStream); err != nil {
		return err
	}
	return d.context.Upload(d.streams[0], table, image)
}

func firstOf(addresses []uint64) uint64 {
	if len(addresses) == 0 {
		return 0
	}
	return addresses[0]
}
