package engine

import (
	"slices"

	"github.com/go-transferbench/transferbench/transfer"
)

// markContended finds the routes whose GPU or CPUs also execute for another rank. Processes
// take turns there, and by its own clock each could show the whole rate.
func (e *Engine) markContended(l *layout) {
	if l.notation == transfer.OneRank {
		return
	}
	// hardware is a GPU's UUID or a CPU's number, on one machine.
	type hardware struct {
		boot, gpu string
		cpu       int
	}
	uses := func(r *route) (all []hardware) {
		switch machine := e.topology.Rank(r.Exe.Rank); {
		case machine.Boot == "", r.networked():
		case r.onGPU():
			all = append(all, hardware{boot: machine.Boot, gpu: machine.GPUs[r.Exe.Index].UUID})
		default:
			for _, cpu := range machine.Nodes[r.Exe.Index].CPUs {
				all = append(all, hardware{boot: machine.Boot, cpu: cpu})
			}
		}
		return all
	}
	const several = -1
	users := map[hardware]int{}
	for _, r := range l.routes {
		for _, part := range uses(r) {
			if rank, used := users[part]; !used {
				users[part] = r.Exe.Rank
			} else if rank != r.Exe.Rank {
				users[part] = several
			}
		}
	}
	for _, r := range l.routes {
		r.Contended = !r.pingPong() && slices.ContainsFunc(uses(r), func(part hardware) bool { return users[part] == several })
	}
}

// timeFromCommonStart gives a contended transfer the host's time from when all ranks were to start.
func (r *race) timeFromCommonStart(each *runner) {
	stop := each.seen
	if each.runs == transfer.CPU {
		stop = r.threads(each).Stop - r.began
	}
	each.outcome.Own.Start, each.outcome.Own.Stop = 0, (r.late + stop).Seconds()
	each.outcome.Launch, each.outcome.Queued = each.outcome.Own, true
}
