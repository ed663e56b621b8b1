package machine

import (
	"testing"

	"github.com/go-transferbench/transferbench/internal/machine/host"
	"github.com/go-transferbench/transferbench/transfer"
)

func TestNodeNumbering(t *testing.T) {
	nodes := []transfer.Node{
		{ID: 0, AllCPUs: 2},
		{ID: 1, MemoryBytes: 1, Distances: map[int]int{1: 10, 4: 40, 8: 40, 9: 40}},
		{ID: 4, AllCPUs: 2, MemoryBytes: 1},
		{ID: 8, CPUs: []int{2}, AllCPUs: 2, Distances: map[int]int{1: 40, 4: 30, 8: 10, 9: 15}},
		{ID: 9, AllCPUs: 2, MemoryBytes: 1},
	}
	if got := numberNodes(nodes, true); got[0].ID != 1 || got[0].Hidden || got[4].ID != 0 || !got[4].Hidden {
		t.Errorf("with all nodes: %+v", got)
	}
	topology := transfer.Topology{Nodes: numberNodes(nodes, false), GPUs: []transfer.GPU{{Node: 2}, {Node: 1}, {Node: -1}}}
	if got := topology.Nodes; got[0].ID != 4 || got[0].Hidden || got[3].ID != 1 || !got[3].Hidden || got[4].ID != 0 || !got[4].Hidden {
		t.Errorf("by default: %+v", got)
	}
	for gpu, want := range []struct {
		index int
		known bool
	}{{2, true}, {2, false}, {0, false}} {
		if index, known := host.Nearest(topology.Nodes, topology.GPUs[gpu].Node); index != want.index || known != want.known {
			t.Errorf("GPU %d is near %d (known %v), want %+v", gpu, index, known, want)
		}
	}
}
