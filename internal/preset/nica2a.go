package preset

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

var (
	nicPlanes = settings.Setting[int]{
		Name: "NUM_NIC_PLANES", Type: settings.Int(1, settings.Unbounded), Default: "1",
		Help:   "Planes of the network, between which nothing is copied",
		Detail: "NICs are numbered rank by rank, and dealt to the planes in turn.",
	}
	cycleStride = settings.Setting[int]{
		Name: ringStride.Name, Type: ringStride.Type, Default: "1",
		Help:   "Step that sorts devices into cycles, between which nothing is copied",
		Detail: "With 8 GPUs in a rank, 8 keeps the traffic to GPUs of the same index.",
	}
	groupSize = settings.Setting[int]{
		Name: "GROUP_SIZE", Type: settings.Int(1, settings.Unbounded), Unset: "all",
		Help: "Devices in each group",
	}
	betweenGroups = settings.Setting[string]{
		Name: "NIC_A2A_SCOPE", Default: "intra",
		Type: settings.Type[string]{Range: "intra or inter", Parse: func(text string) (string, bool) {
			text = strings.ToLower(text)
			return text, text == "intra" || text == "inter"
		}},
		Help: "Copy within each group (intra), or between groups (inter)",
	}
	otherRanksOnly = settings.Setting[bool]{
		Name: "NIC_A2A_NO_SAME_RANK", Type: settings.Switch, Default: "1",
		Help: "Leave out the pairs within a rank",
	}
)

func nicAllToAll() Preset {
	return Preset{
		Name: "nica2a", Summary: "Copy from every NIC to those of the other ranks, all at once",
		Example: "nica2a 16M --stride 8", Title: "NIC A2A", SpansRanks: true,
		Settings: append(nearestSettings(), nicPlanes, cycleStride, groupSize, betweenGroups, otherRanksOnly),
		Run:      runNICAllToAll,
	}
}

// countCycles counts those that a step sorts n numbers into. A multiple of n leaves them as one.
func countCycles(n, step int) int {
	if step %= n; step == 0 {
		return 1
	}
	for step != 0 {
		n, step = step, n%step
	}
	return max(n, -n)
}

// nicPairs returns the pairs of sites that the settings ask for.
func nicPairs(r *runner.Runner, sites []site) ([]pair, error) {
	perRank := slices.Max(mapped(machines(r), func(m *transfer.Topology) int {
		if !sites[0].mem.Kind.OnHost() {
			return len(m.GPUs)
		}
		return len(slices.DeleteFunc(slices.Clone(m.Nodes), func(node transfer.Node) bool { return node.Hidden }))
	}))
	devices := r.Machine.NumRanks() * perRank
	count := countCycles(devices, cycleStride.Get(r.Settings))
	size := groupSize.Or(r.Settings, devices/count)
	if devices/count%size != 0 {
		return nil, groupSize.Reject(r.Settings, fmt.Sprintf("a divisor of %d, the number of devices in each cycle of %s", devices/count, cycleStride.Name))
	}

	// A team is the NICs that could be paired. Looking only there keeps the work to that of the pairs.
	type team struct{ plane, cycle, group int }
	inter := betweenGroups.Get(r.Settings) == "inter"
	teams, members, groups := make([]team, len(sites)), map[team][]int{}, make([]int, len(sites))
	for i, s := range sites {
		device := s.mem.Rank*perRank + s.mem.Index
		teams[i], groups[i] = team{plane: i % nicPlanes.Get(r.Settings), cycle: device % count}, device/count/size
		if !inter {
			teams[i].group = groups[i]
		}
		members[teams[i]] = append(members[teams[i]], i)
	}
	var pairs []pair
	sameRank := !otherRanksOnly.Get(r.Settings)
	for from := range sites {
		for _, to := range members[teams[from]] {
			if inter == (groups[from] != groups[to]) && (sameRank || sites[from].mem.Rank != sites[to].mem.Rank) {
				pairs = append(pairs, pair{from, to})
			}
		}
	}
	switch {
	case pairs != nil:
		return pairs, nil
	case r.Machine.NumRanks() == 1 && !sameRank:
		return nil, fmt.Errorf("nica2a needs 2 ranks, and this run has 1; %s=0 copies within it", otherRanksOnly.Name)
	}
	return nil, fmt.Errorf("%s, %s, %s, %s and %s leave no pair of NICs to test",
		nicPlanes.Name, cycleStride.Name, groupSize.Name, betweenGroups.Name, otherRanksOnly.Name)
}

func runNICAllToAll(r *runner.Runner) error {
	n, err := newNetwork(r, rdmaRead.Get(r.Settings))
	if err != nil {
		return err
	}
	sites, err := n.sites(nearestMemory)
	if err != nil {
		return err
	}
	pairs, err := nicPairs(r, sites)
	if err != nil {
		return err
	}
	n.findDown(everyAdapter)
	protocol, _ := n.protocol()
	r.Printf("NIC All-To-All benchmark\n========================\n%s on the %s memory nearest each NIC\nVisible NICs per rank: %d\n",
		protocol, memoryNames[sites[0].mem.Kind], n.perRank)
	n.describe()
	r.Printf("Total transfers: %d\n\n", len(pairs))

	e := n.exchange(sites, pairs)
	executed := make([][]result.Transfer, len(sites))
	for _, p := range pairs {
		by := p.from
		if n.reads(sites[p.from], sites[p.to]) {
			by = p.to
		}
		executed[by] = append(executed[by], e.counted(p)...)
	}
	r.Printf("%s%s", rankTable(r, withTotal(siteColumns(r, sites, func(i int) entry { return totalEntry(executed[i]) }))), &e.notes)
	if slices.ContainsFunc(executed, func(list []result.Transfer) bool { return total(list).Above(sustained(list).Times(unevenShare)) }) {
		r.Print("* A NIC's transfers ended at different times, so the sum of their rates is more than it sustained\n")
	}
	r.Print("\n")
	printBandwidth(r, "Aggregate", "CPU", e.hostTimed())
	return nil
}
