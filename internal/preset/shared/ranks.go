package shared

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/internal/plural"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

// RankTopologies returns the topology of each rank.
func RankTopologies(r *runner.Runner) []*transfer.Topology {
	return Map(UpTo(r.Machine.NumRanks()), r.Machine.Rank)
}

// RanksShareMachine reports whether some ranks run under one kernel.
func RanksShareMachine(r *runner.Runner) bool {
	seen := map[string]bool{}
	for _, m := range RankTopologies(r) {
		if seen[m.Boot] {
			return true
		}
		seen[m.Boot] = m.Boot != ""
	}
	return false
}

// rankName returns a rank with its host, as in "R2 (node17)".
func rankName(r *runner.Runner, rank int) string {
	return fmt.Sprintf("R%d (%s)", rank, r.Machine.Rank(rank).Host)
}

// joinFirstFew joins the first few of a list that may have an entry for every rank.
func joinFirstFew(list []string) string {
	const most = 4
	if len(list) > most {
		return fmt.Sprintf("%s; and %d more", strings.Join(list[:most], "; "), len(list)-most)
	}
	return strings.Join(list, "; ")
}

// Because returns a reason to put after a clause, or "" if there is none.
func Because(reason string) string {
	if reason == "" {
		return ""
	}
	return ": " + reason
}

// SameCount returns how many of something each rank has, or an error that names those which differ
// from most. Count also gives what is worth saying of such a rank.
func SameCount(r *runner.Runner, noun string, count func(*transfer.Topology) (n int, detail string)) (int, error) {
	ranksWith, usual := map[int]int{}, 0
	for _, m := range RankTopologies(r) {
		n, _ := count(m)
		ranksWith[n]++
		if cmp.Or(ranksWith[n]-ranksWith[usual], n-usual) > 0 {
			usual = n
		}
	}
	var odd []string
	for rank, m := range RankTopologies(r) {
		if n, detail := count(m); n != usual {
			odd = append(odd, fmt.Sprintf("%s has %d%s", rankName(r, rank), n, Because(detail)))
		}
	}
	if odd != nil {
		return 0, fmt.Errorf("the ranks differ. The others have %s, but %s", plural.Count(usual, noun), joinFirstFew(odd))
	}
	return usual, nil
}

// GPUsPerRank returns how many GPUs of each rank NumGPUs asks for. It is an error if that is none, or if a rank lacks some.
func GPUsPerRank(r *runner.Runner) (int, error) {
	wanted, given := NumGPUs.Lookup(r.Settings)
	if _, err := SameCount(r, "GPU", func(m *transfer.Topology) (int, string) {
		if given {
			return min(len(m.GPUs), wanted), m.NoGPU
		}
		return len(m.GPUs), m.NoGPU
	}); err != nil {
		return 0, err
	}
	gpus, err := RequireGPUs(r)
	return len(gpus), err
}

// singlePodAdvice is the way out for ranks whose pod is not known.
var singlePodAdvice = settings.SinglePod.Name + "=1 takes all ranks for one pod"

// pods returns the ranks of each pod, or an error if some rank is in none.
func pods(r *runner.Runner) ([][]int, error) {
	var all [][]int
	var outside []string
	position := map[string]int{}
	for rank, m := range RankTopologies(r) {
		if m.Pod == "" {
			outside = append(outside, rankName(r, rank)+" is in none"+Because(m.NoPod))
			continue
		}
		if _, seen := position[m.Pod]; !seen {
			position[m.Pod], all = len(all), append(all, nil)
		}
		all[position[m.Pod]] = append(all[position[m.Pod]], rank)
	}
	switch {
	case all == nil:
		return nil, fmt.Errorf("there is no pod%s. %s", Because(r.Machine.NoPod), singlePodAdvice)
	case outside != nil:
		return nil, fmt.Errorf("the ranks differ. The others are in a pod, but %s. %s", joinFirstFew(outside), singlePodAdvice)
	case len(all) > 1:
		var members []string
		for _, pod := range all {
			members = append(members, "R"+strings.Join(Itoas(pod...), " R"))
		}
		r.Warn(fmt.Sprintf("the ranks are in %d pods, and nothing is copied between those: %s", len(all), joinFirstFew(members)))
	}
	return all, nil
}

// GPUsByRank makes a group of the GPUs of each rank. GPUs are numbered rank by rank.
func GPUsByRank(r *runner.Runner, perRank int) ([][]int, error) {
	return slices.Collect(slices.Chunk(UpTo(r.Machine.NumRanks()*perRank), perRank)), nil
}

// GPUsByPod makes a group of the GPUs of each pod.
func GPUsByPod(r *runner.Runner, perRank int) ([][]int, error) {
	all, err := pods(r)
	return Map(all, func(ranks []int) (gpus []int) {
		for _, rank := range ranks {
			for index := range perRank {
				gpus = append(gpus, rank*perRank+index)
			}
		}
		return gpus
	}), err
}
