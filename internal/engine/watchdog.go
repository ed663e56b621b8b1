package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/machine/host"
	"github.com/go-transferbench/transferbench/transfer"
)

const (
	// lookEvery is how often a wait stops to see whether it is getting anywhere.
	lookEvery = 50 * time.Millisecond
	// stallGrace is the least time without progress that counts as stuck.
	stallGrace = 4 * time.Second
	// networkGrace lets a NIC run out of retries, or TCP retransmit a few times, first.
	networkGrace = 6 * time.Second
	// cancelGrace is how long work may go on after the context ends. A GPU cannot be interrupted.
	cancelGrace = time.Second

	// Work is taken to be stuck rather than slow below these rates in bytes a second, the
	// second being for a CPU that reads write-combined memory. A load or a driver call
	// is allowed slowTrip seconds.
	slowRate          = 500e6
	writeCombinedRate = 10e6
	slowTrip          = 20e-6
	// RDMA is stuck rather than slow below this share of its line rate, or else this rate.
	slowShare, slowRDMARate = 0.01, 5e6
)

// A workload is stuck rather than slow below these rates, by its unit. They allow for the plainest kernels on the smallest GPUs.
var (
	slowGPUWork = map[string]float64{"GB": 5, "TOP": 1, "TFLOP": 0.1}
	slowCPUWork = map[string]float64{"GB": 0.005, "TOP": 0.0001}
)

// stallLimit returns how long to wait for work that would take so many seconds at worst.
func stallLimit(seconds float64) time.Duration {
	const longest = 1e9 // Far from overflowing a Duration.
	return stallGrace + time.Duration(min(seconds, longest)*float64(time.Second))
}

// watchdog decides when a wait has gone on too long.
type watchdog struct {
	clock             host.Machine
	began, now        time.Duration
	looked            time.Duration
	state             int64
	stalled, draining time.Duration
}

func newWatchdog(clock host.Machine) watchdog {
	now := clock.Now()
	return watchdog{clock: clock, began: now, now: now, looked: now}
}

func (w *watchdog) waited() time.Duration { return w.now - w.began }

// due reads the clock, and reports whether it is time to call look.
func (w *watchdog) due() bool {
	w.now = w.clock.Now()
	return w.now-w.looked >= lookEvery
}

// look fails when the state, a number that changes with any progress, has stood still for
// longer than the limit, or the context ended a while ago.
func (w *watchdog) look(ctx context.Context, state int64, limit time.Duration) error {
	// A long gap means that this process was suspended, which is no fault of the transfers.
	passed := min(w.now-w.looked, 4*lookEvery)
	w.looked = w.now
	if w.stalled += passed; state != w.state {
		w.state, w.stalled = state, passed
	}
	if w.stalled > limit {
		return fmt.Errorf("%w: nothing finished in %v", transfer.ErrStuck, limit.Round(100*time.Millisecond))
	}
	if ctx.Err() != nil {
		if w.draining += passed; w.draining > cancelGrace {
			return ctx.Err()
		}
	}
	return nil
}

// pollUntil waits for one piece of work, under a watchdog.
func (e *Engine) pollUntil(ctx context.Context, limit time.Duration, done func() (bool, error)) error {
	for dog := newWatchdog(e.host); ; e.host.Idle(dog.waited()) {
		if finished, err := done(); finished || err != nil {
			return err
		}
		if dog.due() {
			if err := dog.look(ctx, 1, limit); err != nil {
				return err
			}
		}
	}
}

// watch fails, naming the transfers, when those that are left have had more than enough time.
func (r *race) watch(ctx context.Context, dog *watchdog) error {
	var (
		pending, networked, moved int64
		seconds                   float64
	)
	for i := range r.runners {
		each := &r.runners[i]
		if each.networked() {
			moved += each.progress().Moved
		}
		if !r.finished(each) {
			if pending++; each.networked() {
				networked++
			}
			seconds += each.worstSeconds(&r.engine.topology, &r.options)
		}
	}
	if r.longest > 0 {
		const slowdown = 20
		seconds = min(seconds, slowdown*r.longest.Seconds())
	}
	if networked > 0 {
		seconds += networkGrace.Seconds()
	}
	err := dog.look(ctx, moved-pending, cmp.Or(r.options.StallLimit, stallLimit(seconds)))
	if err == nil || ctx.Err() != nil {
		return err
	}
	var names []string
	for i := range r.runners {
		each := &r.runners[i]
		// With none pending it is a launch that does not end, so all are suspect.
		if each.stuck = pending == 0 && each.hasJob() || !r.finished(each); each.stuck {
			names = append(names, r.name(each.route))
		}
	}
	if pending > 0 && networked == pending {
		_ = r.collectTraffic() // It marks those that have failed outright too.
		err = fmt.Errorf("%w: %w", err, transfer.ErrNetwork)
	}
	return fmt.Errorf("%w; still waiting for %s", err, listed(names))
}

// worstSeconds returns how long an iteration of a transfer that is only slow might take.
func (r *route) worstSeconds(machine *transfer.Topology, options *transfer.Options) float64 {
	if r.pingPong() {
		// A lap is a store and a poll by each half, and a load from each source.
		return float64(r.Pong.Laps*options.SubIterations*(4+len(r.sources()))) * slowTrip
	}
	if r.computes() {
		return float64(options.SubIterations) * r.worstPassSeconds()
	}
	rate, calls := slowRate, 1
	switch r.runs {
	case transfer.Kernel:
		k := options.Kernel
		if k.Warps {
			k.Threads = abi.WarpThreads
		}
		inFlight := r.SubExecutors * cmp.Or(k.Threads, 256) * cmp.Or(k.Unroll, 4) * cmp.Or(k.WordFloats, 4) * 4
		rate = min(rate, float64(inFlight)/slowTrip)
	case transfer.Bulk:
		rate = min(rate, float64(r.SubExecutors*cmp.Or(options.Bulk.StagingBytes, 32<<10)/2)/slowTrip)
	case transfer.TCP:
		return 0 // Its progress shows byte by byte.
	case transfer.NIC:
		if r.here {
			rate = min(rate, max(slowShare*1e9*machine.NICs[r.executor().Index].LineGBps, slowRDMARate))
		}
	case transfer.Batch:
		calls = r.SubExecutors
	}
	writeCombined := func(b *buffer) bool { return b.want.kind == transfer.PinnedUncached }
	if (r.runs == transfer.CPU || r.blocking()) && slices.ContainsFunc(r.sources(), writeCombined) {
		rate = writeCombinedRate
	}
	passes := max(len(r.Src), len(r.Dst)) * options.SubIterations
	return float64(passes) * (float64(r.Bytes)/rate + float64(calls)*slowTrip)
}

// worstPassSeconds returns how long one pass of a workload that is only slow might take.
func (r *route) worstPassSeconds() float64 {
	rates := slowCPUWork
	if r.onGPU() {
		rates = slowGPUWork
	}
	d := r.Work.Describe()
	return d.Amount/rates[d.Unit] + slowTrip
}
