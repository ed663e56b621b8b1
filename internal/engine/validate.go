package engine

import (
	"context"
	"fmt"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/engine/backend"
	"github.com/go-transferbench/transferbench/internal/limits"
	"github.com/go-transferbench/transferbench/internal/verify"
	"github.com/go-transferbench/transferbench/transfer"
)

// originWords is how many words it takes to recognise misplaced data.
const originWords = 4

// validator fills the sources that this rank holds, poisons its destinations, and checks what arrives.
type validator struct {
	engine *Engine
	plan   *plan
	// destinations can be checked after each iteration, and loadOutputs only once the loads have stopped.
	destinations, loadOutputs *scanSet
}

func newValidator(e *Engine, p *plan) *validator {
	v := &validator{engine: e, plan: p, destinations: &scanSet{engine: e}, loadOutputs: &scanSet{engine: e}}
	for _, t := range p.transfers {
		set := v.destinations
		if t.Background {
			set = v.loadOutputs
		}
		for d, b := range t.Destinations() {
			if !b.Local {
				continue
			}
			// A guard is unlike any source, and any other guard.
			guard := func(side int, address uint64, bytes int64) *region {
				pattern := verify.Pattern{Key: t.Key, First: uint32(limits.MaxEnds + 2*d + side), Count: 1}
				return &region{transfer: t, buffer: b, guard: true, scan: verify.Scan{Address: address, Bytes: bytes, Pattern: pattern}}
			}
			if b.Role != backend.Flags {
				set.add(dataRegion(t, b, b.Pattern))
			}
			set.add(guard(0, b.Address, backend.GuardBytes+b.Offset))
			set.add(guard(1, b.Data()+uint64(b.Bytes), backend.GuardBytes))
		}
	}
	return v
}

func dataRegion(t *backend.Transfer, b *backend.Buffer, pattern verify.Pattern) *region {
	return &region{transfer: t, buffer: b, scan: verify.Scan{Address: b.Data(), Bytes: b.Bytes, Pattern: pattern, Action: verify.Write}}
}

func (v *validator) close() {
	v.destinations.close()
	v.loadOutputs.close()
}

// fill writes the sources, and zeros into the flags, which tell one that never came from a wrong one.
func (v *validator) fill(ctx context.Context) error {
	set := &scanSet{engine: v.engine}
	defer set.close()
	for _, t := range v.plan.transfers {
		for _, b := range t.Buffers {
			if b.Local && b.Role == backend.Source {
				set.add(dataRegion(t, b, b.Pattern))
			} else if b.Local && b.Role == backend.Flags {
				set.add(dataRegion(t, b, verify.Pattern{Count: 1, Overlay: verify.Repeat([]byte{0})}))
			}
		}
	}
	if err := set.run(ctx, nothing); err != nil {
		return err
	}
	for _, r := range set.regions {
		r.buffer.Checksum, r.scan.Action = r.scan.Tally.Sum, verify.Compare
	}
	if !v.plan.options.ValidateSource {
		return nil
	}
	return v.inspect(ctx, set, nothing)
}

func nothing() error { return nil }

// poison makes every bit of every destination wrong, and lays the guards. No load may be running.
func (v *validator) poison(ctx context.Context) error {
	for _, set := range []*scanSet{v.loadOutputs, v.destinations} {
		for _, r := range set.regions {
			r.scan.Action, r.scan.Pattern.Poison = verify.Write, !r.guard && r.buffer.Role == backend.Destination
		}
		if err := set.run(ctx, nothing); err != nil {
			return err
		}
	}
	return nil
}

// recheck checks an iteration and poisons the destinations for the next, in one pass. The loads go on, and feed keeps them fed.
func (v *validator) recheck(ctx context.Context, feed func() error) error {
	v.destinations.makeChecks(true)
	return v.inspect(ctx, v.destinations, feed)
}

// check checks the last iteration. No load may be running.
func (v *validator) check(ctx context.Context) error {
	for _, set := range []*scanSet{v.destinations, v.loadOutputs} {
		set.makeChecks(false)
		if err := v.inspect(ctx, set, nothing); err != nil {
			return err
		}
	}
	return nil
}

// makeChecks turns the passes over destinations into checks. An output follows no pattern, so it is digested.
func (s *scanSet) makeChecks(repoison bool) {
	for _, r := range s.regions {
		r.scan.Action, r.scan.Pattern.Poison, r.scan.Repoison = verify.Compare, false, repoison && !r.guard
		if !r.guard && r.buffer.Role == backend.Output {
			r.scan.Action = verify.Digest
		}
	}
}

// inspect makes the passes, and keeps the first mismatch of each transfer.
func (v *validator) inspect(ctx context.Context, set *scanSet, meanwhile func() error) (err error) {
	if err := set.run(ctx, meanwhile); err != nil {
		return err
	}
	for _, r := range set.regions {
		switch t := r.transfer; {
		case t.Mismatch != nil:
		case r.scan.Action == verify.Digest:
			t.Mismatch = r.compareDigest()
		case r.scan.Tally.Wrong > 0:
			if t.Mismatch, err = v.describeMismatch(r); err != nil {
				return err
			}
		}
	}
	return nil
}

// compareDigest compares an output with that of the first checked iteration. The kernels repeat themselves bit for bit.
func (r *region) compareDigest() *transfer.Mismatch {
	got := r.scan.Tally.Sum
	if r.digests == 0 {
		r.firstDigest = got
	}
	r.digests++
	if got == r.firstDigest {
		return nil
	}
	return &transfer.Mismatch{
		Mem: r.buffer.Mem, Damage: transfer.Miscomputed, Want: r.firstDigest, Got: got,
		Origin: fmt.Sprintf("iterations 1 and %d, warm-ups counted, gave different outputs for the same inputs", r.digests),
	}
}

// checkSum checks one iteration of a transfer that only reads.
func (v *validator) checkSum(t *backend.Transfer) {
	var want uint64
	for _, source := range t.Buffers {
		want += source.Checksum * uint64(v.plan.options.SubIterations)
	}
	if got := t.Outcome.Checksum; got != want && t.Mismatch == nil {
		t.Mismatch = &transfer.Mismatch{Mem: t.Src[0], Damage: transfer.Misread, Want: want, Got: got}
	}
}

// blindSpot says why the user's fill pattern keeps a transfer's data from being checked, if it does.
func blindSpot(t *backend.Transfer) string {
	for _, b := range t.Buffers {
		switch {
		case len(b.Pattern.Overlay) == 0:
		case len(t.Dst) == 0 && b.Checksum == 0:
			return "the fill pattern has a checksum of 0, like reading nothing"
		case b.Role == backend.Destination && !b.Pattern.Finite():
			return "the fill pattern adds up to infinity or NaN"
		}
	}
	return ""
}

func (v *validator) describeMismatch(r *region) (*transfer.Mismatch, error) {
	tally := r.scan.Tally
	first := tally.First()
	m := &transfer.Mismatch{
		Mem: r.buffer.Mem, Damage: tally.Damage(), Words: int64(tally.Wrong),
		Offset: int64(r.scan.Address + 4*first - r.buffer.Data()), Want: uint64(r.scan.Pattern.Word(first)),
	}
	if r.guard {
		m.Damage = transfer.Overrun
	}
	found := make([]uint32, min(originWords, uint64(r.scan.Bytes/4)-first))
	if err := v.engine.read(r.buffer, abi.Cast[byte](found), m.Offset); err != nil {
		return m, fmt.Errorf("%s holds wrong data, which could not be read back: %w", v.plan.notation.Mem(m.Mem), err)
	}
	m.Got = uint64(found[0])
	if m.Damage == transfer.Misplaced {
		m.Origin = v.origin(found)
	}
	return m, nil
}

// origin names the place in the test's sources that holds these words, if one does.
func (v *validator) origin(found []uint32) string {
	for _, t := range v.plan.transfers {
		for _, b := range t.Sources() {
			if position, ok := verify.Find(found, uint64(b.Bytes/4), &b.Pattern); ok {
				return fmt.Sprintf("byte offset %d of transfer %d's source %s", 4*position, t.Position, v.plan.notation.Mem(b.Mem))
			}
		}
	}
	return ""
}
