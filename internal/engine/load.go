package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/go-transferbench/transferbench/internal/engine/backend"
	"github.com/go-transferbench/transferbench/transfer"
)

// feedEvery is how long a wait may keep the loads from being fed.
const feedEvery = time.Millisecond

// loads keeps a rank's background computations running beside its timed transfers.
type loads struct {
	engine    *Engine
	env       *backend.Env
	transfers []*backend.Transfer
	// limit is how long they may take to start or to drain.
	limit time.Duration
	// timing means that the loads take a timed iteration to be running, though this rank's part of it ended at timedUntil.
	timing                bool
	timedFrom, timedUntil time.Duration
	// While a goroutine feeds them, closing stop ends it, and its error comes by stopped.
	stop    chan struct{}
	stopped chan error
}

// add takes a transfer if it is a load.
func (l *loads) add(t *backend.Transfer) {
	if t.Load != nil {
		l.transfers = append(l.transfers, t)
		l.limit = max(l.limit, stallLimit(t.Backend.SlowestSeconds(t, l.env)))
	}
}

func (l *loads) any() bool { return len(l.transfers) > 0 }

// feed tops up their queues.
func (l *loads) feed() error {
	for _, t := range l.transfers {
		if err := t.Load.Feed(); err != nil {
			return l.env.Blame(t, err)
		}
	}
	return nil
}

// keepFeeding keeps them running until the next step, since other ranks may still be using these GPUs.
// A simulated rank's clock stands still until then.
func (l *loads) keepFeeding() {
	if !l.any() || l.engine.notation == transfer.OneRank || l.engine.simulator != nil {
		return
	}
	stop, stopped := make(chan struct{}), make(chan error, 1)
	l.stop, l.stopped = stop, stopped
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
			if err := l.feed(); err != nil {
				stopped <- err
				return
			}
		}
	}()
}

func (l *loads) stopFeeding() error {
	if l.stop == nil {
		return nil
	}
	close(l.stop)
	l.stop = nil
	return <-l.stopped
}

func (l *loads) beginTimed() {
	for _, t := range l.transfers {
		t.Load.BeginTimed()
	}
	l.timing, l.timedFrom = l.any(), l.engine.host.Now()
}

// resume begins a step. It is only now known how long a timed iteration took on all ranks together.
func (l *loads) resume(took time.Duration) error {
	err := l.stopFeeding()
	if !l.timing {
		return err
	}
	clock, lasted := l.engine.host, max(took, l.timedUntil-l.timedFrom)
	for err == nil && clock.Now() < l.timedFrom+lasted {
		clock.Idle(0)
		err = l.feed()
	}
	l.timing = false
	for _, t := range l.transfers {
		err = cmp.Or(err, l.env.Blame(t, t.Load.EndTimed(lasted)))
	}
	return err
}

// start returns when every load is running.
func (l *loads) start(ctx context.Context) error {
	return l.await(ctx, func(load backend.Load) (bool, error) {
		if err := load.Feed(); err != nil {
			return false, err
		}
		return load.Running()
	})
}

// drain returns when no load is running, so that their outputs hold still.
func (l *loads) drain(ctx context.Context) error { return l.await(ctx, backend.Load.Drained) }

func (l *loads) await(ctx context.Context, ready func(backend.Load) (bool, error)) error {
	if !l.any() {
		return nil
	}
	var waiting *backend.Transfer
	err := l.engine.pollUntil(ctx, cmp.Or(l.env.Options.StallLimit, l.limit), func() (bool, error) {
		waiting = nil
		for _, t := range l.transfers {
			done, err := ready(t.Load)
			if err != nil || !done {
				waiting = t
			}
			if err != nil {
				return false, err
			}
		}
		return waiting == nil, nil
	})
	return l.env.Blame(waiting, err)
}

// backlog returns how long the slowest would take to drain.
func (l *loads) backlog() (longest time.Duration) {
	for _, t := range l.transfers {
		longest = max(longest, t.Load.Backlog())
	}
	return longest
}

// idle reports whether the loads have let go of their buffers. A context that answers with an error runs nothing.
func (l *loads) idle() bool {
	return !slices.ContainsFunc(l.transfers, func(t *backend.Transfer) bool {
		drained, err := t.Load.Drained()
		return !drained && err == nil
	})
}
