package compare

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/go-transferbench/transferbench/internal/diagnose"
	"github.com/go-transferbench/transferbench/internal/plural"
	"github.com/go-transferbench/transferbench/internal/result"
)

// slowParts are the parts of one run that explain its worse measurements.
type slowParts struct {
	findings []result.Finding
	// explained holds the pairs for which the finding of a larger part stands.
	explained []place
	// basis completes "against 300 ...", such as "before".
	basis string
}

// findSlowParts puts the comparisons of each rank, and then those of the network, to package diagnose.
func findSlowParts(run *savedRun, comparisons []comparison, basis string) slowParts {
	found := slowParts{basis: basis}
	if !slices.ContainsFunc(comparisons, isWorse) {
		return found
	}
	faulty := map[string]bool{}
	for _, own := range run.findings {
		faulty[result.RankPart(own.Part.String())] = true
	}
	inNetwork := func(r comparison) bool { return r.place.inNetwork() }
	for _, ofRank := range splitBy(slices.DeleteFunc(slices.Clone(comparisons), inNetwork), func(r comparison) string { return r.place.rank }) {
		rank := ofRank[0].place.rank
		found.addRank(ofRank, run.gpusOf(rank), faulty[rank])
	}
	// A GPU that is at fault holds back what the network reads from it or writes to it.
	named := byPart(slices.Concat(found.findings, run.findings))
	found.addNetwork(slices.DeleteFunc(slices.Clone(comparisons), func(r comparison) bool {
		return !inNetwork(r) || named[r.memory[0]] != nil || named[r.memory[1]] != nil
	}))
	return found
}

// addRank adds the slow parts within one rank. Faulty reports that the run has a finding there already.
func (s *slowParts) addRank(comparisons []comparison, gpus []result.Identity, faulty bool) {
	rank, measurements := comparisons[0].place.rank, make([]diagnose.Measurement, len(comparisons))
	for i, r := range comparisons {
		measurements[i] = diagnose.Measurement{
			Component: diagnose.Component{Area: r.place.area, Devices: r.place.devices},
			State:     r.state(), Share: r.share(), NVLink: r.nvlink, MultiHop: r.multiHop, UnderLoad: r.shared,
		}
		if r.unit == rateUnit {
			measurements[i].GBps, measurements[i].ExpectedGBps = r.value, r.reference
		}
	}
	slow, explained := diagnose.SlowComponents(measurements, diagnose.Measured, faulty)
	for _, each := range slow {
		var worse []comparison
		for _, i := range each.Measurements {
			worse = append(worse, comparisons[i])
		}
		f := s.finding(place{area: each.Component.Area, rank: rank, devices: each.Component.Devices}.String(), each.Component.Area, worse)
		for gpu, identity := range gpus {
			if each.Component.Involves(gpu) {
				f.GPUs = append(f.GPUs, identity)
			}
		}
		s.findings = append(s.findings, f)
	}
	for _, pair := range explained {
		s.explained = append(s.explained, place{area: diagnose.PairLink, rank: rank, devices: pair})
	}
}

// addNetwork adds the parts behind the worse links between adapters, or between the GPUs of two ranks.
func (s *slowParts) addNetwork(comparisons []comparison) {
	byLink := splitBy(comparisons, func(r comparison) place { return r.place })
	links := make([]diagnose.Link[diagnose.Location], len(byLink))
	for i, ofLink := range byLink {
		var states []diagnose.State
		for _, r := range ofLink {
			states = append(states, r.state())
		}
		links[i].Ends, links[i].State = ofLink[0].place.ends, diagnose.Combine(states)
	}
	for _, culprit := range diagnose.BlameNetwork(links) {
		var against []comparison
		for _, i := range culprit.Links {
			against = append(against, byLink[i]...)
			if culprit.Scope != diagnose.OneLink {
				s.explained = append(s.explained, byLink[i][0].place)
			}
		}
		area := against[0].place.area
		if area == diagnose.Route || culprit.Scope == diagnose.OneRank {
			area = culprit.Scope.Area()
		}
		s.findings = append(s.findings, s.finding(culprit.Part(), area, slices.DeleteFunc(against, func(r comparison) bool { return !isWorse(r) })))
	}
}

// finding describes a slow part by the worst of its comparisons.
func (s *slowParts) finding(part string, area diagnose.Area, worse []comparison) result.Finding {
	worst := slices.MaxFunc(worse, func(a, b comparison) int { return cmp.Compare(a.lost(), b.lost()) })
	f := result.Finding{Part: result.ParsePart(part), Kind: diagnose.Slow, Particulars: result.Particulars{Area: area}}
	f.Message = fmt.Sprintf("%s: %s is at %.4g %s, against %.4g %s (%s)", area, worst.name, worst.value, worst.unit,
		worst.reference, s.basis, worst.change().Change.Times(100).Text("%+.1f%%"))
	if len(worse) > 1 {
		f.Message += ", the worst of " + plural.Count(len(worse), "figure")
	}
	if worst.unit == rateUnit {
		f.MeasuredGBps, f.ExpectedGBps = worst.value, worst.reference
	}
	return f
}
