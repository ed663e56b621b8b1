package result

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/internal/plural"
	"github.com/go-transferbench/transferbench/transfer"
)

// A Link joins two adapters, or two GPUs of different ranks, as they are written. It has no direction.
type Link [2]string

// Ordered puts R2 before R10, and I2 before I10.
func (l Link) Ordered() Link {
	a, b := RankPart(l[0]), RankPart(l[1])
	if cmp.Or(len(a)-len(b), cmp.Compare(a, b), len(l[0])-len(l[1]), cmp.Compare(l[0], l[1])) > 0 {
		return Link{l[1], l[0]}
	}
	return l
}

// An Extent is how much of a network a [Culprit] is.
type Extent int

// The extents, in the order in which they are suspected.
const (
	WholeRank Extent = iota
	RankPair
	OneEnd
	OneLink
)

// A Culprit is a part that explains some bad links.
type Culprit struct {
	Extent Extent
	// Ends are the same for a part that is no pair.
	Ends Link
	// Links are positions among the bad ones.
	Links []int
}

// suspect returns the part of this extent at the first end of a link, and what counts as its far side.
func (e Extent) suspect(l Link) (ends Link, side string) {
	near, far := RankPart(l[0]), RankPart(l[1])
	switch e {
	case WholeRank:
		return Link{near, near}, far
	case RankPair:
		return Link{near, far}, l[1]
	}
	return Link{l[0], l[0]}, l[1]
}

// Culprits names the fewest parts that explain some bad links. A part is named if none of its links is sound, and
// they lead to two far sides or more, so that nothing smaller explains them. What is left is blamed on its own link.
func Culprits(bad []Link, sound iter.Seq[Link]) (culprits []Culprit) {
	type part struct {
		Extent
		ends Link
	}
	// A part of the first two extents is one that links leave. What an adapter sends to itself never meets its cable.
	crosses := func(e Extent, l Link) bool { return l[0] != l[1] && (e == OneEnd || RankPart(l[0]) != RankPart(l[1])) }
	cleared := map[part]bool{}
	for l := range sound {
		for e := range OneLink {
			for _, way := range []Link{l, {l[1], l[0]}} {
				if ends, _ := e.suspect(way); crosses(e, l) {
					cleared[part{e, ends}] = true
				}
			}
		}
	}

	explained := make([]bool, len(bad))
	for e := range OneLink {
		type charge struct {
			links     []int
			near, far map[string]bool
		}
		var suspects []Link
		charges := map[Link]*charge{}
		for i, l := range bad {
			l = l.Ordered()
			for turn, way := range []Link{l, {l[1], l[0]}} {
				ends, side := e.suspect(way)
				if explained[i] || cleared[part{e, ends}] || turn == 1 && (e == RankPair || !crosses(e, l)) {
					continue
				}
				if charges[ends] == nil {
					suspects, charges[ends] = append(suspects, ends), &charge{near: map[string]bool{}, far: map[string]bool{}}
				}
				c := charges[ends]
				if c.links = append(c.links, i); crosses(e, l) {
					c.near[way[0]], c.far[side] = true, true
				}
			}
		}
		for _, ends := range suspects {
			if c := charges[ends]; len(c.far) > 1 && (e == OneEnd || len(c.near) > 1) {
				culprits = append(culprits, Culprit{e, ends, c.links})
				for _, i := range c.links {
					explained[i] = true
				}
			}
		}
	}
	for i, l := range bad {
		if !explained[i] {
			culprits = append(culprits, Culprit{OneLink, l, []int{i}})
		}
	}
	return culprits
}

// FoldLinks gives a fault one finding, where each pair of adapters that showed it has its own. Tried lists the pairs that ran.
func FoldLinks(machine transfer.Topology, findings []Finding, tried iter.Seq[Link]) []Finding {
	byKind, failed := map[string][]Finding{}, map[Link]bool{}
	folded := slices.DeleteFunc(slices.Clone(findings), func(f Finding) bool {
		l, ok := f.link()
		if ok {
			byKind[f.Kind], failed[l.Ordered()] = append(byKind[f.Kind], f), true
		}
		return ok
	})
	sound := func(yield func(Link) bool) {
		for l := range tried {
			if !failed[l.Ordered()] && !yield(l) {
				return
			}
		}
	}
	for _, kind := range []Verdict{Corrupt, Stuck} {
		own := byKind[kind.String()]
		if own == nil {
			continue
		}
		bad := make([]Link, len(own))
		for i, f := range own {
			bad[i], _ = f.link()
		}
		for _, c := range Culprits(bad, sound) {
			folded = append(folded, c.finding(machine, kind, own, bad))
		}
	}
	return folded
}

// link returns the adapters of a finding of wrong or stuck data, the sender first.
func (f Finding) link() (l Link, ok bool) {
	from, to, _ := strings.Cut(f.Part, "-")
	kind := KindOf(from)
	return Link{from, cmp.Or(to, from)},
		(kind == string(transfer.NIC) || kind == string(transfer.TCP)) && (f.Kind == Corrupt.String() || f.Kind == Stuck.String())
}

// finding stands for those of the culprit's links. A pair of ranks keeps their direction, if they have only one.
func (c Culprit) finding(machine transfer.Topology, kind Verdict, each []Finding, bad []Link) Finding {
	first := each[c.Links[0]]
	if c.Extent == OneLink {
		return first
	}
	if !slices.ContainsFunc(c.Links, func(i int) bool { return RankPart(bad[i][0]) == c.Ends[0] }) {
		slices.Reverse(c.Ends[:])
	}
	message := fmt.Sprintf("%s; likewise for %s", first.Message, plural.Count(len(c.Links)-1, "other path"))
	return newFinding(machine, pairPart(c.Ends[0], c.Ends[1]), kind, message)
}
