package text

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-transferbench/transferbench/internal/plural"
	"github.com/go-transferbench/transferbench/internal/result"
)

// A rankGroup is the numbers of ranks that are alike, in order.
type rankGroup []int

// GroupRanks groups the ranks, the largest group first.
func GroupRanks(m *result.Machine) (groups []rankGroup) {
	at := map[string]int{}
	for i, rank := range m.Ranks {
		key := hardwareKey(&rank.Hardware)
		if _, seen := at[key]; !seen {
			at[key], groups = len(groups), append(groups, nil)
		}
		groups[at[key]] = append(groups[at[key]], i)
	}
	slices.SortStableFunc(groups, func(a, b rankGroup) int { return cmp.Compare(len(b), len(a)) })
	return groups
}

// hardwareKey leaves out what differs between healthy machines of one kind: addresses, the names of
// interfaces, and the exact size of a node.
func hardwareKey(m *result.Hardware) string {
	var key strings.Builder
	fmt.Fprintln(&key, m.CUDADriver, m.NoGPU, m.NoNIC)
	for _, node := range m.Nodes {
		fmt.Fprintln(&key, len(node.CPUs), node.Hidden, node.Distances)
	}
	for _, gpu := range m.GPUs {
		fmt.Fprintln(&key, gpu.Model, gpu.SMs, result.FormatBytes(gpu.MemoryBytes), gpu.Node, gpu.Peers, gpu.Links, gpu.NICs, gpu.Attributes)
	}
	for _, nic := range m.NICs {
		fmt.Fprintln(&key, nic.Device, nic.Node, nic.Protocol, nic.LineGBps, nic.Down)
	}
	for _, each := range m.Interfaces {
		fmt.Fprintln(&key, each.LineGBps, each.Down)
	}
	return key.String()
}

// maxListed bounds the runs of ranks, and the hosts, that a line names.
const maxListed = 8

// String returns the ranks as a config lists them, such as "R[0..6,8]".
func (g rankGroup) String() string {
	if len(g) == 1 {
		return fmt.Sprint("R", g[0])
	}
	var runs []string
	for first, i := 0, 0; i < len(g); i++ {
		if i+1 < len(g) && g[i+1] == g[i]+1 {
			continue
		}
		runs = append(runs, strconv.Itoa(g[first]))
		if i > first {
			runs[len(runs)-1] += fmt.Sprint("..", g[i])
		}
		first = i + 1
	}
	if len(runs) > maxListed {
		runs = append(runs[:maxListed], "...")
	}
	return "R[" + strings.Join(runs, ",") + "]"
}

// distinct returns what some ranks have of a property, in their order, once each and without blanks.
func distinct(ranks []result.Rank, property func(result.Rank) string) (values []string) {
	seen := map[string]bool{"": true}
	for _, rank := range ranks {
		if value := property(rank); !seen[value] {
			seen[value], values = true, append(values, value)
		}
	}
	return values
}

func hostOf(r result.Rank) string { return r.Host }

// firstOf names the first of a list, and counts the rest.
func firstOf(names []string, most int) string {
	text := strings.Join(names[:min(len(names), most)], ", ")
	if more := len(names) - most; more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}

// jobSummary says what a run with several ranks spans, such as "4 ranks on 2 hosts".
func jobSummary(m *result.Machine) string {
	text := plural.Count(len(m.Ranks), "rank") + " on " + plural.Count(len(distinct(m.Ranks, hostOf)), "host")
	if pods := distinct(m.Ranks, func(r result.Rank) string { return r.Pod }); len(pods) > 0 {
		text += ", " + plural.Count(len(pods), "pod")
	}
	return text
}

// MachineSummary says in a line what the whole run has.
func MachineSummary(m *result.Machine) string {
	if len(m.Ranks) == 0 {
		return gpuSummary(m.GPUs)
	}
	var gpus []result.GPU
	nics := 0
	for _, rank := range m.Ranks {
		gpus, nics = append(gpus, rank.GPUs...), nics+len(rank.NICs)
	}
	return fmt.Sprintf("%s, %s, %s", jobSummary(m), gpuSummary(gpus), plural.Count(nics, "NIC"))
}

// RankRows returns a heading, and a row for each group.
func RankRows(m *result.Machine, groups []rankGroup) [][]string {
	const hosts = 3
	rows := [][]string{{"Like ranks", "Count", "GPUs", "NICs", "Hosts"}}
	for _, group := range groups {
		members := make([]result.Rank, len(group))
		for i, rank := range group {
			members[i] = m.Ranks[rank]
		}
		nics := strconv.Itoa(len(members[0].NICs))
		if up := slices.DeleteFunc(slices.Clone(members[0].NICs), func(a result.Adapter) bool { return a.Down != "" }); len(up) < len(members[0].NICs) {
			nics += fmt.Sprintf(" (%d down)", len(members[0].NICs)-len(up))
		}
		rows = append(rows, []string{group.String(), strconv.Itoa(len(group)), gpuSummary(members[0].GPUs), nics, firstOf(distinct(members, hostOf), hosts)})
	}
	return rows
}

func gpuSummary(gpus []result.GPU) string {
	if len(gpus) == 0 {
		return "no GPU"
	}
	for _, gpu := range gpus {
		if gpu.Model != gpus[0].Model {
			return plural.Count(len(gpus), "GPU") + " of several models"
		}
	}
	return fmt.Sprintf("%d x %s", len(gpus), gpus[0].Model)
}
