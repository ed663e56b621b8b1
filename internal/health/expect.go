package health

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/go-transferbench/transferbench/internal/machine/telemetry"
	"github.com/go-transferbench/transferbench/internal/plural"
	"github.com/go-transferbench/transferbench/internal/thresholds"
	"github.com/go-transferbench/transferbench/transfer"
)

// A GPU's share of NVLink-C2C is not always known, but the least is half of a link.
const leastC2CGBps = 225.0

// A Rule is one thing that a check is held to.
type Rule struct {
	// Expected is what a healthy part reaches, and Floor the least that passes, in the check's unit.
	Expected, Floor float64
	// Basis says where they come from, such as "PCIe 5 x16, whose peak is 63.0".
	Basis string
}

// A Judgement is how a check did against the strictest of its rules.
type Judgement struct {
	// Attempts are its rates, and Rate the best. It is 0 if there are none.
	Attempts []float64
	Rate     float64
	// Rule is the zero Rule if there was nothing to hold the check to.
	Rule
	Slow bool
	// Reason says why there is no figure or no rule.
	Reason string
}

// Judge holds a check to what its link should reach, to its siblings and to the baseline.
func (e *Exam) Judge(c Check) Judgement {
	gbps, measured := e.rate(c)
	j := Judgement{Attempts: e.attempts[c], Rate: gbps}
	if !measured {
		j.Reason = cmp.Or(e.unmade[c], "it was not run")
		return j
	}
	if c.Kind == Loaded && !e.allAvailable() {
		j.Reason = "the load was not that of the whole machine"
		return j
	}
	rules := []Rule{e.byBaseline(c)}
	if floor := e.site.Floors[c.Kind]; floor > 0 {
		rules = append(rules, e.byDeclaration(c, floor))
	} else if j.Reason = e.exemption(c); j.Reason == "" {
		rules = append(rules, e.byPeak(c), e.bySiblings(c))
	}
	if j = j.heldTo(rules); c.Kind == Gemm && e.products[c.GPU].braked {
		j.Slow, j.Reason = true, ""
	}
	if j.Slow && c.onHostLink() {
		return j.excused(e.excuseNode(e.machine.GPUs[c.GPU].Node))
	}
	return j
}

func (j Judgement) heldTo(rules []Rule) Judgement {
	j.Rule = slices.MaxFunc(rules, func(a, b Rule) int { return cmp.Compare(a.Floor, b.Floor) })
	if j.Slow = j.Rate < j.Floor; j.Floor == 0 {
		j.Reason = cmp.Or(j.Reason, "its peak is unknown, and it has no siblings")
	}
	return j
}

// share returns what part of the expected rate was reached.
func (j Judgement) share() float64 { return j.Rate / j.Expected }

// doubtful reports whether at least half of the margin above the floor is gone, or it was slow with an excuse.
func (j Judgement) doubtful() bool {
	return j.Rate < (j.Expected+j.Floor)/2 || j.Reason == remoteMemory
}

// onSiblingsAlone reports whether a check would pass if all its like were as bad as it.
func (e *Exam) onSiblingsAlone(c Check) bool {
	_, measured := e.rate(c)
	return measured && c.Kind != Loaded && e.exemption(c) == "" &&
		e.site.Floors[c.Kind] == 0 && e.byPeak(c).Floor == 0 && e.byBaseline(c).Floor == 0
}

// exemption says why a check is not held to a whole GPU's rates, if it is not.
func (e *Exam) exemption(c Check) string {
	for gpu, v := range e.before {
		switch {
		case !c.involves(gpu):
		case v.MIG:
			return e.gpuName(gpu) + " is a MIG slice"
		case v.Confidential && c.Kind != Memory && c.Kind != Gemm:
			return e.gpuName(gpu) + " encrypts its traffic for confidential computing"
		}
	}
	return ""
}

func (e *Exam) byDeclaration(c Check, floor float64) Rule {
	switch c.Kind {
	case Duplex:
		floor /= 2
	case Loaded:
		floor *= float64(len(e.targets(c.GPU)))
	}
	return declared(floor)
}

func declared(floor float64) Rule { return Rule{floor, floor, "the declared limit"} }

func ofPeak(efficiency thresholds.Efficiency, peak float64, path string) Rule {
	return Rule{efficiency.Typical * peak, efficiency.Minimum * peak, fmt.Sprintf("%s, whose peak is %.1f", path, peak)}
}

func (e *Exam) byBaseline(c Check) Rule {
	// After a GPU has gone, the numbers of the others no longer mean the same.
	if len(e.site.BaselinePCI) != len(e.machine.GPUs) {
		return Rule{}
	}
	rule := earlier(e.site.Baseline[e.name(c)])
	switch c.Kind {
	case Gemm:
		rule.Floor = thresholds.Gemm.Siblings * rule.Expected
	case Duplex:
		rule.Floor = thresholds.Duplex.Baseline * rule.Expected
	}
	return rule
}

func earlier(was float64) Rule { return Rule{was, thresholds.Steady.Baseline * was, "the baseline"} }

// byPeak holds a check to what its path is meant to be, which a link that trained down is not.
func (e *Exam) byPeak(c Check) Rule {
	v := e.before[c.GPU]
	switch {
	case c.Kind == Gemm:
		return e.byRating(c.GPU)
	case c.Kind == Memory:
		// A copy reads and writes each byte.
		return ofPeak(thresholds.GPUMemory, v.MemoryGBps()/2, fmt.Sprintf("a copy in %d bits of memory at %d MHz", v.MemoryBits, v.MemoryMHz))
	case c.onHostLink() && v.C2C:
		b := thresholds.C2C
		if c.Kind == Duplex {
			b = thresholds.C2CDuplex
		}
		if v.C2CGBps == 0 {
			return ofPeak(b, leastC2CGBps, "half of an NVLink-C2C link")
		}
		return ofPeak(b, v.C2CGBps, "NVLink-C2C")
	case c.Kind == Duplex:
		return ofPeak(thresholds.PCIeDuplex, e.intendedPCIe(c.GPU).GBps(), e.intendedPCIe(c.GPU).String())
	case c.onHostLink():
		return ofPeak(thresholds.PCIe, e.intendedPCIe(c.GPU).GBps(), e.intendedPCIe(c.GPU).String())
	case c.Kind == Loaded:
		if !e.allOverNVLink(c.GPU) {
			return Rule{}
		}
		links := e.loadedLinks(c.GPU)
		return ofPeak(thresholds.NVLinkAllToAll, float64(links)*v.NVLinkGBps, plural.Count(links, "NVLink"))
	case e.overNVLink(c):
		b, links := thresholds.NVLink, e.link(c.GPU, c.To).NVLinks
		if c.By == transfer.CopyEngine {
			b = thresholds.NVLinkCopyEngine
		}
		return ofPeak(b, float64(links)*v.NVLinkGBps, plural.Count(links, "NVLink"))
	case !e.peers(c.GPU, c.To):
		return ofPeak(thresholds.ThroughHost, e.slowerHostLink(c), "a copy through the host")
	case e.link(c.GPU, c.To).PCIe == "" || e.link(c.GPU, c.To).PCIe == "SYS":
		return ofPeak(thresholds.BetweenSockets, e.slowerHostLink(c), "a copy between sockets")
	}
	narrower := slices.MinFunc([]telemetry.PCIeLink{e.intendedPCIe(c.GPU), e.intendedPCIe(c.To)},
		func(a, b telemetry.PCIeLink) int { return cmp.Compare(a.GBps(), b.GBps()) })
	return ofPeak(thresholds.PCIePeer, narrower.GBps(), narrower.String())
}

// slowerHostLink returns the lower of the rates measured on the two host links that a Peer check uses.
func (e *Exam) slowerHostLink(c Check) float64 {
	out, _ := e.rate(Check{Kind: FromGPU, By: c.By, GPU: c.GPU})
	in, _ := e.rate(Check{Kind: ToGPU, By: c.By, GPU: c.To})
	return min(out, in)
}

// slot returns what sets a GPU's PCIe link apart from others by design. Where a
// site has declared the least, each link is compared with those that trained alike.
func (e *Exam) slot(gpu int) telemetry.PCIeLink {
	slot := e.before[gpu].PCIeMax
	if e.site.PCIe.Width > 0 {
		slot.Width = e.before[gpu].PCIe.Width
	}
	return slot
}

func (e *Exam) intendedPCIe(gpu int) telemetry.PCIeLink {
	best := e.before[gpu].PCIeMax
	return telemetry.PCIeLink{Generation: cmp.Or(e.site.PCIe.Generation, best.Generation), Width: cmp.Or(e.site.PCIe.Width, best.Width)}
}

func (e *Exam) allOverNVLink(gpu int) bool {
	return !slices.ContainsFunc(e.targets(gpu), func(to int) bool { return e.link(gpu, to).NVLinks == 0 })
}

// loadedLinks returns the NVLinks that a GPU keeps busy when it sends as much to each peer.
func (e *Exam) loadedLinks(gpu int) int {
	targets, links := e.targets(gpu), e.before[gpu].NVLinks
	for _, to := range targets {
		links = min(links, len(targets)*e.link(gpu, to).NVLinks)
	}
	return links
}
