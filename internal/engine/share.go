package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/go-transferbench/transferbench/internal/engine/lockstep"
	"github.com/go-transferbench/transferbench/transfer"
)

// share is one rank's part in a test: the buffers that it holds, and the transfers that it executes.
type share struct {
	*race
	validator *validator
	samples   *samples
	// connected is set once the race is ready to run.
	connected bool
}

// Take does this rank's part of one step of a test that rank 0 leads.
func (e *Engine) Do(ctx context.Context, step lockstep.Step) (answer lockstep.Answer, err error) {
	if e.simulator != nil && e.notation == transfer.SeveralRanks {
		if err := e.simulator.Lost(); err != nil {
			return answer, &transfer.LostRank{Rank: e.rank, Reason: err.Error()}
		}
	}
	s := e.share
	switch begins := step.Operation == lockstep.Plan || step.Operation == lockstep.SetUp; {
	case step.Operation == lockstep.End:
		if s != nil && s.connected {
			if err = s.resumeLoads(step.Took); err == nil && !step.Failed {
				err = s.drainLoads(ctx)
			}
			s.samples.catchUp(s.race, step.Timed)
			answer = s.account()
		}
		return answer, cmp.Or(err, e.endShare(step.Failed || err != nil))
	case e.unusable != nil:
		return answer, e.unusable
	case begins && s == nil && step.Options != nil:
		answer, err = e.begin(ctx, step)
	case !begins && s != nil && s.connected == (step.Operation != lockstep.Connect):
		answer, err = s.take(ctx, step)
	default:
		err = fmt.Errorf("step %d of a test came out of turn", step.Operation)
	}
	answer.Now = e.host.Now()
	return answer, err
}

// begin plans a share, or allocates and fills it.
func (e *Engine) begin(ctx context.Context, step lockstep.Step) (answer lockstep.Answer, err error) {
	if err := e.checkShare(&step); err != nil {
		return answer, err
	}
	l := e.lay(step)
	if step.Operation == lockstep.Plan {
		answer.Warnings = l.warnings
		answer.Memory, err = e.needs(l)
		return answer, err
	}
	s := &share{race: e.newRace(l), validator: newValidator(e, l), samples: newSamples(l)}
	e.share = s
	if err := e.allocate(l); err != nil {
		return answer, err
	}
	if answer.Denials, err = e.connect(l); err != nil {
		return answer, err
	}
	if err := s.validator.fill(ctx); err != nil {
		return answer, err
	}
	if err := s.preparePasses(); err != nil {
		return answer, err
	}
	if err := s.openLoads(); err != nil {
		return answer, err
	}
	if err := s.openTraffic(); err != nil {
		return answer, err
	}
	answer.Handles = s.offers()
	return answer, nil
}

func (s *share) take(ctx context.Context, step lockstep.Step) (answer lockstep.Answer, err error) {
	if s.connected {
		s.samples.catchUp(s.race, step.Timed)
	}
	if err := s.resumeLoads(step.Took); err != nil {
		return answer, err
	}
	switch step.Operation {
	case lockstep.Connect:
		if err = s.accept(ctx, step.Handles); err == nil {
			err = s.prepare()
		}
		s.connected = err == nil
	case lockstep.Poison:
		if err = s.drainLoads(ctx); err == nil {
			err = s.validator.poison(ctx)
		}
	case lockstep.Arm:
		if simulator := s.engine.simulator; simulator != nil {
			simulator.BeginIteration(step.Iteration)
		}
		err = s.arm(ctx)
	case lockstep.Start:
		answer, err = s.iterate(ctx, step)
	case lockstep.Recheck:
		err = s.validator.recheck(ctx, s.feed)
	case lockstep.Check:
		if err = s.drainLoads(ctx); err == nil {
			err = s.validator.check(ctx)
		}
	case lockstep.Describe:
		for _, r := range s.routes {
			answer.Transfers = append(answer.Transfers, transfer.TransferResult{Buffers: r.describeBuffers()})
		}
	default:
		err = fmt.Errorf("there is no step %d", step.Operation)
	}
	if err == nil && (step.Operation == lockstep.Arm || step.Operation == lockstep.Start || step.Operation == lockstep.Recheck) {
		s.leaveLoads()
	}
	answer.Wrong = slices.ContainsFunc(s.validator.mismatches, func(m *transfer.Mismatch) bool { return m != nil })
	return answer, err
}

// iterate runs the iteration that was armed, and checks what can be checked only now.
func (s *share) iterate(ctx context.Context, step lockstep.Step) (answer lockstep.Answer, err error) {
	if s.late, err = s.awaitStart(step.At); err != nil {
		return answer, err
	}
	fair, err := s.run(ctx, step.Timing)
	if answer.Void = !fair; !fair || err != nil {
		return answer, err
	}
	if err := s.checkFlags(); err != nil {
		return answer, err
	}
	for i := range s.runners {
		r := &s.runners[i]
		if !r.here || r.Background {
			continue
		}
		if answer.Took = s.late + s.took; !r.pingPong() {
			answer.Moved = s.late + cmp.Or(s.moved, s.took)
		}
		if len(r.Dst) == 0 && s.options.Validation != transfer.ValidateNever {
			s.validator.checkSum(i, r.outcome.Checksum)
		}
	}
	return answer, nil
}

// endShare stops what is left of the test, and lets go of all that belongs to other ranks.
func (e *Engine) endShare(failed bool) error {
	s := e.share
	if s == nil {
		return nil
	}
	e.share, e.tainted = nil, failed
	_ = s.stopFeeding() // A rank that is left in a test has nobody to tell.
	s.validator.close()
	if s.connected {
		s.end(failed)
	}
	first := s.closeTraffic()
	if e.unusable == errAbandoned { //nolint:errorlint // It is never wrapped here.
		return first
	}
	return cmp.Or(first, s.closeLoads(), s.closePasses(), s.releaseImports())
}
