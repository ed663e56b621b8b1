package health

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/internal/machine/telemetry"
	"github.com/go-transferbench/transferbench/internal/plural"
)

// cardName matches the GPUs that plug into a slot. Their NVLinks need a bridge, which many
// lack. Any other GPU that has NVLinks is a module, whose board wires them.
var cardName = regexp.MustCompile(`(?i)PCIe|NVL|RTX|GeForce|Quadro|TITAN|\bA[34]0\b`)

// A shortfall is how many NVLinks a GPU lacks, and how that is known.
type shortfall struct {
	links, want int
	message     string
}

// shortfalls returns the GPUs with fewer active NVLinks than the site says, than the best of
// their like has, or, for modules that have none at all, than they have ports.
func (e *Exam) shortfalls() map[int]shortfall {
	short := map[int]shortfall{}
	for gpu, v := range e.before {
		name := e.machine.GPUs[gpu].Name
		want, whose := 0, "another like it has"
		for other, theirs := range e.before {
			if e.machine.GPUs[other].Name == name {
				want = max(want, theirs.NVLinks)
			}
		}
		switch {
		case !v.NVLinksKnown():
			continue
		case e.site.NVLinks != nil:
			want, whose = *e.site.NVLinks, "it should have"
		case len(v.InactiveNVLinks) == 0:
			continue
		case want == 0 && len(e.before) > 1 && !cardName.MatchString(name):
			want, whose = len(v.InactiveNVLinks), "a module on a board should have up to"
		}
		if v.NVLinks < want && e.exemption(Check{Kind: ToGPU, GPU: gpu}) == "" {
			short[gpu] = shortfall{want - v.NVLinks, want,
				fmt.Sprintf("%s has %s, and %s %d", e.gpuName(gpu), plural.Count(v.NVLinks, "active NVLink"), whose, want)}
		}
	}
	return short
}

// uncountedLinks adds the GPUs that should have NVLinks, and of which nothing says whether they do.
func (e *Exam) uncountedLinks(open *gaps) {
	for gpu, v := range e.before {
		if e.site.NVLinks != nil && *e.site.NVLinks > 0 && !v.NVLinksKnown() && e.exemption(Check{Kind: ToGPU, GPU: gpu}) == "" {
			open.add("the NVLinks of "+e.gpuName(gpu), "NVML could not count them")
		}
	}
}

// linksDown names the parts behind missing NVLinks. A GPU that has gone takes its partners' links with it.
func (e *Exam) linksDown() (findings []Finding) {
	short := e.shortfalls()
	if len(short) == 0 || len(e.missing()) > 0 {
		return nil
	}
	gpus := slices.Sorted(maps.Keys(short))
	if !e.switched() {
		if one, ok := e.commonEnd(gpus, short); ok {
			return []Finding{one}
		}
	}
	for _, gpu := range gpus {
		findings = append(findings, e.ofGPU(gpu, LinkDown, PeerLinks, short[gpu].message))
	}
	return findings
}

// commonEnd looks for the one part that explains all the shortfalls where GPUs are wired
// to each other, so that every dead link shows at both of its ends.
func (e *Exam) commonEnd(gpus []int, short map[int]shortfall) (Finding, bool) {
	total := 0
	var names []string
	for _, gpu := range gpus {
		total, names = total+short[gpu].links, append(names, e.gpuName(gpu))
	}
	if len(gpus) == 2 && total == 2*short[gpus[0]].links {
		return e.ofPair(pairOf(gpus[0], gpus[1]), LinkDown, short[gpus[0]].message+"; so has "+names[1]), true
	}
	if i := slices.IndexFunc(gpus, func(gpu int) bool { return total == 2*short[gpu].links }); i >= 0 {
		return e.ofGPU(gpus[i], LinkDown, PeerLinks, short[gpus[i]].message+"; its partners lack as many"), true
	}
	if len(gpus) > 1 && total == short[gpus[0]].want {
		return Finding{Part: e.gpuName(len(e.before)), Trouble: Missing, Area: WholeGPU, Message: fmt.Sprintf(
			"%s lack %d NVLinks, as many as one GPU has, so their common partner is probably gone; the driver numbers those that are left anew",
			strings.Join(names, ", "), total)}, true
	}
	return Finding{}, false
}

// switched tells NVSwitch, where a GPU's links serve all its pairs, from a mesh or bridges.
func (e *Exam) switched() bool {
	for gpu, v := range e.before {
		total := 0
		for other := range e.before {
			total += e.link(gpu, other).NVLinks
		}
		if total > v.NVLinks {
			return true
		}
	}
	return false
}

// idlePorts reports whether GPUs have inactive NVLinks that nothing says should be active.
func (e *Exam) idlePorts() bool {
	idle := slices.ContainsFunc(e.before, func(v telemetry.GPU) bool { return len(v.InactiveNVLinks) > 0 })
	return idle && e.site.NVLinks == nil && len(e.before) > 1 && len(e.shortfalls()) == 0
}
