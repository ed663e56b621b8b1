package host

import (
	"slices"

	"github.com/go-transferbench/transferbench/transfer"
)

// Barred reports whether this process may use no part of a node.
func Barred(n transfer.Node) bool { return len(n.CPUs) == 0 && n.MemoryBytes == 0 }

// Nearest returns the position of the node that serves as the nearest memory of a device whose
// own node is at position near, or is unknown at -1. It also says whether that is the device's own.
func Nearest(nodes []transfer.Node, near int) (position int, own bool) {
	if near >= 0 && near < len(nodes) && nodes[near].MemoryBytes > 0 {
		return near, true
	}
	cost := func(n transfer.Node) []int {
		// A node without CPUs comes last, since its memory may be a GPU's or an expander's.
		cost := []int{-min(n.AllCPUs, 1), 0}
		if near >= 0 && near < len(nodes) {
			cost[1] = nodes[near].Distances[n.ID]
		}
		return cost
	}
	position = -1
	for i, n := range nodes {
		if n.MemoryBytes > 0 && (position < 0 || slices.Compare(cost(n), cost(nodes[position])) < 0) {
			position = i
		}
	}
	return max(position, 0), false
}

// OnOneSocket reports whether two nodes are known to be parts of one processor.
func OnOneSocket(a, b transfer.Node) bool {
	// Firmware gives 10 to 16 within a socket, and at least this between two.
	const remoteDistance = 20
	distance, known := a.Distances[b.ID]
	return known && distance < remoteDistance
}
