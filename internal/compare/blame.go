package compare

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/go-transferbench/transferbench/internal/health"
	"github.com/go-transferbench/transferbench/internal/plural"
	"github.com/go-transferbench/transferbench/internal/result"
)

// A ruling is how one figure stands to its reference.
type ruling struct {
	slot
	nvlink           bool
	value, reference float64
	// margin is the loss from which it would be worse.
	margin  float64
	outcome result.Outcome
}

func (r ruling) lost() float64 { return r.loss(r.value, r.reference) }

// share returns what is left of the reference's speed.
func (r ruling) share() float64 {
	if r.isRate() {
		return 1 - r.lost()
	}
	return 1 / (1 + max(r.lost(), 0))
}

func (r ruling) change() result.Change {
	return result.Change{
		Name: r.name, Unit: r.unit, Reference: r.reference, Value: r.value,
		Change: result.Known(r.value/r.reference - 1), Outcome: r.outcome,
	}
}

// outcomeOf weighs a loss that is, or is not, clear of the noise.
func outcomeOf(loss, threshold float64, isClear func() bool) result.Outcome {
	switch {
	case -threshold <= loss && loss <= threshold:
		return result.Same
	case !isClear():
		return result.Noisy
	case loss > 0:
		return result.Worse
	}
	return result.Better
}

// farBelow is the part of the share that its GPUs' faults account for, under which a pair has a fault of its own.
const farBelow = 0.75

// A diagnosis is the slow parts of one machine.
type diagnosis struct {
	findings []result.Finding
	// explained holds the pairs for which the finding of a larger part stands.
	explained []place
}

// An inquiry traces the figures of one rank, or of the network, that are worse to their parts.
type inquiry struct {
	diagnosis
	rank string
	gpus []result.Identity
	// basis completes "against 300 ...", such as "before".
	basis string
	// open holds the rulings that no finding has explained yet.
	open []ruling
}

// blame names the fewest parts that explain all the figures that are worse.
func blame(machine *savedRun, rulings []ruling, basis string) (found diagnosis) {
	if !slices.ContainsFunc(rulings, isWorse) {
		return diagnosis{}
	}
	faulty := map[string]bool{}
	for _, own := range machine.findings {
		faulty[result.RankPart(own.Part)] = true
	}
	ranks, byRank, network := divideByRank(rulings)
	for _, rank := range ranks {
		own := blameRank(inquiry{rank: rank, gpus: machine.gpusOf(rank), basis: basis}, byRank[rank], faulty[rank])
		found.findings, found.explained = append(found.findings, own.findings...), append(found.explained, own.explained...)
	}
	// A GPU that is at fault holds back what the network reads from it or writes to it.
	named := byPart(slices.Concat(found.findings, machine.findings))
	in := inquiry{diagnosis: found, basis: basis}
	in.network(slices.DeleteFunc(network, func(r ruling) bool { return named[r.memory[0]] != nil || named[r.memory[1]] != nil }))
	return in.diagnosis
}

// divideByRank sorts rulings into those of each rank and the rest.
func divideByRank(rulings []ruling) (ranks []string, byRank map[string][]ruling, network []ruling) {
	byRank = map[string][]ruling{}
	for _, r := range rulings {
		if r.place.inNetwork() {
			network = append(network, r)
			continue
		}
		if byRank[r.place.rank] == nil {
			ranks = append(ranks, r.place.rank)
		}
		byRank[r.place.rank] = append(byRank[r.place.rank], r)
	}
	return ranks, byRank, network
}

// blameRank holds the inquiry of one rank. Faulty reports that the result has a finding there already.
func blameRank(fresh inquiry, rulings []ruling, faulty bool) diagnosis {
	// Any bad part upsets the balance of a load, so a load speaks only when all else is well.
	for _, shared := range []bool{false, true} {
		in := fresh
		in.open = slices.Clone(rulings)
		in.take(func(r ruling) bool { return r.shared != shared })
		in.ownParts()
		in.links(true)
		in.links(false)
		for _, own := range in.eachPlace(func(ruling) bool { return true }) {
			in.explained = slices.DeleteFunc(in.explained, func(p place) bool { return p == own.place })
		}
		if len(in.findings) > 0 || faulty {
			return in.diagnosis
		}
	}
	return diagnosis{}
}

func isWorse(r ruling) bool { return r.outcome == result.Worse }

// take closes the rulings that match, and returns those of them that are worse.
func (in *inquiry) take(match func(ruling) bool) (worse []ruling) {
	in.open = slices.DeleteFunc(in.open, func(r ruling) bool {
		if isWorse(r) && match(r) {
			worse = append(worse, r)
		}
		return match(r)
	})
	return worse
}

// explain closes the rulings that some slow GPUs hold back, unless they are far below the shares that those have left.
func (in *inquiry) explain(shares map[int]float64, holdsBack func(gpu int, r ruling) bool) {
	in.open = slices.DeleteFunc(in.open, func(r ruling) bool {
		held, least := false, farBelow
		for gpu, share := range shares {
			if r.place.involves(gpu) && holdsBack(gpu, r) {
				held, least = true, least*share
			}
		}
		if !held || r.share() < least {
			return false
		}
		if r.place.area == health.PairLink && !slices.Contains(in.explained, r.place) {
			in.explained = append(in.explained, r.place)
		}
		return true
	})
}

// ownParts blames each GPU's memory and then its host link, with what they must hold back.
func (in *inquiry) ownParts() {
	worst, shares := map[int]ruling{}, map[int]float64{}
	blameEach := func(area health.Area) {
		clear(shares)
		for _, r := range in.eachPlace(func(r ruling) bool { return r.place.area == area }) {
			worst[r.place.devices[0]], shares[r.place.devices[0]] = r, r.share()
		}
	}
	blameEach(health.GPUMemory)
	in.explain(shares, func(gpu int, r ruling) bool {
		return r.unit == rateUnit && worst[gpu].unit == rateUnit && worst[gpu].value < r.reference
	})
	blameEach(health.HostLink)
	in.explain(shares, func(_ int, r ruling) bool { return r.multiHop || r.place.area == health.PairLink && !r.nvlink })
}

// links blames the GPUs all of whose pairs over NVLink, or all of whose other pairs, are worse.
func (in *inquiry) links(nvlink bool) {
	byPair, bad := map[pair][]ruling{}, map[pair]bool{}
	for _, r := range in.open {
		if p := r.place.devices; r.place.area == health.PairLink && r.nvlink == nvlink {
			if byPair[p] = append(byPair[p], r); isWorse(r) {
				bad[p] = true
			}
		}
	}
	gpus, _ := health.Blame(len(in.gpus), bad, func(p pair) bool { return vouches(byPair[p]) })
	// Two bad GPUs share a pair, so none is closed until both are named.
	shares := map[int]float64{}
	for _, gpu := range gpus {
		var ofPairs []float64
		for p := range bad {
			if slices.Contains(p[:], gpu) {
				ofPairs = append(ofPairs, worstOf(byPair[p]).share())
			}
		}
		shares[gpu] = median(ofPairs)
	}
	before := slices.Clone(in.open)
	in.explain(shares, func(_ int, r ruling) bool { return r.place.area == health.PairLink })
	for _, gpu := range gpus {
		in.name(place{area: health.PeerLinks, rank: in.rank, devices: pair{gpu, gpu}}, slices.DeleteFunc(slices.Clone(before), func(r ruling) bool {
			return !isWorse(r) || r.place.area != health.PairLink || !r.place.involves(gpu) || slices.Contains(in.open, r)
		}))
	}
}

// vouches reports whether the figures of a pair speak for its GPUs. They do not if one looks
// worse, though not clearly, or if half of them have lost half their margin.
func vouches(rulings []ruling) bool {
	doubtful := 0
	for _, r := range rulings {
		if r.outcome == result.Noisy && r.lost() > 0 {
			return false
		}
		if r.lost() > 0 && r.lost() >= r.margin/2 {
			doubtful++
		}
	}
	return 2*doubtful < len(rulings)
}

func worstOf(rulings []ruling) ruling {
	return slices.MaxFunc(rulings, func(a, b ruling) int { return cmp.Compare(a.lost(), b.lost()) })
}

// eachPlace blames the place of each ruling that matches and is worse. It returns the worst of each.
func (in *inquiry) eachPlace(match func(ruling) bool) (worst []ruling) {
	for {
		i := slices.IndexFunc(in.open, func(r ruling) bool { return isWorse(r) && match(r) })
		if i < 0 {
			return worst
		}
		where := in.open[i].place
		worst = append(worst, in.name(where, in.take(func(r ruling) bool { return r.place == where })))
	}
}

// name adds the finding for a part, and returns the worst of the rulings against it.
func (in *inquiry) name(part place, against []ruling) ruling {
	worst := worstOf(against)
	f := result.Finding{Part: part.String(), Kind: string(health.Slow), Particulars: result.Particulars{Area: string(part.area)}}
	f.Message = fmt.Sprintf("%s: %s is at %.4g %s, against %.4g %s (%s)", part.area, worst.name, worst.value, worst.unit,
		worst.reference, in.basis, worst.change().Change.Times(100).Text("%+.1f%%"))
	if more := len(against) - 1; more > 0 {
		f.Message += ", the worst of " + plural.Count(len(against), "figure")
	}
	if worst.unit == rateUnit {
		f.MeasuredGBps, f.ExpectedGBps = worst.value, worst.reference
	}
	for gpu, identity := range in.gpus {
		if part.involves(gpu) {
			f.GPUs = append(f.GPUs, identity)
		}
	}
	in.findings = append(in.findings, f)
	return worst
}
