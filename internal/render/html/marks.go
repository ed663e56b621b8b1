package html

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/go-transferbench/transferbench/internal/render/html/page"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/transfer"
)

// ownFindings returns those that concern the document's own machine or ranks.
func ownFindings(doc *result.Document) []result.Finding {
	if doc.Machine != nil && len(doc.Machine.Ranks) > 0 {
		return doc.Findings
	}
	return slices.DeleteFunc(slices.Clone(doc.Findings), func(f result.Finding) bool { return f.Host != "" })
}

func markOf(f result.Finding) page.Mark {
	return page.Mark{Text: string(f.Kind), Fault: f.Kind != result.KindBusy && f.Kind != result.KindNoMemory}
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

// A heading names a row or a column of a heat map: one end of a transfer, a block of ranks or a class of transfers.
type heading struct {
	text string
	// rank is the whole rank that it lies on, and letters the kind of memory or adapter.
	rank    result.Location
	letters string
}

// heading returns the row or column of one end of a transfer.
func (s scale) heading(end ...result.Location) heading {
	if len(end) == 0 {
		return heading{text: "N", letters: "N"}
	}
	if s.block == 0 {
		return heading{result.End(end).String(), end[0].WholeRank(), lettersOf(end)}
	}
	first := max(end[0].Rank, 0) / s.block * s.block
	if last := min(first+s.block, s.ranks) - 1; last > first {
		// A block is no rank that a finding could name, so its rank only puts it in order.
		return heading{text: fmt.Sprintf("R[%d..%d]", first, last), rank: result.Location{Rank: first}}
	}
	rank := result.RankLocation(transfer.SeveralRanks, first)
	return heading{text: rank.String(), rank: rank}
}

// compareHeadings puts G2 before G10, and ranks and their blocks in order.
func compareHeadings(a, b heading) int {
	return cmp.Or(cmp.Compare(a.rank.Rank, b.rank.Rank), cmp.Compare(a.letters, b.letters), cmp.Compare(len(a.text), len(b.text)), cmp.Compare(a.text, b.text))
}

// lettersOf returns an end without its ranks and its last index, so that "R1G3" gives "G".
func lettersOf(end result.End) string {
	if len(end) == 0 || end[len(end)-1].Letter == 0 {
		return end.String()
	}
	var letters string
	for _, location := range end[:len(end)-1] {
		location.Ranked = false
		letters += location.String()
	}
	return letters + string(rune(end[len(end)-1].Letter))
}

// marks has the text of the headings that findings name, and the pairs of them in either order.
type marks struct {
	headings map[string]bool
	pairs    map[[2]string]bool
}

func newMarks(findings []result.Finding, s scale) marks {
	m := marks{map[string]bool{}, map[[2]string]bool{}}
	for _, f := range findings {
		a, b := s.heading(f.Part.From).text, s.heading(f.Part.To).text
		switch _, onOneRank := f.Part.SoleRank(); {
		case f.Part.IsPair() && (s.block == 0 || !onOneRank):
			m.pairs[[2]string{a, b}], m.pairs[[2]string{b, a}] = true, true
		// The number of a missing GPU may be another's by now.
		case markOf(f).Fault && (f.Kind != result.KindMissing || s.block > 0):
			m.headings[a] = true
		}
	}
	return m
}

// names reports whether a finding names a heading, or the whole of its rank.
func (m marks) names(h heading) bool { return m.headings[h.text] || m.headings[h.rank.String()] }

// joins reports whether a finding names the path between two headings, or between their ranks.
func (m marks) joins(a, b heading) bool {
	return m.pairs[[2]string{a.text, b.text}] || m.pairs[[2]string{a.rank.String(), b.rank.String()}]
}
