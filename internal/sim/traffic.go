package sim

import (
	gocontext "context"
	"errors"
	"fmt"
	"time"

	"github.com/go-transferbench/transferbench/internal/nic"
	"github.com/go-transferbench/transferbench/internal/plural"
	"github.com/go-transferbench/transferbench/internal/sim/timeline"
	"github.com/go-transferbench/transferbench/transfer"
)

// traffic is the machine's nic.Traffic.
type traffic struct {
	m    *Machine
	ends []*end

	connected, armed, closed bool
	began                    time.Duration
	// running counts the ends of this iteration that have yet to be done.
	running int
}

var errTrafficClosed = errors.New("the traffic was closed")

// lock takes the machine's lock and the cluster's.
func (m *Machine) lock() (unlock func()) {
	m.mu.Lock()
	m.cluster.mu.Lock()
	return func() {
		m.cluster.mu.Unlock()
		m.mu.Unlock()
	}
}

func (t *transport) Open(specs []nic.End, options transfer.Options) (nic.Traffic, error) {
	for i, spec := range specs {
		if err := exportMemory(spec); err != nil {
			return nil, fmt.Errorf("end %d: %w", i, err)
		}
	}
	defer t.m.lock()()
	if t.closed {
		return nil, errTransportClosed
	}
	tr := &traffic{m: t.m, ends: make([]*end, len(specs))}
	for i, spec := range specs {
		var err error
		if tr.ends[i], err = t.newEnd(spec, max(options.SubIterations, 1)); err != nil {
			return nil, fmt.Errorf("end %d: %w", i, err)
		}
	}
	for _, e := range tr.ends {
		e.memory.ends++
		t.m.cluster.network.ends[e.card()] = e
		t.m.held[e] = holding{name: "an end of a transfer on " + e.adapter.slot.Name}
	}
	return tr, nil
}

func (t *traffic) Endpoint(end int) []byte { return []byte(t.ends[end].card()) }

func (t *traffic) Connect(ctx gocontext.Context, cards [][]byte) error {
	defer t.m.lock()()
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case t.closed:
		return errTrafficClosed
	case t.connected:
		return errors.New("the ends are connected already")
	case len(cards) != len(t.ends):
		return fmt.Errorf("there are %d cards for %d ends", len(cards), len(t.ends))
	}
	t.connected = true
	n := &t.m.cluster.network
	for i, e := range t.ends {
		partner := n.ends[string(cards[i])]
		if partner == nil {
			t.fail(e, e.unreachable())
			continue
		}
		if err := e.checkPartner(partner); err != nil {
			return fmt.Errorf("end %d: %w", i, err)
		}
		if e.partner = partner; e.Active {
			n.wires[e], n.timed = true, false
		}
	}
	return nil
}

func (t *traffic) Method(end int) string {
	e := t.ends[end]
	switch {
	case e.adapter.tcp():
		return "TCP, " + plural.Count(len(e.Slices), "connection")
	case e.Active == e.Source:
		return "RDMA write, " + plural.Count(len(e.Slices), "queue pair")
	}
	return "RDMA read, " + plural.Count(len(e.Slices), "queue pair")
}

// fail ends an end for good, as a queue pair or a connection does not recover.
func (t *traffic) fail(e *end, err error) {
	if e.outcome.Err == nil {
		e.outcome = nic.Outcome{Done: true, Err: err}
	}
}

func (t *traffic) Arm() {
	defer t.m.lock()()
	t.armed, t.running = true, 0
	for _, e := range t.ends {
		e.cancel()
		e.armed++
		if e.due = timeline.Never; e.outcome.Err == nil {
			e.outcome = nic.Outcome{Done: !e.works()}
		}
		if !e.outcome.Done {
			t.running++
		}
		if e.Active && e.partner != nil {
			e.stretch = t.m.faults.draw(func() string {
				return fmt.Sprint(e.adapter.slot.Name, e.Source, e.partner.m.rank, e.partner.adapter.slot.Name)
			})
		}
	}
}

func (t *traffic) Start() {
	defer t.m.lock()()
	t.m.cluster.network.time()
	t.began, t.running = t.m.clock.Now(), 0
	for _, e := range t.ends {
		switch {
		case t.closed:
			t.fail(e, errTrafficClosed)
		case !t.armed:
			t.fail(e, errors.New("the traffic was started without being armed"))
		case e.outcome.Done:
		case e.unreachable() != nil:
			t.fail(e, e.unreachable())
		default:
			t.running++
			t.start(e)
		}
	}
	t.armed = false
}

// start sets the time at which an end stops. One whose partner is not ready to do its part never does.
func (t *traffic) start(e *end) {
	active := e
	if !e.Active {
		active = e.partner
	}
	if active.took == timeline.Never || e.partner.works() && e.partner.armed < e.armed {
		return
	}
	e.due = time.Duration(float64(active.took) * active.stretch)
	e.cancel = t.m.clock.After(e.due, func() {
		t.m.cluster.mu.Lock()
		defer t.m.cluster.mu.Unlock()
		t.running--
		t.m.completions++
		if e.Active {
			if err := e.unreachable(); err != nil {
				t.fail(e, err)
				return
			}
			e.carry(t.m.faults.now(t.m.cluster.network.fateOf(e)))
		}
		e.outcome = nic.Outcome{Done: true, Stop: e.due, Moved: e.total()}
	})
}

func (t *traffic) Wait(limit time.Duration) bool {
	t.m.mu.Lock()
	defer t.m.mu.Unlock()
	return t.m.runUntil(t.m.clock.In(limit), func() bool { return t.running == 0 })
}

func (t *traffic) Outcome(end int) nic.Outcome {
	t.m.mu.Lock()
	defer t.m.mu.Unlock()
	e := t.ends[end]
	if e.outcome.Done || e.due == 0 || e.due == timeline.Never {
		return e.outcome
	}
	return nic.Outcome{Moved: int64(float64(e.total()) * float64(t.m.clock.Now()-t.began) / float64(e.due))}
}

func (t *traffic) Close() error {
	defer t.m.lock()()
	if t.closed {
		return errTrafficClosed
	}
	t.closed, t.running = true, 0
	n := &t.m.cluster.network
	for _, e := range t.ends {
		e.cancel()
		e.closed, e.due = true, timeline.Never
		e.memory.ends--
		delete(n.ends, e.card())
		delete(n.wires, e)
		delete(n.wires, e.partner)
		delete(t.m.held, e)
	}
	return nil
}
