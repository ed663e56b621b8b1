package engine

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sys/unix"

	"github.com/go-transferbench/transferbench/internal/engine/lockstep"
	"github.com/go-transferbench/transferbench/internal/machine"
	"github.com/go-transferbench/transferbench/internal/machine/host"
	"github.com/go-transferbench/transferbench/transfer"
)

const (
	// The notice that ranks get of a start lies within these bounds. The longer is well
	// inside the time for which a GPU waits at the gate.
	leastNotice, mostNotice = 500 * time.Microsecond, 50 * time.Millisecond
	// driftShare bounds how fast two clocks part: by one part in so many.
	driftShare = 10_000
	// wakeEarly is how much of a wait is spun, because a sleep ends about this late.
	wakeEarly = 150 * time.Microsecond
)

// Join makes the engine one rank of a job.
func (e *Engine) Join(seat lockstep.RankInfo) {
	e.rank, e.notation, e.tcp = seat.Rank, transfer.SeveralRanks, seat.TCP
	e.machine.Join(seat.TCP)
	e.topology = e.machine.Topology
}

// Lead makes rank 0's tests span the job. Both lists are by rank, and the first member is not used.
func (e *Engine) Lead(members []lockstep.Participant, machines []transfer.Topology) {
	e.topology = machine.JobTopology(machines)
	e.ranks = make([]rank, len(machines))
	for i := range machines {
		e.ranks[i].Participant = members[i]
	}
	e.ranks[0].Participant = e
}

// rank is a member of the job, with what rank 0 knows of its clock.
type rank struct {
	lockstep.Participant
	// ahead is how far its clock was ahead of rank 0's at the time read, give or take doubt.
	ahead, doubt, read time.Duration
	// routes are its share of the latest test.
	routes []lockstep.Assignment
}

// take passes on a step, and reads the rank's clock from its answer if that came quicker than any lately.
func (r *rank) take(ctx context.Context, clock host.Machine, step lockstep.Step) (lockstep.Answer, error) {
	sent := clock.Now()
	answer, err := r.Do(ctx, step)
	now := clock.Now()
	if step.Transfers != nil {
		r.routes = step.Transfers
	}
	err = cmp.Or(err, checkAnswer(r.routes, step, &answer, err != nil))
	if doubt := (now - sent) / 2; err == nil && (r.read == 0 || doubt < r.doubt+(now-r.read)/driftShare) {
		r.ahead, r.doubt, r.read = answer.Now-(now-doubt), doubt, now
	}
	return answer, err
}

// schedule names one moment for all guests to start at, each by its own clock, so that those who
// hear first do not run alone. Arming began at the time given, which shows how long word takes.
func (p *party) schedule(began time.Duration) {
	if len(p.guests) == 1 || p.engine.simulator != nil {
		return
	}
	now := p.engine.host.Now()
	at := now + min(max(now-began, leastNotice), mostNotice)
	for i := range p.guests {
		g := &p.guests[i]
		if g.step.At = at; g.rank != 0 {
			g.step.At += p.engine.ranks[g.rank].ahead
		}
	}
}

// awaitStart returns at that time, if it is not 0, and says by how much it was missed.
func (r *race) awaitStart(at time.Duration) (late time.Duration, err error) {
	e := r.engine
	// A simulated clock would stand still meanwhile.
	if at == 0 || e.simulator != nil {
		return 0, nil
	}
	// A badly read clock must not hold a GPU at the gate.
	at = min(at, e.host.Now()+2*mostNotice)
	for {
		if err := r.feed(); err != nil {
			return 0, err
		}
		if late = e.host.Now() - at; late >= 0 {
			return late, nil
		}
		if -late > wakeEarly {
			pause := unix.NsecToTimespec(min(-late-wakeEarly, feedEvery).Nanoseconds())
			_ = unix.Nanosleep(&pause, nil) // A signal only ends it early.
		}
	}
}
