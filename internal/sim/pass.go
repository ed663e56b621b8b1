package sim

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/sim/timeline"
)

// A pass is a kernel of a workload. It takes all the room that it finds on the SMs, and any that
// comes free, and holds that to its end. Until it has room for all its blocks, later kernels wait.
type pass struct {
	launch
	inputs, outputs []operand
	// arithmetic is the nanoseconds that its sums would take on the whole GPU.
	arithmetic float64
	// finish writes its outputs.
	finish func()

	// perSM is how many of its blocks, each with these needs, fill an SM.
	needs room
	perSM int
	// held counts its blocks on each SM, and placed those on all.
	held   []int
	placed int
	ended  bool
	// setLimit is nil until its data flows. smRate is what each SM adds to that limit.
	setLimit func(float64)
	smRate   float64
}

// operand returns an array that a kernel uses, or the error that it dies of.
func (l launch) operand(addr uint64, elementBytes int64, align uint64, sides ...uint64) (operand, error) {
	elements := 1.0 // A float cannot wrap around, and is exact for whatever fits in memory.
	for _, side := range sides {
		elements *= float64(side)
	}
	o := operand{elements: int64(min(elements, math.MaxInt64/16)), elementBytes: elementBytes}
	var err error
	o.view, err = l.touch(addr, o.bytes(), align)
	return o, err
}

// expect returns the error that a kernel dies of unless its grid has so many blocks, in whole warps.
func (l launch) expect(blocks uint64) error {
	if uint64(l.grid.Blocks) != blocks || l.grid.Threads%abi.WarpThreads != 0 {
		return l.misused("%d blocks of %d threads for work that takes %d blocks of whole warps", l.grid.Blocks, l.grid.Threads, blocks)
	}
	return nil
}

func (l launch) misused(with string, args ...any) error {
	return because(cu.ErrLaunchFailed, "%s was launched with %s", l.function.entry, fmt.Sprintf(with, args...))
}

func ceilDiv(n, by uint64) uint64 { return (n + by - 1) / by }

// computing returns the finish of a pass with one output. Only the first of equal passes works out its elements.
func (p *pass) computing(params any, from []operand, terms int64, element func(i int64) uint32) func() {
	return func() {
		out, all := p.outputs[0], slices.Concat(from, p.outputs)
		// The host writes to memory that it can reach without the simulator's knowing.
		unseen := slices.ContainsFunc(all, func(o operand) bool { return o.kind != device })
		spoils := p.gpu.miscomputes || p.fate()&corrupt != 0
		if out.madeBy == recipeOf(params, all...) && out.spoiled == spoils && !unseen || p.fate()&drop != 0 {
			return
		}
		if inputs := recipeOf(params, from...); unseen || out.resultsOf != inputs {
			out.resultsOf, out.results = inputs, nil
		}
		next := 0
		out.compute(terms, func(i int64) uint32 {
			if next == len(out.results) {
				out.results = append(out.results, element(i))
			}
			next++
			return out.results[next-1]
		})
		if spoils {
			out.spoil()
		}
		out.madeBy, out.spoiled = recipeOf(params, all...), spoils
	}
}

// fate is that of a transfer within its GPU.
func (p *pass) fate() fate {
	return p.m.faults.now(p.m.faults.between[[2]*place{&p.gpu.place, &p.gpu.place}])
}

func (p *pass) run(done func()) {
	// Its blocks have as many registers as they can get, so a full SM has room for no other kernel.
	p.needs = p.gpu.block(p.function, p.grid)
	p.perSM = p.gpu.emptySM().fits(p.needs)
	p.needs.threads, p.held = smThreads/p.perSM, make([]int, len(p.sms))
	stretch := p.gpu.turns() * p.m.faults.draw(func() string { return "a pass on " + p.gpu.name })
	p.m.clock.After(time.Duration(float64(launchDelay)*stretch), p.ifSound(func() {
		p.enter(func() (all bool) {
			if p.ended {
				return true
			}
			before := p.placed
			switch p.takeRoom(); {
			case before == 0 && p.placed > 0 && p.fate()&hang == 0:
				p.start(stretch, done)
			case p.placed > before && p.setLimit != nil:
				p.setLimit(p.limit())
			}
			return p.placed == p.grid.Blocks
		})
	}))
}

func (p *pass) takeRoom() {
	for i := range p.sms {
		blocks := min(p.sms[i].fits(p.needs), p.grid.Blocks-p.placed)
		p.sms[i].add(p.needs, -blocks)
		p.held[i] += blocks
		p.placed += blocks
	}
}

func (p *pass) limit() float64 { return p.smRate * float64(p.placed) / float64(p.perSM) }

// flow returns its traffic, which is each operand once. Like a copy's, it counts a byte read and a byte written as one.
func (p *pass) flow() (f timeline.Flow) {
	for lane, operands := range [...][]operand{out: p.inputs, in: p.outputs} {
		var bytes float64
		for _, o := range operands {
			r := route{exe: &p.gpu.place, by: loadsAndStores, src: []view{o.view}}
			if lane == in {
				r.src, r.dst = nil, r.src
			}
			for _, claim := range p.m.plan(r, 0, 0).flow.Claims {
				claim.Cost *= float64(o.bytes())
				f.Claims = append(f.Claims, claim)
			}
			bytes += float64(o.bytes())
		}
		f.Bytes = max(f.Bytes, bytes)
	}
	for i := range f.Claims {
		f.Claims[i].Cost /= f.Bytes
	}
	return f
}

func (p *pass) start(stretch float64, done func()) {
	flow := p.flow()
	p.smRate = p.gpu.pace * min(p.gpu.worker.Copy, flow.Bytes/p.arithmetic/float64(len(p.sms)))
	t := trip{blockDelay, flow}.stretched(stretch)
	p.m.clock.After(t.delay, func() {
		t.flow.Limit = p.limit()
		p.setLimit = p.m.clock.Steer(t.flow, p.attempt(func() error { return p.end(done) }))
	})
}

func (p *pass) end(done func()) error {
	isFreed := func(o operand) bool { return o.freed }
	if slices.ContainsFunc(p.inputs, isFreed) || slices.ContainsFunc(p.outputs, isFreed) {
		return errFreed
	}
	p.finish()
	for i, blocks := range p.held {
		p.sms[i].add(p.needs, blocks)
	}
	p.ended = true
	p.dispatch()
	done()
	return nil
}
