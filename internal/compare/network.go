package compare

import (
	"slices"

	"github.com/go-transferbench/transferbench/internal/health"
	"github.com/go-transferbench/transferbench/internal/result"
)

// network names the fewest ranks, pairs of ranks and ends that explain the links between adapters,
// or between the GPUs of two ranks, that are worse.
func (in *inquiry) network(rulings []ruling) {
	var links []place
	byLink := map[place][]ruling{}
	for _, r := range rulings {
		if byLink[r.place] == nil {
			links = append(links, r.place)
		}
		byLink[r.place] = append(byLink[r.place], r)
	}
	var worse []place
	var bad, sound []result.Link
	for _, link := range links {
		if slices.ContainsFunc(byLink[link], isWorse) {
			worse, bad = append(worse, link), append(bad, link.ends)
		} else if vouches(byLink[link]) {
			sound = append(sound, link.ends)
		}
	}
	for _, culprit := range result.Culprits(bad, slices.Values(sound)) {
		var against []ruling
		for _, i := range culprit.Links {
			if against = append(against, byLink[worse[i]]...); culprit.Extent != result.OneLink {
				in.explained = append(in.explained, worse[i])
			}
		}
		area := worse[culprit.Links[0]].area
		if culprit.Extent == result.WholeRank {
			area = health.WholeRank
		} else if culprit.Extent == result.OneEnd && area == health.Route {
			area = health.Adapter
		}
		in.name(between(area, culprit.Ends[0], culprit.Ends[1]), slices.DeleteFunc(against, func(r ruling) bool { return !isWorse(r) }))
	}
}
