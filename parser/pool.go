package parser

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/transfer"
)

// A pool is what the wildcard of an index or a slot stands for in one place.
type pool struct {
	indices set
	// whyEmpty says why there are no indices, if there are none.
	whyEmpty string
	// driverFailed reports that the reason is a GPU driver that does not work.
	driverFailed bool
}

// pools has the pool of one kind of device for each rank.
type pools struct {
	byRank []pool
	// even reports that all have the same indices.
	even bool
	// leftOut warns of NUMA nodes that were passed over, if any were.
	leftOut string
}

func newPools(machine *transfer.Topology, of func(rank int, own *transfer.Topology) pool) *pools {
	p := &pools{even: true}
	for rank := range machine.NumRanks() {
		p.byRank = append(p.byRank, of(rank, machine.Rank(rank)))
		p.even = p.even && slices.Equal(p.byRank[rank].indices, p.byRank[0].indices)
	}
	return p
}

// on takes a rank that the run does not have to be like the first, so that its transfers are made and then refused.
func (p *pools) on(rank int) pool {
	if rank >= len(p.byRank) {
		rank = 0
	}
	return p.byRank[rank]
}

func gpuPools(machine *transfer.Topology) *pools {
	return newPools(machine, func(_ int, own *transfer.Topology) pool {
		return pool{indices: below(len(own.GPUs)), whyEmpty: cmp.Or(own.NoGPU, "this machine has no GPU"), driverFailed: own.DriverFailed}
	})
}

func nicPools(machine *transfer.Topology) *pools {
	return newPools(machine, func(_ int, own *transfer.Topology) pool {
		return pool{indices: below(len(own.NICs)), whyEmpty: whyNoNIC(own)}
	})
}

func whyNoNIC(own *transfer.Topology) string { return cmp.Or(own.NoNIC, "this machine has no NIC") }

func interfacePools(machine *transfer.Topology) *pools {
	return newPools(machine, func(_ int, own *transfer.Topology) pool {
		return pool{indices: below(len(own.Interfaces)), whyEmpty: "only a run with several ranks has network interfaces"}
	})
}

// nodePools returns the NUMA nodes that are not hidden and have some resource.
func nodePools(machine *transfer.Topology, resource string, has func(transfer.Node) bool) *pools {
	const shown = 16
	var lacking []string
	p := newPools(machine, func(rank int, own *transfer.Topology) pool {
		var usable []span
		for i, node := range own.Nodes {
			switch {
			case node.Hidden:
			case has(node):
				usable = append(usable, span{i, i})
			default:
				lacking = append(lacking, machine.Notation().Mem(transfer.Mem{Rank: rank, Kind: transfer.Pinned, Index: i}))
			}
		}
		return pool{indices: union(usable), whyEmpty: "no NUMA node has " + resource + " that this process may use"}
	})
	if more := len(lacking) - shown; more > 0 {
		lacking = append(lacking[:shown], fmt.Sprintf("and %d more", more))
	}
	if len(lacking) > 0 {
		p.leftOut = fmt.Sprintf("wildcards leave out the NUMA nodes with no %s that this process may use: %s",
			resource, strings.Join(lacking, ", "))
	}
	return p
}

// slotPool returns the slots of the NICs nearest a GPU. One that does not exist has slot A, to be refused.
func slotPool(machine *transfer.Topology, rank, gpu int) pool {
	const letters = 'Z' - 'A' + 1
	own := machine.Rank(rank)
	switch {
	case own == nil || gpu >= len(own.GPUs):
		return pool{indices: onlyZero}
	case len(own.NICs) == 0:
		return pool{whyEmpty: whyNoNIC(own)}
	}
	return pool{indices: below(min(len(own.GPUs[gpu].NICs), letters)), whyEmpty: fmt.Sprintf("no NIC is near GPU %d", gpu)}
}
