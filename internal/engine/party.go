package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/go-transferbench/transferbench/internal/engine/lockstep"
	"github.com/go-transferbench/transferbench/internal/plural"
	"github.com/go-transferbench/transferbench/transfer"
)

// party is the ranks that have a share in one test, as rank 0 sees them.
type party struct {
	engine *Engine
	*layout
	// guests are ordered by rank.
	guests []guest
	// timed counts the iterations that go into the result.
	timed int
	// ran counts the fair iterations, warm-ups included.
	ran int
	// took is how long the last iteration lasted, or 0 if it failed.
	took time.Duration
}

// guest is one rank of a party, with its latest step and what came of it.
type guest struct {
	rank   int
	routes []lockstep.Assignment
	step   lockstep.Step
	answer lockstep.Answer
	err    error
}

func (e *Engine) newParty(l *layout) *party {
	e.markContended(l)
	shares := map[int][]lockstep.Assignment{}
	for _, r := range l.routes {
		r.Key = rand.Uint64()
		for _, rank := range r.ranks() {
			shares[rank] = append(shares[rank], r.Assignment)
		}
	}
	p := &party{engine: e, layout: l}
	for _, rank := range slices.Sorted(maps.Keys(shares)) {
		p.guests = append(p.guests, guest{rank: rank, routes: shares[rank]})
	}
	return p
}

// alone reports whether rank 0 has the whole test. Its steps then allocate nothing.
func (p *party) alone() bool { return len(p.guests) == 1 && p.guests[0].rank == 0 }

// prepare makes a verb the next step of every guest.
func (p *party) prepare(verb lockstep.Operation) {
	for i := range p.guests {
		g := &p.guests[i]
		if g.step = (lockstep.Step{Operation: verb, Timed: p.timed, Iteration: p.ran + 1, Took: p.took}); verb == lockstep.Plan || verb == lockstep.SetUp {
			g.step.Transfers, g.step.Options, g.step.Samples = g.routes, &p.options, p.samples
		}
	}
}

func (p *party) take(ctx context.Context, verb lockstep.Operation) error {
	p.prepare(verb)
	return p.proceed(ctx)
}

// proceed has every guest take its step, and returns the gravest of their errors.
func (p *party) proceed(ctx context.Context) error {
	if p.alone() {
		g := &p.guests[0]
		g.answer, g.err = p.engine.Do(ctx, g.step)
	} else {
		p.fanOut(ctx)
	}
	return p.failure()
}

func (p *party) fanOut(parent context.Context) {
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	var steps sync.WaitGroup
	for i := range p.guests {
		steps.Go(func() {
			g := &p.guests[i]
			g.answer, g.err = p.engine.ranks[g.rank].take(ctx, p.engine.host, g.step)
			if gravity(g.err) == lostRank && g.step.Operation != lockstep.End {
				cancel() // The others may be waiting for its data.
			}
		})
	}
	steps.Wait()
}

// How grave an error is. A graver one on one rank may well have caused the lesser ones on others.
const (
	noError = iota
	toldToStop
	networkFailed
	rankFailed
	rankStuck
	lostRank
)

func gravity(err error) int {
	if err == nil {
		return noError
	}
	var lost *transfer.LostRank
	switch {
	case errors.As(err, &lost):
		return lostRank
	case errors.Is(err, transfer.ErrNetwork):
		return networkFailed
	case errors.Is(err, transfer.ErrStuck):
		return rankStuck
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return toldToStop
	}
	return rankFailed
}

func (p *party) failure() error {
	worst, others := &p.guests[0], 0
	for i := 1; i < len(p.guests); i++ {
		if g := &p.guests[i]; gravity(g.err) > gravity(worst.err) {
			worst, others = g, 0
		} else if gravity(g.err) == gravity(worst.err) {
			others++
		}
	}
	if level := gravity(worst.err); p.notation == transfer.OneRank || level <= toldToStop || level == lostRank {
		return worst.err
	}
	if others == 0 {
		return fmt.Errorf("on R%d: %w", worst.rank, worst.err)
	}
	return fmt.Errorf("on R%d: %w; %s failed too", worst.rank, worst.err, plural.Count(others, "other rank"))
}

// setUp gives each guest its share, and passes their offers among them.
func (p *party) setUp(ctx context.Context) error {
	if err := cmp.Or(p.take(ctx, lockstep.SetUp), p.noteDenials()); err != nil {
		return err
	}
	offers := make([]lockstep.Handles, len(p.routes))
	for _, g := range p.guests {
		for i, offer := range g.answer.Handles {
			all := &offers[g.routes[i].Position]
			if all.Buffers == nil {
				all.Buffers, all.Checksums = make([][]byte, len(offer.Buffers)), make([]uint64, len(offer.Checksums))
			}
			for end, m := range p.routes[g.routes[i].Position].ends() {
				if m.Rank == g.rank && len(offer.Buffers) > 0 {
					all.Buffers[end], all.Checksums[end] = offer.Buffers[end], offer.Checksums[end]
				}
			}
		}
	}
	p.prepare(lockstep.Connect)
	for i := range p.guests {
		g := &p.guests[i]
		for _, r := range g.routes {
			g.step.Handles = append(g.step.Handles, offers[r.Position])
		}
	}
	return p.proceed(ctx)
}

// iterate runs one fair iteration. It returns the time until all had ended, and until only ping-pongs were left.
func (p *party) iterate(ctx context.Context, timing bool) (took, moved time.Duration, err error) {
	for {
		began := p.engine.host.Now()
		if err := p.take(ctx, lockstep.Arm); err != nil {
			return 0, 0, err
		}
		p.prepare(lockstep.Start)
		for i := range p.guests {
			p.guests[i].step.Timing = timing
		}
		p.schedule(began)
		p.took, moved = 0, 0
		if err := p.proceed(ctx); err != nil {
			return 0, 0, err
		}
		void := false
		for i := range p.guests {
			answer := &p.guests[i].answer
			p.took, moved, void = max(p.took, answer.Took), max(moved, answer.Moved), void || answer.Void
		}
		if !void {
			p.ran++
			return p.took, moved, nil
		}
		// What the void iteration wrote would pass for the work of its repeat.
		if p.options.Validation == transfer.ValidateEveryIteration {
			if err := p.take(ctx, lockstep.Poison); err != nil {
				return 0, 0, err
			}
		}
	}
}

func (p *party) sawWrongData() bool {
	return slices.ContainsFunc(p.guests, func(g guest) bool { return g.answer.Wrong })
}

// end collects each guest's account, whatever has happened, and returns why the test failed.
func (p *party) end(ctx context.Context, failure error) error {
	p.prepare(lockstep.End)
	for i := range p.guests {
		p.guests[i].step.Failed = failure != nil
	}
	if err := p.proceed(context.WithoutCancel(ctx)); failure == nil || gravity(err) == lostRank && gravity(failure) != lostRank {
		return err
	}
	return failure
}

// warnings merges those of the latest answers. One that many ranks give is still one.
func (p *party) warnings() (merged []string) {
	givers := map[string][]int{}
	for _, g := range p.guests {
		for _, warning := range g.answer.Warnings {
			if givers[warning] == nil {
				merged = append(merged, warning)
			}
			givers[warning] = append(givers[warning], g.rank)
		}
	}
	for i, warning := range merged {
		if ranks := givers[warning]; p.notation != transfer.OneRank {
			merged[i] = fmt.Sprintf("on %s: %s", plural.AndOthers(p.notation.Rank(ranks[0]), len(ranks), "rank"), warning)
		}
	}
	return merged
}
