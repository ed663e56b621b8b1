package sim

import (
	"fmt"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
)

// A fate is a set of things that happen to data.
type fate uint8

const (
	corrupt fate = 1 << iota
	drop
	hang
	// flaky is corrupt in some iterations.
	flaky
)

// busyStretch is how much longer work takes on a GPU that takes turns with another process.
const busyStretch = 2

// faults holds the faults that strike as transfers run, for all ranks. The others change the hardware.
type faults struct {
	between map[[2]*place]fate
	callFaults
	// flakyEvery is the period of the fate flaky, in iterations.
	flakyEvery int

	noise float64
	seed  uint64
}

// fates returns what becomes of the data for each destination, or of what is read when there is none.
// A fault strikes data that goes from its first place to its second: from end to end, or on
// its way to or from the executor. The executor stands in for a null end.
func (l *luck) fates(r route) []fate {
	leg := func(from, to *place) fate {
		if from == to {
			return 0
		}
		return l.between[[2]*place{from, to}]
	}
	sources, destinations := r.homes(r.src), r.homes(r.dst)
	fates := make([]fate, len(destinations))
	for i, to := range destinations {
		for _, from := range sources {
			fates[i] |= l.now(l.between[[2]*place{from, to}] | leg(from, r.exe) | leg(r.exe, to))
		}
	}
	return fates
}

func (r route) homes(end []view) []*place {
	if len(end) == 0 {
		return []*place{r.exe}
	}
	homes := make([]*place, len(end))
	for i, v := range end {
		if homes[i] = v.home; v.imported != nil {
			homes[i] = v.imported.home
		}
	}
	return homes
}

// luck is the faults as one machine meets them.
type luck struct {
	*faults
	rank int
	// iteration numbers that of the running test from 1.
	iteration int
	// dice are kept by route, so that what one route draws does not depend on when others do.
	dice map[string]*rand.Rand
}

func newLuck(f *faults, rank int) luck {
	return luck{faults: f, rank: rank, dice: map[string]*rand.Rand{}}
}

// BeginIteration tells the faults which iteration of a test comes next, counted from 1 and with its warm-ups.
func (m *Machine) BeginIteration(number int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.faults.iteration = number
}

// now returns what a fate does in the current iteration.
func (l *luck) now(f fate) fate {
	if f&flaky != 0 && l.iteration > 0 && l.iteration%l.flakyEvery == 0 {
		return f | corrupt
	}
	return f
}

// stretch returns how many times as long as usual the next shipment on a route takes.
func (l *luck) stretch(r route) float64 {
	return r.exe.turns() * l.draw(func() string {
		var key strings.Builder
		for _, p := range slices.Concat(r.homes(r.src), []*place{r.exe}, r.homes(r.dst)) {
			key.WriteString(p.name)
		}
		return key.String()
	})
}

// turns returns how many times as long work takes at a place, for want of having it alone.
func (p *place) turns() float64 {
	if p.gpu != nil && p.gpu.busy {
		return busyStretch
	}
	return 1
}

// draw returns the next factor of noise for the route that has a name.
func (l *luck) draw(name func() string) float64 {
	if l.noise == 0 {
		return 1
	}
	key := name()
	dice := l.dice[key]
	if dice == nil {
		hash := fnv.New64a()
		fmt.Fprint(hash, key)
		dice = rand.New(rand.NewPCG(l.seed, hash.Sum64()^uint64(l.rank)<<32))
		l.dice[key] = dice
	}
	// A log-normal factor is always positive, and this one has a mean of 1.
	return math.Exp(l.noise*dice.NormFloat64() - l.noise*l.noise/2)
}
