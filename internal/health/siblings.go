package health

import (
	"slices"

	"github.com/go-transferbench/transferbench/internal/machine/telemetry"
	"github.com/go-transferbench/transferbench/internal/plural"
	"github.com/go-transferbench/transferbench/internal/thresholds"
	"github.com/go-transferbench/transferbench/transfer"
)

// family is equal for checks that healthy hardware runs at the same rate.
type family struct {
	kind           Kind
	by             transfer.ExeKind
	model, toModel string
	path           transfer.Link
	slot, toSlot   telemetry.PCIeLink
	peers          bool
	targets, links int
	// cpus, those of a NUMA node, stands in for the model of the processor.
	cpus int
	// A gemm is like those with the same code, SMs and power.
	computer   string
	sms, watts int
}

func (e *Exam) familyOf(c Check) family {
	f := family{kind: c.Kind, by: c.By, model: e.machine.GPUs[c.GPU].Name}
	if nodes := e.machine.Nodes; len(nodes) > 0 {
		f.cpus = nodes[0].AllCPUs
	}
	switch c.Kind {
	case Peer:
		f.toModel, f.path, f.peers = e.machine.GPUs[c.To].Name, e.link(c.GPU, c.To), e.peers(c.GPU, c.To)
		if e.overNVLink(c) {
			f.path.PCIe = ""
		} else {
			f.slot, f.toSlot = e.slot(c.GPU), e.slot(c.To)
		}
	case Loaded:
		if f.targets, f.links = len(e.targets(c.GPU)), e.loadedLinks(c.GPU); f.links == 0 {
			f.slot = e.slot(c.GPU)
		}
	case ToGPU, FromGPU, Duplex:
		f.slot = e.slot(c.GPU)
	case Gemm:
		p := e.products[c.GPU]
		f.cpus, f.computer, f.sms, f.watts = 0, p.by, e.machine.GPUs[c.GPU].SMs, p.loaded.PowerLimitWatts
	}
	return f
}

// bySiblings holds a check to its like, on every rank.
func (e *Exam) bySiblings(c Check) Rule {
	share := thresholds.Steady.Siblings
	switch c.Kind {
	case Loaded, Duplex:
		share = thresholds.AllToAll.Siblings
	case Gemm:
		share = thresholds.Gemm.Siblings
	}
	// The way back is the same link, not another like it.
	own, back := e.familyOf(c), Check{Kind: Peer, By: c.By, GPU: c.To, To: c.GPU}
	if e.kin != nil {
		rates := e.kin.of(own)
		if _, measured := e.rate(back); measured && c.Kind == Peer {
			return amongSiblings(rates, len(rates)-2, share)
		}
		return amongSiblings(rates, len(rates)-1, share)
	}
	var rates []float64
	for _, other := range e.checks {
		if gbps, measured := e.rate(other); measured && other != c && other != back && other.Kind == c.Kind &&
			e.familyOf(other) == own && e.exemption(other) == "" {
			rates = append(rates, gbps)
		}
	}
	slices.Sort(rates)
	return amongSiblings(rates, len(rates), share)
}

// amongSiblings takes the upper quartile of sorted rates, which stands until most of them are bad.
func amongSiblings(rates []float64, siblings int, share float64) Rule {
	if siblings <= 0 {
		return Rule{}
	}
	usual := rates[len(rates)*3/4]
	return Rule{usual, share * usual, "its " + plural.Count(siblings, "sibling")}
}

// kin has the sorted rates of each family on all ranks, so that judging one check takes no
// longer in a large cluster. A new figure sets them to nil.
type kin struct {
	exams []*Exam
	rates map[family][]float64
}

func (k *kin) of(f family) []float64 {
	if k.rates == nil {
		k.rates = map[family][]float64{}
		for _, e := range k.exams {
			for _, c := range e.checks {
				if gbps, measured := e.rate(c); measured && e.exemption(c) == "" {
					like := e.familyOf(c)
					k.rates[like] = append(k.rates[like], gbps)
				}
			}
		}
		for _, rates := range k.rates {
			slices.Sort(rates)
		}
	}
	return k.rates[f]
}
