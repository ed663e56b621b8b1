package tcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-transferbench/transferbench/internal/nic"
	"github.com/go-transferbench/transferbench/transfer"
)

// livenessPeriod is how often a long wait looks for partners that have fallen silent.
const livenessPeriod = 250 * time.Millisecond

// traffic has a goroutine for each stream. They sleep in Go's poller, and so hold no threads.
type traffic struct {
	ends      []*end
	acceptors []*acceptor
	repeats   int

	// settled is set once the connections are final, and closed by Close.
	settled, closed bool
	serving         sync.WaitGroup
	// started is zero between Arm and Start. livenessChecked is when silent partners were last looked for.
	started, livenessChecked time.Time
	// running counts the ends that are not done, and the last one signals finished.
	running  atomic.Int32
	finished chan struct{}
	timer    *time.Timer
}

func (t *transport) Open(specs []nic.End, options transfer.Options) (nic.Traffic, error) {
	f := &traffic{repeats: max(options.SubIterations, 1), finished: make(chan struct{}, 1), timer: time.NewTimer(livenessPeriod)}
	passive := map[*adapter][]*end{}
	var zeroCopyEnds []*end
	sockets, pipes := 0, 0
	for _, spec := range specs {
		if spec.Adapter < 0 || spec.Adapter >= len(t.adapters) {
			return nil, fmt.Errorf("there is no interface E%d: this rank has %d", spec.Adapter, len(t.adapters))
		}
		if spec.DMABuf != nil {
			return nil, errors.New("TCP moves only host memory")
		}
		a := &t.adapters[spec.Adapter]
		e := newEnd(spec, a)
		f.ends = append(f.ends, e)
		sockets += len(e.streams)
		if e.source && len(e.streams) > 0 {
			zeroCopyEnds, pipes = append(zeroCopyEnds, e), pipes+len(e.streams)
		}
		if a.Down != "" {
			e.withdraw(fmt.Errorf("%s cannot be used: %s", a, a.Down))
		} else if !e.active && len(e.streams) > 0 {
			passive[a] = append(passive[a], e)
		}
	}
	if pipes > maxPipes {
		// All copy then, so that the transfers of a test are alike.
		zeroCopyEnds, pipes = nil, 0
	}
	if err := checkFileLimit(sockets + 2*pipes + len(passive)*(1+maxStrays)); err != nil {
		return nil, err
	}
	for _, e := range zeroCopyEnds {
		e.openPipes()
	}
	for a, ends := range passive {
		acceptor, err := accept(a, ends)
		if err == nil {
			f.acceptors = append(f.acceptors, acceptor)
			continue
		}
		for _, e := range ends {
			e.withdraw(err)
		}
	}
	return f, nil
}

func (t *traffic) Endpoint(end int) []byte {
	// Nothing in an endpoint address can fail to be encoded.
	encoded, _ := json.Marshal(t.ends[end].endpoint)
	return encoded
}

// Connect does not wait at passive ends. No limit on that could tell a partner that is
// late from one that is cut off, but by the first Arm every partner has tried.
func (t *traffic) Connect(ctx context.Context, addresses [][]byte) error {
	if len(addresses) != len(t.ends) {
		return fmt.Errorf("got %d endpoint addresses for %d ends", len(addresses), len(t.ends))
	}
	for i, e := range t.ends {
		if err := json.Unmarshal(addresses[i], &e.partner); err != nil {
			return fmt.Errorf("the endpoint address of end %d is not that of a TCP end: %w", i, err)
		}
	}
	var dialing sync.WaitGroup
	for _, e := range t.ends {
		switch {
		case e.partner.Failure != "":
			// No connection comes from such a partner, so the acceptor leaves this end alone.
			e.fail(fmt.Errorf("at the other end, %s", e.partner.Failure))
		case e.active && e.err() == nil:
			dialing.Go(func() { e.connect(ctx) })
		}
	}
	dialing.Wait()
	return ctx.Err()
}

func (t *traffic) Method(end int) string { return t.ends[end].method() }

// settle stops listening, and starts the streams of the ends that are connected.
func (t *traffic) settle() {
	t.settled = true
	for _, e := range t.ends {
		if e.acceptor != nil {
			e.checkArrivals(e.acceptor.close())
		}
		if e.err() != nil {
			continue
		}
		for _, s := range e.streams {
			t.serving.Go(func() { t.serve(s) })
		}
	}
}

func (t *traffic) serve(s *stream) {
	for range s.wake {
		if err := s.run(t.repeats); err != nil {
			s.end.fail(fmt.Errorf("a connection %s broke: %w", s.end.path(), cause(err)))
		}
		if s.end.running.Add(-1) == 0 && t.running.Add(-1) == 0 {
			select {
			case t.finished <- struct{}{}:
			default:
			}
		}
	}
}

// Arm sets the passive ends going, since a partner may start before this rank does.
func (t *traffic) Arm() {
	if !t.settled {
		t.settle()
	} else if t.started.IsZero() {
		return
	}
	t.started = time.Time{}
	for _, e := range t.ends {
		if e.running.Load() > 0 {
			e.fail(errOutOfStep)
		}
		e.armed = e.err() == nil && len(e.streams) > 0
		if !e.armed {
			continue
		}
		e.moved = 0
		for _, s := range e.streams {
			s.passed.Store(0)
		}
		t.running.Add(1)
		e.running.Store(int32(len(e.streams)))
	}
	t.wake(false)
}

func (t *traffic) Start() {
	t.started = time.Now()
	t.livenessChecked = t.started
	t.wake(true)
}

func (t *traffic) wake(active bool) {
	for _, e := range t.ends {
		if e.armed && e.active == active {
			for _, s := range e.streams {
				s.wake <- struct{}{}
			}
		}
	}
}

func (t *traffic) Wait(limit time.Duration) bool {
	for began := time.Now(); t.running.Load() > 0; {
		if time.Since(t.livenessChecked) >= livenessPeriod {
			t.checkLiveness()
		}
		remaining := limit - time.Since(began)
		if remaining <= 0 {
			return false
		}
		t.timer.Reset(min(remaining, livenessPeriod))
		select {
		case <-t.finished:
		case <-t.timer.C:
		}
	}
	return true
}

func (t *traffic) checkLiveness() {
	t.livenessChecked = time.Now()
	for _, e := range t.ends {
		if e.running.Load() > 0 {
			e.checkLiveness()
		}
	}
}

func (t *traffic) Outcome(end int) nic.Outcome {
	e := t.ends[end]
	if e.running.Load() > 0 {
		var moved int64
		for _, s := range e.streams {
			moved += s.progress()
		}
		e.moved = max(e.moved, moved)
		return nic.Outcome{Moved: e.moved}
	}
	outcome := nic.Outcome{Done: true, Moved: e.moved, Err: e.err()}
	if outcome.Err != nil || !e.armed {
		return outcome
	}
	outcome.Moved = 0
	for _, s := range e.streams {
		outcome.Moved += s.passed.Load()
		outcome.Stop = max(outcome.Stop, s.ended.Sub(t.started))
	}
	first := slices.MinFunc(e.streams, func(a, b *stream) int { return a.began.Compare(b.began) })
	outcome.Start = max(first.began.Sub(t.started), 0)
	return outcome
}

func (t *traffic) Close() error {
	if t.closed {
		return nil
	}
	t.closed = true
	for _, acceptor := range t.acceptors {
		_ = acceptor.close() // Every end fails below, whatever the reason.
	}
	for _, e := range t.ends {
		e.fail(net.ErrClosed)
		for _, s := range e.streams {
			close(s.wake)
		}
	}
	t.serving.Wait()
	for _, e := range t.ends {
		e.closePipes()
	}
	return nil
}
