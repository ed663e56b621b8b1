package fabric

import (
	"cmp"
	"slices"

	"github.com/go-transferbench/transferbench/transfer"
)

// A sharedResource is a resource with the transfers that use it.
type sharedResource struct {
	Resource
	// peak and usual are those of the first hop through it.
	peak  float64
	usual usual
	users []user
	// carried has, by the position of each user, the most GB/s that it is known to have carried by the time that user ended.
	carried map[int]float64
	// bestAlone is the most GB/s that one of them put through it alone.
	bestAlone float64
}

type user struct {
	Measurement
	position, passes int
}

// sharedResources returns, for each transfer, the resources that it shares with another.
func (m Model) sharedResources(measurements []Measurement) [][]*sharedResource {
	var all []*sharedResource
	byResource := map[Resource]*sharedResource{}
	use := func(h hop, position int) {
		if byResource[h.Resource] == nil {
			byResource[h.Resource] = &sharedResource{Resource: h.Resource, peak: h.peak, usual: h.usual}
			all = append(all, byResource[h.Resource])
		}
		l := byResource[h.Resource]
		if last := len(l.users) - 1; last >= 0 && l.users[last].position == position {
			l.users[last].passes += h.passes
		} else {
			l.users = append(l.users, user{measurements[position], position, h.passes})
		}
	}
	directions := map[Resource]map[string]bool{}
	for i, measurement := range measurements {
		for _, h := range append(m.trace(measurement.Together).hops, m.workers(measurement.Together.Transfer)...) {
			use(h, i)
			if direction := h.Direction; direction != "" {
				h.Direction, h.peak, h.usual = bothWays, 2*h.peak, usual{oneWay: h.usual.bothWays}
				use(h, i)
				if directions[h.Resource] == nil {
					directions[h.Resource] = map[string]bool{}
				}
				directions[h.Resource][direction] = true
			}
		}
	}
	shared := make([][]*sharedResource, len(measurements))
	for _, l := range all {
		if len(l.users) < 2 || l.Direction == bothWays && len(directions[l.Resource]) < 2 || m.hasRoom(l) {
			continue
		}
		l.computeCarried()
		for _, u := range l.users {
			shared[u.position] = append(shared[u.position], l)
		}
	}
	return shared
}

// workers returns what runs a transfer, as hops with no peak.
func (m Model) workers(t transfer.Transfer) []hop {
	of := func(kind Kind) hop {
		return hop{Resource: Resource{Kind: kind, Part: m.name(m.executor(t.Exe))}, passes: 1}
	}
	switch {
	case t.Exe.Kind.Networked():
		return nil
	case t.Exe.Kind == transfer.CPU:
		return []hop{of(CPUs)}
	case byCopyEngine(t):
		return []hop{of(CopyEngines), of(Queues)}
	}
	return []hop{of(SMs), of(Queues)}
}

func (l *sharedResource) isWorkers() bool {
	return l.Kind == SMs || l.Kind == CPUs || l.Kind == CopyEngines || l.Kind == Queues
}

// hasRoom reports that there is an SM or a CPU for each sub-executor.
func (m Model) hasRoom(l *sharedResource) bool {
	wanted, exe := 0, l.users[0].Together.Transfer.Exe
	for _, u := range l.users {
		wanted += u.Together.Transfer.SubExecutors
	}
	own := m.Rank(exe.Rank)
	return l.Kind == SMs && wanted <= own.GPUs[exe.Index].SMs || l.Kind == CPUs && wanted <= len(own.Nodes[exe.Index].CPUs)
}

// computeCarried computes what the resource carried. Rates cannot just be added, because a transfer
// speeds up when another ends. But none goes faster than alone, which bounds what it had left to do.
func (l *sharedResource) computeCarried() {
	slices.SortStableFunc(l.users, func(a, b user) int { return cmp.Compare(a.Together.Mean, b.Together.Mean) })
	// So each adds to what was moved at its rate alone, from the latest time that it can have begun until it ended.
	type change struct{ at, gbps float64 }
	var changes []change
	for _, u := range l.users {
		end, gbps := u.Together.Mean, float64(u.passes)*u.Alone.GBps()
		changes = append(changes, change{end - float64(u.Together.Bytes)/1e9/u.Alone.GBps(), gbps}, change{end, -gbps})
	}
	slices.SortFunc(changes, func(a, b change) int { return cmp.Compare(a.at, b.at) })
	l.carried = make(map[int]float64, len(l.users))
	var most, gigabytes, gbps, now float64
	for _, ended := range l.users {
		for ; len(changes) > 0 && changes[0].at <= ended.Together.Mean; changes = changes[1:] {
			gigabytes += gbps * (changes[0].at - now)
			now, gbps = changes[0].at, gbps+changes[0].gbps
		}
		most = max(most, gigabytes/ended.Together.Mean)
		l.carried[ended.position] = most
		l.bestAlone = max(l.bestAlone, float64(ended.passes)*ended.Alone.GBps())
	}
	if l.Kind == PCIeSwitch && most > l.peak {
		l.peak = 0
	}
}

// fullness is what it carried as a fraction of what a full one carries, or 0 if that is unknown.
func (l *sharedResource) fullness(position int) float64 {
	if l.peak == 0 {
		return 0
	}
	return l.carried[position] / (l.usual.oneWay * l.peak)
}
