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
	minNotice, maxNotice = 500 * time.Microsecond, 50 * time.Millisecond
	// driftParts bounds how fast two clocks part: by one part in so many.
	driftParts = 10_000
	// wakeEarly is how much of a wait is spun, because a sleep ends about this late.
	wakeEarly = 150 * time.Microsecond
)

// Join makes the engine one rank of a job.
func (e *Engine) Join(info lockstep.RankInfo) {
	e.rank, e.notation = info.Rank, transfer.SeveralRanks
	e.machine.Join(info.TCP)
	e.topology = e.machine.Topology
}

// Lead makes rank 0's tests span the job. Both lists are by rank, and the first participant is not used.
func (e *Engine) Lead(participants []lockstep.Participant, machines []transfer.Topology) {
	e.topology = machine.JobTopology(machines)
	e.ranks = make([]rank, len(machines))
	for i := range machines {
		e.ranks[i].Participant = participants[i]
	}
	e.ranks[0].Participant = e
}

// rank is one process of the job, with what rank 0 knows of its clock.
type rank struct {
	lockstep.Participant
	// offset is how far its clock was ahead of rank 0's at the time read, give or take uncertainty.
	offset, uncertainty, read time.Duration
	// assignments are its part of the latest test.
	assignments []lockstep.Assignment
}

// do passes on a step, and reads the rank's clock from its answer if that came quicker than any lately.
func (r *rank) do(ctx context.Context, clock host.Machine, step lockstep.Step) (lockstep.Answer, error) {
	sent := clock.Now()
	answer, err := r.Do(ctx, step)
	now := clock.Now()
	if step.Transfers != nil {
		r.assignments = step.Transfers
	}
	err = cmp.Or(err, checkAnswer(r.assignments, step, &answer, err != nil))
	if uncertainty := (now - sent) / 2; err == nil && (r.read == 0 || uncertainty < r.uncertainty+(now-r.read)/driftParts) {
		r.offset, r.uncertainty, r.read = answer.Now-(now-uncertainty), uncertainty, now
	}
	return answer, err
}

// agreeOnStart names one moment for all participants to start at, each by its own clock, so that those who
// hear first do not run alone. Arming began at the time given, which shows how long word takes.
func (c *coordinator) agreeOnStart(began time.Duration) {
	if len(c.participants) == 1 || c.engine.simulator != nil {
		return
	}
	now := c.engine.host.Now()
	at := now + min(max(now-began, minNotice), maxNotice)
	for i := range c.participants {
		each := &c.participants[i]
		each.step.At = at
		if each.rank != 0 {
			each.step.At += c.engine.ranks[each.rank].offset
		}
	}
}

// awaitStart returns at that time, if it is not 0, and says by how much it was missed.
func (l *localPart) awaitStart(at time.Duration) (late time.Duration, err error) {
	e := l.engine
	// A simulated clock would stand still meanwhile.
	if at == 0 || e.simulator != nil {
		return 0, nil
	}
	// A badly read clock must not hold a GPU at the gate.
	at = min(at, e.host.Now()+2*maxNotice)
	for {
		if err := l.loads.feed(); err != nil {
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
