package html

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/internal/render/html/page"
	"github.com/go-transferbench/transferbench/internal/result"
)

// ownFindings returns those that concern the document's own machine or ranks.
func ownFindings(doc *result.Document) []result.Finding {
	if doc.Machine != nil && len(doc.Machine.Ranks) > 0 {
		return doc.Findings
	}
	return slices.DeleteFunc(slices.Clone(doc.Findings), func(f result.Finding) bool { return f.Host != "" })
}

func markOf(f result.Finding) page.Mark {
	return page.Mark{Text: f.Kind, Fault: f.Kind != "busy" && f.Kind != "no-memory"}
}

// A scale says what a row or a column of a heat map stands for. With the zero scale, that is one location.
type scale struct {
	// block is how many of the ranks each stands for.
	block, ranks int
}

// scaleFor goes over to ranks, and then to blocks of them, when a job's devices would not fit in a map.
func scaleFor(m *result.Machine) scale {
	if m == nil {
		return scale{}
	}
	var gpus, nodes, nics, interfaces int
	for _, rank := range m.Ranks {
		gpus, nodes = gpus+len(rank.GPUs), nodes+rank.ShownNodes()
		nics, interfaces = nics+len(rank.NICs), interfaces+len(rank.Interfaces)
	}
	if max(gpus, nodes, nics, interfaces) <= maxHeatSide {
		return scale{}
	}
	return scale{block: (len(m.Ranks) + maxHeatSide - 1) / maxHeatSide, ranks: len(m.Ranks)}
}

// heading returns the row or column of a location.
func (s scale) heading(location string) string {
	if s.block == 0 || location == "N" {
		return location
	}
	rank, _ := result.SplitRank(location)
	first := rank - rank%s.block
	if last := min(first+s.block, s.ranks) - 1; last > first {
		return fmt.Sprintf("R[%d..%d]", first, last)
	}
	return fmt.Sprint("R", first)
}

// marks has the headings that findings name, and the pairs of them in either order.
type marks struct {
	headings map[string]bool
	pairs    map[square]bool
}

func newMarks(findings []result.Finding, s scale) marks {
	m := marks{map[string]bool{}, map[square]bool{}}
	for _, f := range findings {
		a, b, isPair := strings.Cut(f.Part, "-")
		switch _, onOneRank := result.SoleRank(f.Part); {
		case isPair && (s.block == 0 || !onOneRank):
			a, b = s.heading(a), s.heading(b)
			m.pairs[square{a, b}], m.pairs[square{b, a}] = true, true
		// The number of a missing GPU may be another's by now.
		case markOf(f).Fault && (f.Kind != "missing" || s.block > 0):
			m.headings[s.heading(a)] = true
		}
	}
	return m
}

// names reports whether a finding names a heading, or the whole of its rank.
func (m marks) names(heading string) bool {
	return m.headings[heading] || m.headings[result.RankPart(heading)]
}

func (m marks) joins(a, b string) bool {
	return m.pairs[square{a, b}] || m.pairs[square{result.RankPart(a), result.RankPart(b)}]
}
