package network

import (
	"testing"

	"github.com/go-transferbench/transferbench/internal/preset/shared"
	"github.com/go-transferbench/transferbench/transfer"
)

func TestRoundsAreDisjointAndHaveEveryPairOnce(t *testing.T) {
	for _, shape := range shared.Combinations([]int{1, 2, 5, 8}, []int{1, 3, 4}, []int{1, 2, 9}) {
		ranks, nics, atOnce := shape[0], shape[1], shape[2]
		rounds, seen := endpointRounds(rankRounds(ranks, true), rotations(nics, atOnce), nics), map[shared.Pair]bool{}
		for _, round := range rounds {
			sends, receives := map[int]bool{}, map[int]bool{}
			for _, p := range round {
				if seen[p] || sends[p.From] || receives[p.To] || p.From/nics != p.To/nics && (sends[p.To] || receives[p.From]) {
					t.Fatalf("%v: %v does not belong in %v", shape, p, round)
				}
				seen[p], sends[p.From], receives[p.To] = true, true, true
			}
		}
		if most := (2*ranks + 1) * nics * ((nics + atOnce - 1) / atOnce); len(seen) != ranks*nics*ranks*nics || len(rounds) > most {
			t.Errorf("%v: %d pairs take %d rounds", shape, len(seen), len(rounds))
		}
	}
}

func TestNICsSpreadOverEquallyNearGPUs(t *testing.T) {
	m := &transfer.Topology{
		GPUs: []transfer.GPU{{NICs: []int{1, 0}}, {NICs: []int{0, 1}}, {Node: 1, NICs: []int{2, 3}}, {Node: 1, NICs: []int{2, 3}}},
		NICs: []transfer.Adapter{{}, {}, {Node: 1}, {Node: 1}, {Node: 1}, {Node: -1}},
	}
	taken := make([]int, len(m.GPUs))
	for nic, want := range []int{1, 0, 2, 3, 2, 0} {
		got := nearestGPU(m, nic, taken)
		taken[got]++
		if got != want {
			t.Errorf("NIC %d gets GPU %d, want %d", nic, got, want)
		}
	}
}
