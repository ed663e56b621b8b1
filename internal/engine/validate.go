package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/go-transferbench/transferbench/internal/limits"
	"github.com/go-transferbench/transferbench/internal/verify"
	"github.com/go-transferbench/transferbench/internal/workload"
	"github.com/go-transferbench/transferbench/transfer"
)

// originWords is how many words it takes to recognise misplaced data.
const originWords = 4

// validator fills the sources that this rank holds, poisons its destinations, and checks what arrives.
type validator struct {
	engine *Engine
	*layout
	// expected and mismatches have an entry for each route.
	expected   []expectation
	mismatches []*transfer.Mismatch
	// destinations can be checked after each iteration, and loadOutputs only once the loads have stopped.
	destinations, loadOutputs *scanSet
}

// expectation is what one transfer must produce.
type expectation struct {
	sum verify.Pattern
	// checksums holds the sum of the words of each source.
	checksums []uint64
	// inputs is set for a workload, each of whose sources has an overlay of its own.
	inputs []workload.Input
	// digest is that of a workload's first output, and digests counts the outputs that were digested.
	digest  uint64
	digests int
}

// source returns what source s holds.
func (x *expectation) source(s int) verify.Pattern {
	p := x.sum
	p.First, p.Count = uint32(s), 1
	if x.inputs != nil {
		p.Overlay = x.inputs[s].Overlay
	}
	return p
}

// guard returns what lies on one side of destination d, which is unlike any source.
func (x *expectation) guard(d, side int) verify.Pattern {
	return verify.Pattern{Key: x.sum.Key, First: uint32(limits.MaxEnds + 2*d + side), Count: 1}
}

func newValidator(e *Engine, l *layout) *validator {
	v := &validator{engine: e, layout: l, mismatches: make([]*transfer.Mismatch, len(l.routes))}
	overlay := verify.Repeat(l.options.FillPattern)
	if len(l.options.FillCompress) > 0 {
		overlay = verify.Compressible(l.options.FillCompress)
	}
	for _, r := range l.routes {
		sources := len(r.sources())
		x := expectation{sum: verify.Pattern{Key: r.Key, Count: uint32(sources)}, checksums: make([]uint64, sources)}
		if r.computes() {
			x.inputs = r.Work.Operands().Inputs
		} else if !r.pingPong() {
			x.sum.Summable, x.sum.Overlay = sources > 1 && len(r.Dst) > 0, overlay
		}
		v.expected = append(v.expected, x)
	}
	return v
}

// newSourceScans returns a pass over each source of this rank.
func (v *validator) newSourceScans() *scanSet {
	set := &scanSet{engine: v.engine}
	for i, r := range v.routes {
		for s, b := range r.sources() {
			if b.here {
				set.add(region{i, b, &verify.Scan{Address: b.data(), Bytes: b.bytes, Pattern: v.expected[i].source(s), Action: verify.Write}, false})
			}
		}
	}
	return set
}

// newDestinationScans returns a pass over each destination of this rank and over its guards, for the loads or for the rest.
func (v *validator) newDestinationScans(background bool) *scanSet {
	set := &scanSet{engine: v.engine}
	for i, r := range v.routes {
		x := &v.expected[i]
		for d, b := range r.destinations() {
			if !b.here || r.Background != background {
				continue
			}
			data := x.sum
			if r.computes() {
				data = outputPoison
			}
			// The halves of a ping-pong check each flag as it comes.
			if !r.pingPong() {
				set.add(region{i, b, &verify.Scan{Address: b.data(), Bytes: b.bytes, Pattern: data}, false})
			}
			set.add(region{i, b, &verify.Scan{Address: b.address, Bytes: b.front, Pattern: x.guard(d, 0)}, true})
			set.add(region{i, b, &verify.Scan{Address: b.data() + uint64(b.bytes), Bytes: guardBytes, Pattern: x.guard(d, 1)}, true})
		}
	}
	return set
}

// fill writes the sources, and readies the passes over the destinations.
func (v *validator) fill(ctx context.Context) error {
	v.destinations, v.loadOutputs = v.newDestinationScans(false), v.newDestinationScans(true)
	if err := v.clearFlags(ctx); err != nil {
		return err
	}
	sources := v.newSourceScans()
	defer sources.close()
	if err := sources.run(ctx, nothing); err != nil {
		return err
	}
	for _, source := range sources.regions {
		v.expected[source.route].checksums[source.scan.Pattern.First] = source.scan.Tally.Sum
		source.firstWord = source.scan.Pattern.Word(0)
		source.scan.Action = verify.Compare
	}
	if !v.options.ValidateSource {
		return nil
	}
	return v.inspect(ctx, sources, nothing)
}

func nothing() error { return nil }

func (v *validator) close() {
	if v.destinations != nil {
		v.destinations.close()
		v.loadOutputs.close()
	}
}

// poison makes every bit of every destination wrong, and lays the guards. No load may be running.
func (v *validator) poison(ctx context.Context) error {
	for _, set := range []*scanSet{v.loadOutputs, v.destinations} {
		for _, r := range set.regions {
			r.scan.Action, r.scan.Pattern.Poison = verify.Write, !r.guard && !v.routes[r.route].computes()
		}
		if err := set.run(ctx, nothing); err != nil {
			return err
		}
	}
	return nil
}

// recheck checks an iteration and poisons the destinations for the next, in one pass. The loads go on, and feed keeps them fed.
func (v *validator) recheck(ctx context.Context, feed func() error) error {
	v.aim(v.destinations, true)
	return v.inspect(ctx, v.destinations, feed)
}

// check checks the last iteration. No load may be running.
func (v *validator) check(ctx context.Context) error {
	for _, set := range []*scanSet{v.destinations, v.loadOutputs} {
		v.aim(set, false)
		if err := v.inspect(ctx, set, nothing); err != nil {
			return err
		}
	}
	return v.checkOutputs(ctx)
}

// aim turns the passes over destinations into checks. A workload's output follows no
// pattern, so it is digested: only the last output is compared with the reference.
func (v *validator) aim(set *scanSet, repoison bool) {
	for _, r := range set.regions {
		r.scan.Action, r.scan.Pattern.Poison, r.scan.Repoison = verify.Compare, false, repoison && !r.guard
		if !r.guard && v.routes[r.route].computes() {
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
		switch {
		case v.mismatches[r.route] != nil:
		case r.scan.Action == verify.Digest:
			v.mismatches[r.route] = v.expected[r.route].compareDigest(r)
		case r.scan.Tally.Wrong > 0:
			if v.mismatches[r.route], err = v.diagnose(r); err != nil {
				return err
			}
		}
	}
	return nil
}

// compareDigest holds a workload's output to that of its first checked iteration. The kernels repeat themselves bit for bit.
func (x *expectation) compareDigest(r region) *transfer.Mismatch {
	got := r.scan.Tally.Sum
	if x.digests++; x.digests == 1 {
		x.digest = got
	}
	if got == x.digest {
		return nil
	}
	return &transfer.Mismatch{
		Mem: r.mem, Damage: transfer.Miscomputed, Want: x.digest, Got: got,
		Origin: fmt.Sprintf("iterations 1 and %d, warm-ups counted, gave different outputs for the same inputs", x.digests),
	}
}

// checkSum checks one iteration of a transfer that only reads.
func (v *validator) checkSum(route int, got uint64) {
	var want uint64
	for _, checksum := range v.expected[route].checksums {
		want += checksum * uint64(v.options.SubIterations)
	}
	if got != want && v.mismatches[route] == nil {
		v.mismatches[route] = &transfer.Mismatch{Mem: v.routes[route].Src[0], Damage: transfer.Misread, Want: want, Got: got}
	}
}

// blindSpot says why the user's fill pattern keeps a transfer's data from being checked, if it does.
func (v *validator) blindSpot(route int) string {
	x := &v.expected[route]
	switch {
	case len(x.sum.Overlay) == 0:
	case len(v.routes[route].Dst) == 0 && slices.Contains(x.checksums, 0):
		return "the fill pattern has a checksum of 0, like reading nothing"
	case len(v.routes[route].Dst) > 0 && !x.sum.Finite():
		return "the fill pattern adds up to infinity or NaN"
	}
	return ""
}

func (v *validator) diagnose(r region) (*transfer.Mismatch, error) {
	tally := r.scan.Tally
	first := tally.First()
	address := r.scan.Address + 4*first
	m := &transfer.Mismatch{
		Mem: r.mem, Damage: tally.Damage(), Words: int64(tally.Wrong),
		Offset: int64(address - r.data()), Want: uint64(r.scan.Pattern.Word(first)),
	}
	if r.guard {
		m.Damage = transfer.Overrun
	}
	found, err := v.engine.peek(r.keeper, address, int(min(originWords, uint64(r.scan.Bytes/4)-first)))
	if err != nil {
		return m, fmt.Errorf("%s holds wrong data, which could not be read back: %w", v.notation.Mem(r.mem), err)
	}
	m.Got = uint64(found[0])
	if m.Damage == transfer.Misplaced {
		m.Origin = v.origin(found)
	}
	return m, nil
}

// origin names the place in the test's sources that holds these words, if one does.
func (v *validator) origin(found []uint32) string {
	for i, r := range v.routes {
		for s, b := range r.sources() {
			pattern := v.expected[i].source(s)
			if position, ok := verify.Find(found, uint64(b.bytes/4), &pattern); ok {
				return fmt.Sprintf("byte offset %d of transfer %d's source %s", 4*position, r.Position, v.notation.Mem(b.mem))
			}
		}
	}
	return ""
}
