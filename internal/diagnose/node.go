package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/go-transferbench/transferbench/internal/result"
)

// A Pair is two GPUs, NUMA nodes or ranks, the lower first. For one alone, both are the same.
type Pair [2]int

// PairOf puts two numbers in order.
func PairOf(a, b int) Pair { return Pair{min(a, b), max(a, b)} }

// Single reports whether the pair stands for one alone.
func (p Pair) Single() bool { return p[0] == p[1] }

// Compare orders pairs by their lower number, and then by their higher.
func (p Pair) Compare(other Pair) int { return slices.Compare(p[:], other[:]) }

// gpu is an endpoint within one node.
type gpu int

func (g gpu) String() string { return fmt.Sprint("G", int(g)) }

func (gpu) Position() Position { return Position{} }

// BlameGPUs returns the GPUs of one node that explain some bad links between them, and the bad links that are left.
func BlameGPUs(links map[Pair]State) (gpus []int, pairs []Pair) {
	var g Graph[gpu]
	for _, p := range slices.SortedFunc(maps.Keys(links), Pair.Compare) {
		ends := [2]gpu{gpu(p[0]), gpu(p[1])}
		g.Endpoints, g.Links = append(g.Endpoints, ends[:]...), append(g.Links, Link[gpu]{ends, links[p]})
	}
	slices.Sort(g.Endpoints)
	g.Endpoints = slices.Compact(g.Endpoints)
	for _, culprit := range g.Blame() {
		if ends := culprit.Endpoints; culprit.Scope == OneLink {
			pairs = append(pairs, Pair{int(ends[0]), int(ends[1])})
		} else {
			gpus = append(gpus, int(ends[0]))
		}
	}
	return gpus, pairs
}

// A Component is a piece of hardware within one node. Its devices are GPUs, or NUMA nodes for HostMemory.
type Component struct {
	Area    Area
	Devices Pair
}

// Involves reports whether a GPU is one of its devices.
func (c Component) Involves(gpu int) bool {
	return c.Area != HostMemory && slices.Contains(c.Devices[:], gpu)
}

// A Measurement is the speed of a component, compared with what was expected of it.
type Measurement struct {
	Component Component
	State     State
	// Share is the part of the expected speed that it reached. The two rates are 0 unless it is a bandwidth.
	Share, GBps, ExpectedGBps float64
	// NVLink reports that the data went over NVLink, and MultiHop that it crossed several links, any of which may limit it.
	NVLink, MultiHop bool
	// UnderLoad reports that other components were at work too, so that it may suffer for their faults.
	UnderLoad bool
	// KernelOnly reports that a kernel on KernelGPU was slow where the copy engine was not.
	KernelOnly bool
	KernelGPU  int
	// Braked reports that the hardware cut the GPU's clocks, which is a fault whatever else is slow.
	Braked bool
}

// Margins say how far slow GPU memory, a slow host link and slow peer links can explain the loss of what lies behind
// them. A measurement has a fault of its own if its share is below the margin times the share of the slow component.
type Margins struct{ Memory, HostLink, PeerLinks float64 }

var (
	// Measured is for expectations that were measured on the same path, in an earlier run or on comparable parts.
	Measured = Margins{Memory: 0.75, HostLink: 0.75, PeerLinks: 0.75}
	// Estimated is for expectations that may come from a peak, whose shares are less alike from one path to the next.
	Estimated = Margins{HostLink: 0.6}
)

// computeMargin is the same between a GPU's computation and its copies.
const computeMargin = 0.8

// A SlowComponent is one that is to blame, with the indices of the bad measurements that show it.
type SlowComponent struct {
	Component    Component
	Measurements []int
}

// SlowComponents names the fewest components of one node that explain its bad measurements, from the inside of a GPU
// outwards: its SMs and memory, its host link, its peer links. It also returns the pairs of GPUs that those components
// account for. Faulty reports that the node has another finding already.
func SlowComponents(measurements []Measurement, margins Margins, faulty bool) (slow []SlowComponent, explained []Pair) {
	// Any bad part upsets the balance of a load, so a load is judged only when all else is well.
	for _, underLoad := range []bool{false, true} {
		a := nodeAnalysis{all: measurements, explained: map[Pair]bool{}}
		for i, m := range measurements {
			if m.UnderLoad == underLoad {
				a.open = append(a.open, i)
			}
		}
		a.blameGPUs(margins)
		// A GPU's NVLinks can fail without its PCIe link, and the other way round.
		a.blamePeerLinks(margins, func(m Measurement) bool { return m.NVLink })
		a.blamePeerLinks(margins, func(m Measurement) bool { return !m.NVLink })
		a.blamePeerLinks(margins, func(Measurement) bool { return true })
		for _, i := range a.bad(func(m Measurement) bool { return m.Component.Area == PairLink }) {
			delete(a.explained, measurements[i].Component.Devices)
		}
		a.blameEach(func(Measurement) bool { return true })
		if len(a.slow) > 0 || faulty {
			return a.slow, slices.Collect(maps.Keys(a.explained))
		}
	}
	return nil, nil
}

type nodeAnalysis struct {
	all []Measurement
	// open has the indices of the measurements that no slow component accounts for yet.
	open      []int
	slow      []SlowComponent
	explained map[Pair]bool
}

// bad returns the indices of the open measurements that are bad and match.
func (a *nodeAnalysis) bad(match func(Measurement) bool) []int {
	return slices.DeleteFunc(slices.Clone(a.open), func(i int) bool { return a.all[i].State != Bad || !match(a.all[i]) })
}

// worstOfEachGPU returns the open bad measurement with the lowest share of each GPU, among those that match.
func (a *nodeAnalysis) worstOfEachGPU(match func(Measurement) bool) map[int]Measurement {
	worst := map[int]Measurement{}
	for _, i := range a.bad(match) {
		m := a.all[i]
		if known, ok := worst[m.Component.Devices[0]]; !ok || m.Share < known.Share {
			worst[m.Component.Devices[0]] = m
		}
	}
	return worst
}

// blameEach blames the component of each open bad measurement that matches. It returns the worst measurement of each GPU.
func (a *nodeAnalysis) blameEach(match func(Measurement) bool) map[int]Measurement {
	worst, indices := a.worstOfEachGPU(match), map[Component]int{}
	for _, i := range a.bad(match) {
		component := a.all[i].Component
		if _, known := indices[component]; !known {
			indices[component], a.slow = len(a.slow), append(a.slow, SlowComponent{Component: component})
		}
		a.slow[indices[component]].Measurements = append(a.slow[indices[component]].Measurements, i)
	}
	a.open = slices.DeleteFunc(a.open, func(i int) bool {
		_, blamed := indices[a.all[i].Component]
		return blamed
	})
	return worst
}

// explain closes the measurements that the slow components of some GPUs limit, unless they are far slower than those.
func (a *nodeAnalysis) explain(causes map[int]Measurement, margin float64, limits func(cause, m Measurement) bool) {
	a.open = slices.DeleteFunc(a.open, func(i int) bool {
		m, limited, least := a.all[i], false, margin
		for gpu, cause := range causes {
			if m.Component.Involves(gpu) && limits(cause, m) {
				limited, least = true, least*cause.Share
			}
		}
		closed := limited && m.Share >= least
		if closed && m.Component.Area == PairLink {
			a.explained[m.Component.Devices] = true
		}
		return closed
	})
}

// blameGPUs blames the memory, the SMs and the host link of each GPU, and closes what they limit.
func (a *nodeAnalysis) blameGPUs(margins Margins) {
	in := func(area Area) func(Measurement) bool {
		return func(m Measurement) bool { return m.Component.Area == area }
	}
	// A low clock slows the GPU's other kernels too, though no more, and spares its copy engines.
	a.explain(a.worstOfEachGPU(in(Compute)), computeMargin, func(cause, m Measurement) bool {
		return m.KernelOnly && cause.Component.Involves(m.KernelGPU)
	})
	memory := a.blameEach(in(GPUMemory))
	// Memory limits a link only when it is about as slow.
	a.explain(memory, margins.Memory, func(cause, m Measurement) bool { return cause.GBps > 0 && cause.GBps < m.ExpectedGBps })
	a.explain(memory, computeMargin, func(_, m Measurement) bool { return m.Component.Area == Compute && !m.Braked })
	a.blameEach(in(Compute))
	a.explain(a.blameEach(in(HostLink)), margins.HostLink, func(_, m Measurement) bool {
		return m.MultiHop || m.Component.Area == PairLink && !m.NVLink
	})
}

// blamePeerLinks blames the GPUs that are slow with all their partners, among the pairs whose measurements match.
func (a *nodeAnalysis) blamePeerLinks(margins Margins, match func(Measurement) bool) {
	states, lowest := map[Pair][]State{}, map[Pair]float64{}
	for _, i := range a.open {
		if m := a.all[i]; m.Component.Area == PairLink && match(m) {
			p := m.Component.Devices
			states[p], lowest[p] = append(states[p], m.State), min(cmp.Or(lowest[p], m.Share), m.Share)
		}
	}
	links := map[Pair]State{}
	for p := range states {
		links[p] = Combine(states[p])
	}
	gpus, _ := BlameGPUs(links)
	causes := map[int]Measurement{}
	for _, gpu := range gpus {
		var shares []float64
		for p, state := range links {
			if state == Bad && slices.Contains(p[:], gpu) {
				shares = append(shares, lowest[p])
			}
		}
		causes[gpu] = Measurement{Share: result.Median(shares)}
	}
	// Two bad GPUs share a pair, which counts against both.
	bad := a.bad(func(m Measurement) bool { return m.Component.Area == PairLink })
	a.explain(causes, margins.PeerLinks, func(_, m Measurement) bool { return m.Component.Area == PairLink })
	for _, gpu := range gpus {
		closed := slices.DeleteFunc(slices.Clone(bad), func(i int) bool { return !a.all[i].Component.Involves(gpu) || slices.Contains(a.open, i) })
		a.slow = append(a.slow, SlowComponent{Component{PeerLinks, Pair{gpu, gpu}}, closed})
	}
}
