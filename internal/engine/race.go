package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/go-transferbench/transferbench/internal/cuda/schedule"
	"github.com/go-transferbench/transferbench/internal/machine/host"
	"github.com/go-transferbench/transferbench/transfer"
)

// race runs the transfers of a layout together, an iteration at a time: arm, start, wait.
// An iteration allocates nothing.
type race struct {
	engine *Engine
	*layout
	runners []runner
	// work is nil when no GPU takes part, and crew when no host thread does.
	work *schedule.Work
	crew host.ThreadPool
	// traffic has an entry for each transport that takes part.
	traffic []*traffic
	background
	// tasks counts the crew's threads. Those from firstIssuer on issue calls for the GPUs.
	tasks, firstIssuer int
	// hostClock says that GPU work is timed by the host.
	hostClock bool
	// origins is scratch space for the earliest start on each NUMA node.
	origins []time.Duration

	// began is when the last iteration started here, and late how long after the moment that was named.
	began, late time.Duration
	// took is the host's time for the last iteration, and longest for any.
	took, longest time.Duration
	// moved is how much of took had passed when only ping-pongs were left, in a mixed layout.
	moved time.Duration
}

// runner is one transfer in a race.
type runner struct {
	*route
	// job is its place in the work. For a CPU it is that of its first thread in the crew.
	job    int
	method string
	cached bool
	// outcome is that of the last iteration, for CPUs too.
	outcome schedule.Outcome
	// seen is when the host saw it finish, where the host's clock is used.
	seen  time.Duration
	stuck bool
	// broken is what the network said of a transfer that failed.
	broken string
}

func (e *Engine) newRace(l *layout) *race {
	return &race{engine: e, layout: l, origins: make([]time.Duration, len(e.topology.Nodes))}
}

// prepare makes the GPUs' work and hires the threads.
func (r *race) prepare() (err error) {
	e, l := r.engine, r.layout
	r.runners, r.work, r.crew, r.hostClock = nil, nil, nil, l.options.HostClock
	var (
		jobs  []schedule.Job
		tasks []host.Task
	)
	footprints := l.footprints()
	for _, rt := range l.routes {
		each := runner{route: rt, cached: rt.fitsCache(&e.topology, footprints[rt.processor()], l.options.SubIterations)}
		switch {
		case !rt.here, rt.Background:
		case rt.networked():
			own := rt.buffers[rt.activeEnd()]
			each.method = own.traffic.Method(own.end)
		case rt.runs == transfer.CPU && rt.computes():
			each.job = len(tasks)
			tasks = append(tasks, e.computeTasks(&each, l.options.SubIterations)...)
		case rt.runs == transfer.CPU:
			each.job = len(tasks)
			tasks = append(tasks, e.cpuTasks(&each, footprints[rt.processor()], &l.options)...)
		default:
			each.job = len(jobs)
			jobs = append(jobs, rt.gpuJob())
			r.hostClock = r.hostClock || rt.Contended
		}
		r.runners = append(r.runners, each)
	}
	r.firstIssuer = len(tasks)
	if len(jobs) > 0 {
		if r.work, err = e.gpus.Prepare(jobs, l.options); err != nil {
			return err
		}
		r.hostClock = r.hostClock || !r.work.Gated()
		for i := range r.runners {
			if each := &r.runners[i]; each.hasJob() {
				each.method = cmp.Or(each.pass.Method, r.work.Method(each.job))
			}
		}
		for _, issue := range r.work.Issuers() {
			tasks = append(tasks, host.Task{Node: host.AnyNode, Call: issue})
		}
	}
	if r.tasks = len(tasks); r.tasks > 0 {
		r.crew, err = e.host.StartThreads(tasks)
	}
	return err
}

// hasJob reports whether the route is among the timed work of this rank's GPUs.
func (r *route) hasJob() bool { return r.here && r.onGPU() && !r.Background }

func (r *route) gpuJob() schedule.Job {
	if r.pingPong() {
		return r.pingPongJob()
	}
	return schedule.Job{
		GPU: r.Exe.Index, Kind: r.runs, Pass: r.pass.Launch, Calls: r.pass.Calls, Src: addresses(r.sources()), Dst: addresses(r.destinations()),
		Bytes: r.Bytes, SubExecutors: r.SubExecutors, Blocking: r.blocking(),
		RemoteSrc: slices.ContainsFunc(r.sources(), r.remote), RemoteDst: slices.ContainsFunc(r.destinations(), r.remote),
	}
}

// blocking reports whether the driver's copy call may block the host.
func (r *route) blocking() bool {
	if !r.copies() || !r.reads() {
		return false
	}
	src := r.Src[0].Kind
	return slices.ContainsFunc(r.Dst, func(dst transfer.Mem) bool {
		return src == transfer.Pageable || dst.Kind == transfer.Pageable || src.OnHost() && dst.Kind.OnHost()
	})
}

func (r *race) arm(ctx context.Context) error {
	if err := r.startLoads(ctx); err != nil {
		return err
	}
	if r.work != nil {
		if err := r.work.Arm(); err != nil {
			return err
		}
	}
	if r.crew != nil {
		r.crew.Arm()
	}
	for _, t := range r.traffic {
		t.Arm()
	}
	for i := range r.runners {
		r.runners[i].seen = 0
	}
	r.moved = 0
	return nil
}

// run runs the iteration that was armed, and leaves its outcomes in the runners if it was a fair one.
func (r *race) run(ctx context.Context, timing bool) (fair bool, err error) {
	if err := r.feed(); err != nil {
		return false, err
	}
	if timing {
		r.beginTimed()
	}
	err = r.startAndWait(ctx)
	if r.timedUntil = r.engine.host.Now(); err != nil {
		return false, err
	}
	r.longest = max(r.longest, r.took)
	if err := r.collectTraffic(); err != nil {
		return false, err
	}
	r.collectCPUs()
	if fair, err := r.collectGPUs(); err != nil {
		return false, err
	} else if fair {
		for i := range r.runners {
			if each := &r.runners[i]; each.Contended && each.here && !each.Background {
				r.timeFromCommonStart(each)
			}
		}
		return true, nil
	}
	// The gate may be off now, which changes who issues the work.
	r.end(false)
	return false, r.prepare()
}

// collectGPUs reports whether the iteration was a fair one, with all its work behind the gate.
func (r *race) collectGPUs() (fair bool, err error) {
	if r.work == nil {
		return true, nil
	}
	outcomes, err := r.work.Outcomes()
	if len(outcomes) == 0 {
		return false, err
	}
	for i := range r.runners {
		if each := &r.runners[i]; each.hasJob() {
			if each.outcome = outcomes[each.job]; r.hostClock && !each.pingPong() {
				each.outcome.Own = schedule.Interval{Stop: each.seen.Seconds()}
				each.outcome.Launch = each.outcome.Own
				each.outcome.Queued = each.outcome.Queued || !r.work.Gated()
			}
		}
	}
	return true, nil
}

// end dismisses the threads. After a failure it waits a moment for the GPUs to let go
// of the buffers, and gives the engine up if they do not.
func (r *race) end(failed bool) {
	if r.crew != nil {
		r.crew.Stop()
	}
	if !failed {
		return
	}
	clock, grace := r.engine.host, cancelGrace/2
	for _, load := range r.loads {
		grace = max(grace, cancelGrace/2+load.feeder.Backlog())
	}
	for began := clock.Now(); r.work != nil && !r.work.Drained() || !r.loadsIdle(); clock.Idle(clock.Now() - began) {
		if clock.Now()-began > grace {
			r.engine.unusable = errAbandoned
			return
		}
	}
}
