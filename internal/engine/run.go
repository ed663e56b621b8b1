package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/go-transferbench/transferbench/internal/engine/lockstep"
	"github.com/go-transferbench/transferbench/transfer"
)

// Run runs a test and validates its data. The public executor.Engine.Run lists its errors.
func (e *Engine) Run(ctx context.Context, test transfer.Test, options transfer.Options) (transfer.Result, error) {
	if e.unusable != nil {
		return transfer.Result{}, e.unusable
	}
	l, err := e.resolve(test, options)
	if err != nil {
		return transfer.Result{}, err
	}
	run := e.run
	if slices.ContainsFunc(l.routes, (*route).searches) {
		run = e.search
	}
	result, err := run(ctx, l)
	result.NoPeer, result.Warnings = l.noPeer, append(l.warnings, result.Warnings...)
	return result, err
}

// trial is one run of a layout, as rank 0 leads it.
type trial struct {
	*layout
	party *party
	// took is the host's time for the last iteration and the check before it, and spent for all the timed ones.
	took, spent time.Duration
	aggregate   series
	// validated is set once the data of all timed iterations has been checked.
	validated bool
}

func (e *Engine) newTrial(l *layout) *trial {
	return &trial{layout: l, party: e.newParty(l), aggregate: newSeries(l)}
}

func (e *Engine) run(ctx context.Context, l *layout) (transfer.Result, error) {
	if err := ctx.Err(); err != nil {
		return transfer.Result{}, err
	}
	t := e.newTrial(l)
	if err := t.party.setUp(ctx); err != nil {
		return transfer.Result{}, t.party.end(ctx, err)
	}
	result, err := t.result(t.party.end(ctx, t.measure(ctx)))
	if err == nil && t.endless() {
		err = ctx.Err()
	}
	return result, err
}

// measure warms up, poisons, times and validates.
func (t *trial) measure(ctx context.Context) error {
	if err := t.pause(ctx, transfer.BeforeWarmups); err != nil {
		return err
	}
	for done, spent := 0, time.Duration(0); done < t.options.Warmups || spent < t.options.WarmupTime; done++ {
		if err := t.step(ctx, false); err != nil {
			return err
		}
		spent += t.took
	}
	if t.options.Validation == transfer.ValidateAtEnd {
		if err := t.party.take(ctx, lockstep.Poison); err != nil {
			return err
		}
	}
	for t.wantsMore(ctx) {
		if err := t.step(ctx, true); err != nil {
			return err
		}
	}
	if err := t.pause(ctx, transfer.BeforeValidation); err != nil {
		return err
	}
	if t.options.Validation != transfer.ValidateNever {
		if err := t.party.take(t.finishing(ctx), lockstep.Check); err != nil {
			return err
		}
	}
	t.validated = t.options.Validation != transfer.ValidateNever
	return nil
}

// step runs one iteration. Where each is checked, it first checks the one before and poisons the destinations
// again. Warm-ups are treated alike, so that the first timed iteration meets the caches as the others do.
func (t *trial) step(ctx context.Context, timed bool) error {
	p := t.party
	if err := ctx.Err(); err != nil && (!t.endless() || p.timed == 0) {
		return err
	}
	var checking time.Duration
	if t.options.Validation == transfer.ValidateEveryIteration {
		verb, began := lockstep.Recheck, p.engine.host.Now()
		if p.ran == 0 {
			verb = lockstep.Poison
		}
		if err := p.take(t.finishing(ctx), verb); err != nil {
			return err
		}
		if p.ran > 0 {
			checking = p.engine.host.Now() - began
		}
	}
	if p.timed > 0 {
		ctx = t.finishing(ctx)
	}
	took, moved, err := p.iterate(ctx, timed)
	t.took = checking + took
	if err == nil && timed {
		p.timed++
		t.spent += t.took
		t.aggregate.add(cmp.Or(moved, took).Seconds())
	}
	return err
}

func (l *layout) endless() bool { return l.options.Iterations < 0 && l.options.Duration <= 0 }

// finishing returns the context for ending and checking iterations. For an endless
// test the end of ctx is the ordinary end, and what it measured is still wanted.
func (t *trial) finishing(ctx context.Context) context.Context {
	if t.endless() {
		return context.WithoutCancel(ctx)
	}
	return ctx
}

func (t *trial) wantsMore(ctx context.Context) bool {
	switch {
	case t.party.timed == 0:
		return true
	case t.endless():
		return ctx.Err() == nil && !t.party.sawWrongData()
	case t.options.Duration > 0:
		return t.spent <= t.options.Duration || t.party.timed < t.options.MinIterations
	default:
		return t.party.timed < t.options.Iterations
	}
}

func (t *trial) pause(ctx context.Context, at transfer.Stage) error {
	if t.options.Pause == nil {
		return nil
	}
	if err := t.party.take(t.finishing(ctx), lockstep.Describe); err != nil {
		return err
	}
	var buffers [][]transfer.Buffer
	for i, each := range t.party.transfers() {
		if !t.routes[i].Background {
			buffers = append(buffers, each.Buffers)
		}
	}
	return t.options.Pause(at, buffers)
}
