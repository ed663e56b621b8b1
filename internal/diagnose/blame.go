// Package diagnose names the fewest faulty parts that explain some measurements and telemetry.
//
// It serves healthcheck, compare, fleet, the outliers of the measuring presets and the NIC presets. Each of those
// decides which measurements are bad. [Graph.Blame] is the one algorithm that traces bad links to their GPUs, adapters,
// ranks and rails, and [SlowComponents] first rules out what a GPU's own memory, SMs or host link explain.
package diagnose

import (
	"maps"
	"slices"

	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/transfer"
)

// A State is what the measurements of a link or a part say of it.
type State int

// The states.
const (
	// Inconclusive speaks neither for nor against the part.
	Inconclusive State = iota
	// Marginal has passed, but too narrowly to show that the part is healthy.
	Marginal
	Sound
	// Suspect has looked bad, and has not been measured again.
	Suspect
	Bad
)

func (s State) failed() bool { return s == Suspect || s == Bad }

// Combine returns the state of a link that has several measurements. One bad or inconclusive
// measurement decides it. Otherwise the link is sound if fewer than half of them are marginal.
func Combine(states []State) State {
	count := map[State]int{}
	for _, s := range states {
		count[s]++
	}
	switch {
	case count[Bad] > 0:
		return Bad
	case count[Sound]+count[Marginal] < len(states):
		return Inconclusive
	case count[Sound] > count[Marginal]:
		return Sound
	}
	return Marginal
}

// An Endpoint is a GPU or an adapter at the end of some links.
type Endpoint interface {
	comparable
	Position() Position
}

// A Position says where in a cluster an endpoint is.
type Position struct {
	Location result.Location
	// Rail is the same for endpoints that are cabled to each other across ranks. It counts only if OnRail is set.
	Rail   int
	OnRail bool
	// LineGBps tells the fastest endpoints of a rank, which speak for it, from a management port.
	LineGBps float64
}

// A Link joins two endpoints. It has no direction.
type Link[E Endpoint] struct {
	Ends  [2]E
	State State
}

func (l Link[E]) other(end E) E {
	if l.Ends[0] == end {
		return l.Ends[1]
	}
	return l.Ends[0]
}

// ranks returns the ranks of its ends, the lower first.
func (l Link[E]) ranks() Pair {
	return PairOf(l.Ends[0].Position().Location.Rank, l.Ends[1].Position().Location.Rank)
}

func (l Link[E]) leavesRank() bool { return !l.ranks().Single() }

// A Scope is how much of a machine or a cluster is to blame.
type Scope int

// The scopes.
const (
	OneLink Scope = iota
	OneEndpoint
	RankPair
	OneRank
	OneRail
	AllRanks
)

// A Culprit is a part that explains some failed links.
type Culprit[E Endpoint] struct {
	Scope Scope
	// Endpoints are those to blame. For OneLink and RankPair they are the two ends of the first link.
	Endpoints []E
	// Links has the indices of the failed links that it explains.
	Links []int
}

// Area returns the hardware that a fault of this scope in a network concerns.
func (s Scope) Area() result.Area {
	return [...]result.Area{
		OneLink: result.AreaRoute, OneEndpoint: result.AreaNIC, RankPair: result.AreaRoute,
		OneRank: result.AreaRank, OneRail: result.AreaRail, AllRanks: result.AreaRail,
	}[s]
}

// Part returns what a finding calls the culprit, such as R2I1, R1-R2 or R*I1.
func (c Culprit[E]) Part() result.Part {
	first, everyRank := c.Endpoints[0].Position(), result.RankLocation(transfer.SeveralRanks, result.All)
	switch c.Scope {
	case AllRanks:
		return result.PartOf(everyRank)
	case OneRail:
		return result.PartOf(everyRank.With(first.Location.Letter, first.Rail))
	case OneRank:
		return result.PartOf(first.Location.WholeRank())
	case RankPair:
		return result.PartOf(first.Location.WholeRank(), c.Endpoints[1].Position().Location.WholeRank())
	case OneLink:
		return result.PartOf(first.Location, c.Endpoints[1].Position().Location)
	}
	return result.PartOf(first.Location)
}

// A Graph holds the links of one machine or one network, as one kind of fault has left them.
type Graph[E Endpoint] struct {
	// Endpoints are in the order in which to name them.
	Endpoints []E
	Links     []Link[E]
	// Faulty has the endpoints that other evidence has shown to be at fault.
	Faulty map[E]bool
}

// Blame names the fewest parts that explain the failed links: first endpoints, or the ranks
// and rails that they make up, and then pairs of ranks and single links for what is left.
func (g Graph[E]) Blame() []Culprit[E] {
	a := analysis[E]{Graph: g, linksOf: map[E][]int{}, between: map[Pair][]int{}, blamed: map[E]bool{}}
	maps.Copy(a.blamed, g.Faulty)
	for i, l := range g.Links {
		for _, end := range slices.Compact(slices.Clone(l.Ends[:])) {
			a.linksOf[end] = append(a.linksOf[end], i)
		}
		a.between[l.ranks()] = append(a.between[l.ranks()], i)
	}
	a.blameRails()
	a.blameEndpoints()
	speaksForRank := func(end E) bool {
		return g.Faulty[end] || slices.ContainsFunc(a.linksOf[end], func(i int) bool { return g.Links[i].leavesRank() })
	}
	culprits := Group(g.Endpoints, func(end E) bool { return a.blamed[end] }, speaksForRank)
	for i, culprit := range culprits {
		var links []int
		for _, end := range culprit.Endpoints {
			links = append(links, a.filter(a.linksOf[end], func(l Link[E]) bool { return l.State.failed() })...)
		}
		slices.Sort(links)
		culprits[i].Links = slices.Compact(links)
	}
	return append(culprits, a.blameLinks()...)
}

type analysis[E Endpoint] struct {
	Graph[E]
	// linksOf has the indices of the links of each endpoint, and between those of each pair of ranks.
	linksOf map[E][]int
	between map[Pair][]int
	blamed  map[E]bool
}

func (a analysis[E]) filter(links []int, keep func(Link[E]) bool) []int {
	return slices.DeleteFunc(slices.Clone(links), func(i int) bool { return !keep(a.Links[i]) })
}

func (a analysis[E]) unexplained(l Link[E]) bool { return !a.blamed[l.Ends[0]] && !a.blamed[l.Ends[1]] }

// blameRails blames every endpoint of a rail that has nearly only failed links, where there are enough to tell.
func (a analysis[E]) blameRails() {
	type railState struct {
		rail  int
		state State
	}
	count := map[railState]int{}
	for _, l := range a.Links {
		if at := l.Ends[0].Position(); at.OnRail && a.unexplained(l) {
			count[railState{at.Rail, l.State}]++
		}
	}
	for end := range a.linksOf {
		on := func(state State) int { return count[railState{end.Position().Rail, state}] }
		if failed := on(Bad) + on(Suspect); on(Bad) > 0 && on(Sound) == 0 && failed >= 3 && failed > 3*on(Marginal) {
			a.blamed[end] = true
		}
	}
}

// blameEndpoints blames an endpoint that has failed with two partners or more and is sound with none.
// Those with the strongest evidence come first, and explain the failures of their partners.
func (a analysis[E]) blameEndpoints() {
	cleared, failed, weights := map[E]bool{}, map[E][]int{}, map[E][3]int{}
	for end, links := range a.linksOf {
		// What an adapter sends to itself never meets its cable, and a link within its rank says nothing of the way out.
		links = a.filter(links, func(l Link[E]) bool { return l.other(end) != end })
		failed[end] = a.filter(links, func(l Link[E]) bool { return l.State.failed() })
		if outward := a.filter(links, Link[E].leavesRank); len(outward) > 0 {
			links = outward
		}
		cleared[end] = slices.ContainsFunc(links, func(i int) bool { return a.Links[i].State == Sound })
	}
	suspects := slices.DeleteFunc(slices.Clone(a.Endpoints), func(end E) bool {
		return !slices.ContainsFunc(failed[end], func(i int) bool { return a.Links[i].State == Bad }) || a.rankPairExplains(failed[end])
	})
	for _, end := range suspects {
		// An endpoint whose partners are known to be good comes before one whose partners may all be bad.
		weight := [3]int{1, len(a.filter(failed[end], func(l Link[E]) bool { return cleared[l.other(end)] })), len(failed[end])}
		if cleared[end] {
			weight[0] = 0
		}
		weights[end] = weight
	}
	slices.SortStableFunc(suspects, func(x, y E) int {
		first, second := weights[x], weights[y]
		return slices.Compare(second[:], first[:])
	})
	for _, end := range suspects {
		// Of two partners with the same evidence against them, neither excuses the other.
		open := a.filter(failed[end], func(l Link[E]) bool {
			partner := l.other(end)
			return !a.blamed[partner] || !cleared[end] && !a.Faulty[partner] && weights[partner] == weights[end]
		})
		partner := a.Links[failed[end][0]].other(end)
		several := slices.ContainsFunc(failed[end], func(i int) bool { return a.Links[i].other(end) != partner })
		// Bad routes to three ranks are less likely than an endpoint that fails now and then.
		if !cleared[end] && several && len(open) > 0 || len(a.rankPairs(open)) >= 3 {
			a.blamed[end] = true
		}
	}
}

// rankPairs returns the different pairs of ranks that some links join.
func (a analysis[E]) rankPairs(links []int) (pairs []Pair) {
	for _, i := range a.filter(links, Link[E].leavesRank) {
		pairs = append(pairs, a.Links[i].ranks())
	}
	slices.SortFunc(pairs, Pair.Compare)
	return slices.Compact(pairs)
}

// rankPairExplains reports whether the failed links of an endpoint all lead to one rank, to which the whole route is bad.
func (a analysis[E]) rankPairExplains(failed []int) bool {
	pairs := a.rankPairs(failed)
	return len(pairs) == 1 && len(a.filter(failed, Link[E].leavesRank)) == len(failed) && a.badRoute(pairs[0]) != nil
}

// badRoute returns the unexplained bad links between two ranks, if they have several
// endpoints on each side and none of the fastest links between the ranks is sound.
func (a analysis[E]) badRoute(ranks Pair) []int {
	var fastest float64
	soundAt, ends, endsOnRank := map[float64]bool{}, map[E]bool{}, map[int]int{}
	for _, i := range a.between[ranks] {
		l := a.Links[i]
		line := min(l.Ends[0].Position().LineGBps, l.Ends[1].Position().LineGBps)
		fastest, soundAt[line] = max(fastest, line), soundAt[line] || l.State == Sound
	}
	bad := a.filter(a.between[ranks], func(l Link[E]) bool { return l.State == Bad && a.unexplained(l) })
	for _, i := range bad {
		ends[a.Links[i].Ends[0]], ends[a.Links[i].Ends[1]] = true, true
	}
	for end := range ends {
		endsOnRank[end.Position().Location.Rank]++
	}
	if ranks.Single() || soundAt[fastest] || endsOnRank[ranks[0]] < 2 || endsOnRank[ranks[1]] < 2 {
		return nil
	}
	return bad
}

// blameLinks names the bad links that no endpoint explains, and the pairs of ranks all of whose links they are.
func (a analysis[E]) blameLinks() (culprits []Culprit[E]) {
	routes := map[Pair][]int{}
	for i, l := range a.Links {
		if l.State != Bad || !a.unexplained(l) {
			continue
		}
		route, known := routes[l.ranks()]
		if !known {
			route = a.badRoute(l.ranks())
			routes[l.ranks()] = route
		}
		if route == nil {
			culprits = append(culprits, Culprit[E]{OneLink, l.Ends[:], []int{i}})
		} else if !known {
			culprits = append(culprits, Culprit[E]{RankPair, l.Ends[:], route})
		}
	}
	return culprits
}

// Group names bad endpoints as few parts: all ranks, a rail, a rank, or else one by one. Only the endpoints
// that count speak for a rank or a rail, and of a rank only the fastest, which a management port is not.
func Group[E Endpoint](endpoints []E, bad, counts func(E) bool) (culprits []Culprit[E]) {
	type tally struct {
		bad, good               int
		fastestBad, fastestGood float64
	}
	ranks, rails := map[int]tally{}, map[int]tally{}
	for _, end := range slices.DeleteFunc(slices.Clone(endpoints), func(end E) bool { return !counts(end) }) {
		at := end.Position()
		add := func(t tally) tally {
			if bad(end) {
				return tally{t.bad + 1, t.good, max(t.fastestBad, at.LineGBps), t.fastestGood}
			}
			return tally{t.bad, t.good + 1, t.fastestBad, max(t.fastestGood, at.LineGBps)}
		}
		ranks[at.Location.Rank], rails[at.Rail] = add(ranks[at.Location.Rank]), add(rails[at.Rail])
	}
	whole := func(t tally) bool { return t.bad > 1 && (t.good == 0 || t.fastestGood < t.fastestBad) }
	everyRank := len(ranks) > 1
	for _, rank := range ranks {
		everyRank = everyRank && whole(rank)
	}
	type part struct {
		scope Scope
		index int
	}
	indices := map[part]int{}
	for i, end := range endpoints {
		at, p := end.Position(), part{OneEndpoint, i}
		switch {
		case !bad(end):
			continue
		case at.OnRail && everyRank:
			p = part{scope: AllRanks}
		case at.OnRail && rails[at.Rail].good == 0 && rails[at.Rail].bad > 1:
			p = part{OneRail, at.Rail}
		case whole(ranks[at.Location.Rank]):
			p = part{OneRank, at.Location.Rank}
		}
		if _, known := indices[p]; !known {
			indices[p], culprits = len(culprits), append(culprits, Culprit[E]{Scope: p.scope})
		}
		culprits[indices[p]].Endpoints = append(culprits[indices[p]].Endpoints, end)
	}
	return culprits
}
