package cluster

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"time"

	"github.com/go-transferbench/transferbench/internal/engine/lockstep"
	"github.com/go-transferbench/transferbench/transfer"
)

// Follower is the end of the control channel on every rank but 0.
type Follower struct {
	link         *link
	silenceLimit time.Duration

	mu sync.Mutex
	// cancels has an entry for each request that is under way.
	cancels map[uint64]context.CancelFunc
	// opened is set once the host is open, and busy while it opens, takes a step or closes.
	opened, busy bool
	// closed is set once the host has been told to close.
	closed bool
}

var errReleased = errors.New("released")

// Serve answers rank 0's calls until that gives an exit code, and passes the errors that every rank
// is to print to say. The error is a [*transfer.LostRank]. Calls on host may outlast it.
func (f *Follower) Serve(host Host, say func(text string)) (exitCode int, _ error) {
	defer f.link.close()
	err := f.link.run(f.silenceLimit, func(m message) error {
		switch m := m.(type) {
		case *request:
			return f.begin(host, m)
		case *cancel:
			f.end(m.ID)
		case *news:
			if m.ExitCode < 0 || m.ExitCode > maxExitCode {
				return errOutOfPlace
			}
			for _, text := range m.Errors {
				say(text)
			}
			if exitCode = m.ExitCode; m.Last {
				return errReleased
			}
		default:
			return errOutOfPlace
		}
		return nil
	})
	if errors.Is(err, errReleased) {
		return exitCode, nil
	}
	return ExitLost, &transfer.LostRank{Rank: 0, Reason: err.Error()}
}

// Interrupt asks rank 0 to end the job.
func (f *Follower) Interrupt(why Interruption) { f.link.send(&why) }

// begin answers a request on a goroutine of its own, so that the link is still read meanwhile.
func (f *Follower) begin(host Host, q *request) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.inTurn(q.Method) {
		return errOutOfPlace
	}
	ctx, stop := context.WithCancel(f.link.alive)
	if q.Cancelled {
		stop()
	}
	exclusive := q.Method == openMethod || q.Method == takeMethod || q.Method == closeMethod
	f.cancels[q.ID], f.busy = stop, f.busy || exclusive
	f.closed = f.closed || q.Method == closeMethod
	go func() {
		defer f.end(q.ID)
		r := &reply{ID: q.ID}
		var err error
		switch q.Method {
		case openMethod:
			r.Machine, err = host.Open(f.address(q.Leader))
		case takeMethod:
			r.Answer, err = host.Do(ctx, q.Step)
		case telemetryMethod:
			r.GPUs, err = host.Telemetry(q.Query)
		case closeMethod:
			host.Close()
		}
		r.Failure = lockstep.Pack(err)
		if exclusive {
			f.mu.Lock()
			f.opened, f.busy = f.opened || err == nil, false
			f.mu.Unlock()
		}
		f.link.send(r)
	}()
	return nil
}

// inTurn keeps rank 0 to the order of calls that a [Host] relies on.
func (f *Follower) inTurn(m method) bool {
	if f.closed {
		return m == rollCall
	}
	switch m {
	case openMethod:
		return !f.opened && !f.busy
	case takeMethod, closeMethod:
		return f.opened && !f.busy
	case telemetryMethod:
		return f.opened
	}
	return m == rollCall
}

func (f *Follower) end(id uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if stop, ok := f.cancels[id]; ok {
		stop()
		delete(f.cancels, id)
	}
}

// address returns this rank's. One that reached rank 0 over loopback shares its machine, and
// takes its address so that ranks on other machines can reach both.
func (f *Follower) address(leader netip.Addr) netip.Addr {
	local := ip(f.link.raw.LocalAddr())
	if local.IsLoopback() && !leader.IsLoopback() {
		return leader
	}
	return local
}
