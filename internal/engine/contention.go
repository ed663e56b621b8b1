package engine

import (
	"slices"

	"github.com/go-transferbench/transferbench/internal/engine/backend"
	"github.com/go-transferbench/transferbench/transfer"
)

// markContended finds the transfers whose GPU or CPUs also execute for another rank. Processes
// take turns there, and by its own clock each could show the whole rate.
func (e *Engine) markContended(p *plan) {
	if p.notation == transfer.OneRank {
		return
	}
	// hardware is a GPU's UUID or a CPU's number, on one machine.
	type hardware struct {
		boot, gpu string
		cpu       int
	}
	uses := func(t *backend.Transfer) (all []hardware) {
		switch machine := e.topology.Rank(t.Exe.Rank); {
		case machine.Boot == "", t.Networked():
		case t.OnGPU():
			all = append(all, hardware{boot: machine.Boot, gpu: machine.GPUs[t.Exe.Index].UUID})
		default:
			for _, cpu := range machine.Nodes[t.Exe.Index].CPUs {
				all = append(all, hardware{boot: machine.Boot, cpu: cpu})
			}
		}
		return all
	}
	const several = -1
	users := map[hardware]int{}
	for _, t := range p.transfers {
		for _, part := range uses(t) {
			if rank, used := users[part]; !used {
				users[part] = t.Exe.Rank
			} else if rank != t.Exe.Rank {
				users[part] = several
			}
		}
	}
	for _, t := range p.transfers {
		t.Contended = t.RoundTrips == 0 && slices.ContainsFunc(uses(t), func(part hardware) bool { return users[part] == several })
	}
}
