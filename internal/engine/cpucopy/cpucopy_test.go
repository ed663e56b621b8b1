package cpucopy

import (
	"testing"

	"github.com/go-transferbench/transferbench/transfer"
)

func TestStreamingThreshold(t *testing.T) {
	node := func(cpus, caches int, cacheMiB int64) transfer.Node {
		return transfer.Node{CPUs: make([]int, cpus), Caches: caches, CacheBytes: cacheMiB << 20}
	}
	for name, c := range map[string]struct {
		node    transfer.Node
		threads int
		wantMiB int64
	}{
		"an unknown cache":                {node(8, 0, 0), 4, 24},
		"one chiplet":                     {node(96, 12, 12*32), 1, 24},
		"four chiplets with large caches": {node(96, 12, 12*96), 4, 288},
		"one thread on a large cache":     {node(16, 1, 300), 1, 28},
		"a guest's part of a socket":      {node(16, 1, 300), 64, 88},
		"a whole socket":                  {node(96, 1, 300), 96, 225},
	} {
		if got := streamingThreshold(c.node, c.threads); got != c.wantMiB<<20 {
			t.Errorf("%s: streaming begins above %d bytes, want %d MiB", name, got, c.wantMiB)
		}
	}
}
