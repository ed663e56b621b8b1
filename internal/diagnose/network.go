package diagnose

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/go-transferbench/transferbench/internal/plural"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/transfer"
)

// A Location is an adapter, or a GPU at the end of a link between ranks, as a result names it. Its rail is unknown.
type Location string

func (l Location) String() string { return string(l) }

// Position has only the rank.
func (l Location) Position() Position {
	rank, _ := result.SplitRank(string(l))
	return Position{Rank: rank}
}

// compare puts R2 before R10, and I2 before I10.
func (l Location) compare(other Location) int {
	return cmp.Or(l.Position().Rank-other.Position().Rank, len(l)-len(other), cmp.Compare(l, other))
}

// Ends are the two ends of a link in a result.
type Ends [2]Location

// Ordered puts the lower end first.
func (e Ends) Ordered() Ends {
	slices.SortFunc(e[:], Location.compare)
	return e
}

// BlameNetwork names the fewest parts that explain the bad links of a result, the largest part first.
func BlameNetwork(links []Link[Location]) []Culprit[Location] {
	g := Graph[Location]{Links: links}
	for _, l := range links {
		g.Endpoints = append(g.Endpoints, l.Ends[:]...)
	}
	slices.SortFunc(g.Endpoints, Location.compare)
	g.Endpoints = slices.Compact(g.Endpoints)
	return slices.SortedStableFunc(slices.Values(g.Blame()), func(a, b Culprit[Location]) int { return cmp.Compare(b.Scope, a.Scope) })
}

// FoldLinks gives a fault one finding, where each pair of adapters that showed it has its own. Tried lists the pairs that ran.
func FoldLinks(machine transfer.Topology, findings []result.Finding, tried iter.Seq[Ends]) (folded []result.Finding) {
	byKind, failed := map[Kind][]result.Finding{}, map[Ends]bool{}
	for _, f := range findings {
		if ends, ok := adaptersOf(f); ok {
			byKind[f.Kind], failed[ends.Ordered()] = append(byKind[f.Kind], f), true
		} else {
			folded = append(folded, f)
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		var links []Link[Location]
		for _, f := range byKind[kind] {
			ends, _ := adaptersOf(f)
			links = append(links, Link[Location]{ends, Bad})
		}
		for ends := range tried {
			if !failed[ends.Ordered()] {
				links = append(links, Link[Location]{ends, Sound})
			}
		}
		for _, culprit := range BlameNetwork(links) {
			f := byKind[kind][culprit.Links[0]]
			// A pair of ranks keeps the direction of its failures, if they have only one.
			if culprit.Scope == RankPair && slices.ContainsFunc(culprit.Links, func(i int) bool { return links[i].Ends == Ends(links[i].Ends).Ordered() }) {
				ends := Ends(culprit.Endpoints).Ordered()
				culprit.Endpoints = ends[:]
			}
			if culprit.Scope != OneLink {
				f.Part = result.ParsePart(culprit.Part())
				f.Evidence = result.Whereabouts(machine, f.Part)
				f.Message += "; likewise for " + plural.Count(len(culprit.Links)-1, "other path")
			}
			folded = append(folded, f)
		}
	}
	return folded
}

// adaptersOf returns the adapters of a finding of wrong or stuck data, the sender first.
func adaptersOf(f result.Finding) (ends Ends, ok bool) {
	return Ends{Location(f.Part.From.String()), Location(f.Part.To.String())}, f.Part.From.IsAdapter() && (f.Kind == Corrupt || f.Kind == Stuck)
}
