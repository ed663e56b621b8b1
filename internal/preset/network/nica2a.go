package network

import (
	"fmt"
	"slices"

	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/preset/shared"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

var (
	nicPlanes = settings.Setting[int]{
		Name: "NUM_NIC_PLANES", Type: settings.Int(1, settings.Unbounded), Default: "1",
		Help:   "Planes of the network, between which nothing is copied",
		Detail: "NICs are numbered rank by rank, and assigned to the planes in turn.",
	}
	cycleStride = settings.Setting[int]{
		Name: shared.RingStride.Name, Type: shared.RingStride.Type, Default: "1",
		Help:   "Step that sorts devices into cycles, between which nothing is copied",
		Detail: "With 8 GPUs in a rank, 8 keeps the traffic to GPUs of the same index.",
	}
	betweenGroups = settings.Setting[string]{
		Name: "NIC_A2A_SCOPE", Type: settings.AnyCase("intra", "inter"), Default: "intra",
		Help: "Copy within each group (intra), or between groups (inter)",
	}
	otherRanksOnly = settings.NewSwitch("NIC_A2A_NO_SAME_RANK", "1", "Leave out the pairs within a rank")
)

// NICA2A is the preset nica2a.
func NICA2A() command.Command {
	return command.Command{
		Name: "nica2a", Summary: "Copy from every NIC to those of the other ranks, all at once",
		Example: "nica2a 16M --stride 8", Title: "NIC A2A", SpansRanks: true,
		Settings: append(nearestSettings(), nicPlanes, cycleStride, shared.GroupSize, betweenGroups, otherRanksOnly),
		Run:      runNICAllToAll,
	}
}

// countCycles counts those that a step sorts n numbers into. A multiple of n leaves them as one.
func countCycles(n, step int) int {
	step %= n
	if step == 0 {
		return 1
	}
	for step != 0 {
		n, step = step, n%step
	}
	return max(n, -n)
}

// nicPairs returns the pairs of endpoints that the settings ask for.
func nicPairs(r *runner.Runner, endpoints []shared.Endpoint) ([]shared.Pair, error) {
	perRank := slices.Max(shared.Map(shared.RankTopologies(r), func(m *transfer.Topology) int {
		if !endpoints[0].Mem.Kind.OnHost() {
			return len(m.GPUs)
		}
		return len(slices.DeleteFunc(slices.Clone(m.Nodes), func(node transfer.Node) bool { return node.Hidden }))
	}))
	devices := r.Machine.NumRanks() * perRank
	count := countCycles(devices, cycleStride.Get(r.Settings))
	size := shared.GroupSize.Or(r.Settings, devices/count)
	if devices/count%size != 0 {
		return nil, shared.GroupSize.Reject(r.Settings, fmt.Sprintf("a divisor of %d, the number of devices in each cycle of %s", devices/count, cycleStride.Name))
	}

	// A team is the NICs that could be paired. Looking only there keeps the work to that of the pairs.
	type team struct{ plane, cycle, group int }
	inter := betweenGroups.Get(r.Settings) == "inter"
	teams, members, groups := make([]team, len(endpoints)), map[team][]int{}, make([]int, len(endpoints))
	for i, s := range endpoints {
		device := s.Mem.Rank*perRank + s.Mem.Index
		teams[i], groups[i] = team{plane: i % nicPlanes.Get(r.Settings), cycle: device % count}, device/count/size
		if !inter {
			teams[i].group = groups[i]
		}
		members[teams[i]] = append(members[teams[i]], i)
	}
	var pairs []shared.Pair
	sameRank := !otherRanksOnly.Get(r.Settings)
	for from := range endpoints {
		for _, to := range members[teams[from]] {
			if inter == (groups[from] != groups[to]) && (sameRank || endpoints[from].Mem.Rank != endpoints[to].Mem.Rank) {
				pairs = append(pairs, shared.Pair{From: from, To: to})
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
		nicPlanes.Name, cycleStride.Name, shared.GroupSize.Name, betweenGroups.Name, otherRanksOnly.Name)
}

func runNICAllToAll(r *runner.Runner) error {
	n, err := newNetwork(r, rdmaRead.Get(r.Settings))
	if err != nil {
		return err
	}
	endpoints, err := n.endpoints(nearestMemory)
	if err != nil {
		return err
	}
	pairs, err := nicPairs(r, endpoints)
	if err != nil {
		return err
	}
	n.findDown(everyAdapter)
	protocol, _ := n.protocol()
	r.Printf("NIC All-To-All benchmark\n========================\n%s on the %s memory nearest each NIC\nVisible NICs per rank: %d\n",
		protocol, shared.MemoryNames[endpoints[0].Mem.Kind], n.perRank)
	n.describe()
	r.Printf("Total transfers: %d\n\n", len(pairs))

	e := n.exchange(endpoints, pairs)
	executed := make([][]result.Transfer, len(endpoints))
	for _, p := range pairs {
		by := p.From
		if n.reads(endpoints[p.From], endpoints[p.To]) {
			by = p.To
		}
		executed[by] = append(executed[by], e.Counted(p)...)
	}
	r.Printf("%s%s", rankTable(r, withTotal(endpointColumns(r, endpoints, func(i int) shared.Cell { return shared.TotalCell(executed[i]) }))), &e.Notes)
	if slices.ContainsFunc(executed, func(list []result.Transfer) bool {
		return shared.TotalRate(list).Above(shared.SustainedRate(list).Times(shared.UnevenRatio))
	}) {
		r.Print("* A NIC's transfers ended at different times, so the sum of their rates is more than it sustained\n")
	}
	r.Print("\n")
	shared.PrintBandwidth(r, "Aggregate", "CPU", e.HostTimed())
	return nil
}
