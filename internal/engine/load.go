package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/go-transferbench/transferbench/internal/workload"
	"github.com/go-transferbench/transferbench/transfer"
)

// background is the loads of a race.
type background struct {
	loads []*route
	// loadLimit is how long they may take to start or to drain.
	loadLimit time.Duration
	// timing means that the feeders take a timed iteration to be running, though this rank's part of it ended at timedUntil.
	timing                bool
	timedFrom, timedUntil time.Duration
	// While a goroutine feeds them, closing stop ends it, and its error comes by stopped.
	stop    chan struct{}
	stopped chan error
}

// addLoads puts the workload of [transfer.Options.Load] on each GPU that the test's transfers
// use, as executor or as memory. If they use none, it goes on every GPU of their ranks.
func (e *Engine) addLoads(l *layout) error {
	if l.options.Load == "" {
		return nil
	}
	used := map[transfer.Exe]bool{}
	use := func(rank, gpu int) { used[transfer.Exe{Rank: rank, Kind: transfer.Kernel, Index: gpu}] = true }
	for _, whole := range l.routes {
		for _, r := range append([]*route{whole}, whole.halves...) {
			if r.onGPU() {
				use(r.Exe.Rank, r.Exe.Index)
			}
			for _, m := range r.ends() {
				if !m.Kind.OnHost() {
					use(m.Rank, m.Index)
				}
			}
		}
	}
	if len(used) == 0 {
		for _, r := range l.routes {
			for _, rank := range r.ranks() {
				for gpu := range e.topology.Rank(rank).GPUs {
					use(rank, gpu)
				}
			}
		}
	}
	if len(used) == 0 {
		return &transfer.Refusal{Reason: fmt.Sprintf("a load needs a GPU, and there is none, because %s", e.topology.Rank(l.routes[0].Exe.Rank).NoGPU)}
	}
	byPlace := func(a, b transfer.Exe) int { return cmp.Or(a.Rank-b.Rank, a.Index-b.Index) }
	for _, exe := range slices.SortedFunc(maps.Keys(used), byPlace) {
		if reason := e.addTask(l, workload.Task{Exe: exe, Work: workload.Load(l.options.Load)}, true); reason != "" {
			return &transfer.Refusal{Reason: fmt.Sprintf("%s cannot run the load %s: %s", l.notation.Exe(exe), l.options.Load, reason)}
		}
	}
	return nil
}

// openLoads gives each load on this rank a feeder.
func (r *race) openLoads() error {
	for _, rt := range r.routes {
		if !rt.Background {
			continue
		}
		gpu, err := r.engine.computer(rt.Exe.Index)
		if err == nil {
			rt.feeder, err = workload.NewFeeder(gpu, rt.pass, r.engine.host.Now)
		}
		if err != nil {
			return r.blame(rt, err)
		}
		r.loads = append(r.loads, rt)
		r.loadLimit = max(r.loadLimit, stallLimit(workload.MinQueued*rt.worstPassSeconds()))
	}
	return nil
}

// feed keeps the loads running.
func (r *race) feed() error {
	for _, load := range r.loads {
		if err := load.feeder.Feed(); err != nil {
			return r.blame(load, err)
		}
	}
	return nil
}

// leaveLoads keeps them running until the next step, since other ranks may still be using these GPUs.
// A simulated rank's clock stands still until then.
func (r *race) leaveLoads() {
	if len(r.loads) == 0 || r.engine.notation == transfer.OneRank || r.engine.simulator != nil {
		return
	}
	stop, stopped := make(chan struct{}), make(chan error, 1)
	r.stop, r.stopped = stop, stopped
	go func() {
		defer close(stopped)
		ticker := time.NewTicker(feedEvery)
		defer ticker.Stop()
		for {
			select {
			case <-stop:
				return
			case <-ticker.C:
			}
			if err := r.feed(); err != nil {
				stopped <- err
				return
			}
		}
	}()
}

func (r *race) stopFeeding() error {
	if r.stop == nil {
		return nil
	}
	close(r.stop)
	r.stop = nil
	return <-r.stopped
}

func (r *race) beginTimed() {
	for _, load := range r.loads {
		load.feeder.BeginTimed()
	}
	r.timing, r.timedFrom = len(r.loads) > 0, r.engine.host.Now()
}

// resumeLoads begins a step. It is only now known how long a timed iteration took on all ranks together.
func (r *race) resumeLoads(took time.Duration) error {
	err := r.stopFeeding()
	if !r.timing {
		return err
	}
	clock, lasted := r.engine.host, max(took, r.timedUntil-r.timedFrom)
	for err == nil && clock.Now() < r.timedFrom+lasted {
		clock.Idle(0)
		err = r.feed()
	}
	r.timing = false
	for _, load := range r.loads {
		err = cmp.Or(err, r.blame(load, load.feeder.EndTimed(lasted)))
	}
	return err
}

// startLoads returns when every load is running.
func (r *race) startLoads(ctx context.Context) error {
	return r.awaitLoads(ctx, func(f *workload.Feeder) (bool, error) {
		if err := f.Feed(); err != nil {
			return false, err
		}
		return f.Running()
	})
}

// drainLoads returns when no load is running, so that their outputs hold still.
func (r *race) drainLoads(ctx context.Context) error {
	return r.awaitLoads(ctx, (*workload.Feeder).Drained)
}

func (r *race) awaitLoads(ctx context.Context, ready func(*workload.Feeder) (bool, error)) error {
	if len(r.loads) == 0 {
		return nil
	}
	var waiting *route
	err := r.engine.pollUntil(ctx, cmp.Or(r.options.StallLimit, r.loadLimit), func() (bool, error) {
		waiting = nil
		for _, load := range r.loads {
			if done, err := ready(load.feeder); err != nil {
				waiting = load
				return false, err
			} else if !done {
				waiting = load
			}
		}
		return waiting == nil, nil
	})
	return r.blame(waiting, err)
}

// loadsIdle reports whether the loads have let go of their buffers. A context that answers with an error runs nothing.
func (r *race) loadsIdle() bool {
	return !slices.ContainsFunc(r.loads, func(load *route) bool {
		drained, err := load.feeder.Drained()
		return !drained && err == nil
	})
}

func (r *race) closeLoads() (first error) {
	for _, load := range r.loads {
		first = cmp.Or(first, r.blame(load, load.feeder.Close()))
	}
	return first
}

// describeLoad says how a load went beside the timed iterations.
func (r *route) describeLoad() transfer.LoadResult {
	d, seen := r.Work.Describe(), r.feeder.Timeline()
	load := transfer.LoadResult{
		Name: d.Name, Exe: r.Exe, Method: r.pass.Method, Unit: d.Unit + "/s", Passes: seen.Passes,
		Start: seen.Start.Seconds(), Stop: seen.Stop.Seconds(), TimedStop: seen.TimedStop.Seconds(),
	}
	if seen.Timed > 0 {
		load.Overlap = 1 - float64(seen.Dry)/float64(seen.Timed)
	}
	if seen.PassTime > 0 {
		load.Rate = d.Amount * float64(seen.Passes) / seen.PassTime.Seconds()
		load.Duty = min(float64(seen.Timed-seen.Dry)/float64(seen.PassTime), 1)
	}
	return load
}

// feedEvery is how long a wait may keep the loads from being fed.
const feedEvery = time.Millisecond
