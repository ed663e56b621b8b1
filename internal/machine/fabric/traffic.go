package fabric

import (
	"cmp"
	"slices"

	"github.com/go-transferbench/transferbench/transfer"
)

// A traffic is all that the transfers of one test put through one resource.
type traffic struct {
	flows     []flow
	gigabytes float64
	// cached reports that the data of some transfer fits in a cache.
	cached bool
}

// A flow is one transfer's part of a traffic. Its times are in seconds.
type flow struct {
	start, end, gigabytes float64
	// carried is the highest mean GB/s of the resource over a period that lasts until this flow ends, or longer.
	carried float64
}

// add adds a transfer to a traffic, which may be nil.
func (all *traffic) add(t transfer.TransferResult, passes int) *traffic {
	if all == nil {
		all = &traffic{}
	}
	gigabytes := float64(passes) * float64(t.Bytes) / 1e9
	all.flows = append(all.flows, flow{start: t.Start, end: t.Start + t.Mean, gigabytes: gigabytes})
	all.gigabytes += gigabytes
	all.cached = all.cached || t.Cached
	return all
}

// measure works out what the resource carried. Adding the rates would overstate it, because a transfer speeds up
// when another ends. So each period counts only the transfers that were finished within it.
func (all *traffic) measure() {
	slices.SortFunc(all.flows, func(a, b flow) int { return cmp.Compare(a.end, b.end) })
	start := slices.MinFunc(all.flows, func(a, b flow) int { return cmp.Compare(a.start, b.start) }).start
	finished, most := all.gigabytes, 0.0
	for i, f := range slices.Backward(all.flows) {
		most = max(most, finished/(f.end-start))
		all.flows[i].carried = most
		finished -= f.gigabytes
	}
}

// carriedThrough returns the GB/s that the resource carried over a period that covers one of its transfers.
func (all *traffic) carriedThrough(t transfer.TransferResult) float64 {
	i, _ := slices.BinarySearchFunc(all.flows, t.Start+t.Mean, func(f flow, end float64) int { return cmp.Compare(f.end, end) })
	return all.flows[i].carried
}
