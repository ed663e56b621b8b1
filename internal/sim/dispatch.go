package sim

import (
	"slices"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
)

const (
	// smThreads is what an SM's 65,536 registers allow a kernel that takes 64 for each thread.
	smThreads = 1024
	smBlocks  = 32
	// busyThreads is how many threads it takes for an SM to reach its rate.
	busyThreads = 512
)

// smResources is what an SM has free, or what a block takes of it.
type smResources struct{ blocks, threads, shared int }

func (g *gpu) emptySM() smResources { return smResources{smBlocks, smThreads, g.model.SharedKiB * kib} }

// reservedShared is the shared memory that the system takes for each block.
func (g *gpu) reservedShared() int {
	if g.model.Capability.Major < 8 {
		return 0
	}
	return kib
}

func (g *gpu) sharedPerBlock() int { return g.emptySM().shared - g.reservedShared() }

func (g *gpu) block(f *function, grid cu.Grid) smResources {
	warps := (grid.Threads + abi.WarpThreads - 1) / abi.WarpThreads
	return smResources{1, warps * abi.WarpThreads, f.staticShared + grid.SharedBytes + g.reservedShared()}
}

// fits returns how many such blocks there is room for.
func (r smResources) fits(block smResources) int {
	return min(r.blocks, r.threads/block.threads, r.shared/max(block.shared, 1))
}

func (r *smResources) add(block smResources, times int) {
	r.blocks += times * block.blocks
	r.threads += times * block.threads
	r.shared += times * block.shared
}

// smsPerBlock returns the fraction of an SM's rate that one block reaches.
func (l launch) smsPerBlock() float64 { return min(1, float64(l.grid.Threads)/busyThreads) }

// A dispatcher assigns blocks to a GPU's SMs, launch by launch. Those that do not fit wait.
type dispatcher struct {
	sms    []smResources
	cursor int
	// waiting has a function for each launch, which places what blocks it can and reports whether that was all.
	waiting []func() bool
}

// enter puts a launch at the end of the line.
func (d *dispatcher) enter(place func() (all bool)) {
	d.waiting = append(d.waiting, place)
	d.dispatch()
}

func (d *dispatcher) dispatch() {
	for len(d.waiting) > 0 && d.waiting[0]() {
		d.waiting = d.waiting[1:]
	}
}

// inTurn calls start when a launch is first in line and a block of it would fit. It takes no room.
func (l launch) inTurn(start func()) {
	needs := l.gpu.block(l.function, l.grid)
	l.primary.dispatcher.enter(func() bool {
		fits := slices.ContainsFunc(l.primary.dispatcher.sms, func(sm smResources) bool { return sm.fits(needs) > 0 })
		if fits {
			start()
		}
		return fits
	})
}

// placeBlock finds an SM for a block, taking them in turn.
func (d *dispatcher) placeBlock(b *block, needs smResources) bool {
	for range d.sms {
		d.cursor = (d.cursor + 1) % len(d.sms)
		if sm := &d.sms[d.cursor]; sm.fits(needs) > 0 {
			sm.add(needs, -1)
			b.sm = sm
			return true
		}
	}
	return false
}
