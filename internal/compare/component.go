package compare

import (
	"slices"

	"github.com/go-transferbench/transferbench/internal/diagnose"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/transfer"
)

func inNetwork(c diagnose.Component) bool {
	return c.Area == result.AreaRoute || c.Area == result.AreaPodLinks
}

// componentOf returns the hardware that a transfer or a ping-pong speaks of.
func componentOf(t result.Transfer) diagnose.Component {
	if t.Exe.Exe().Kind.Networked() {
		return diagnose.Component{Area: result.AreaRoute, Part: result.PartOf(t.SrcAdapter, t.DstAdapter).Ordered()}
	}
	memory := slices.Concat(result.End{memoryBeside(t.Exe)}, t.Src, t.Dst)
	if p := t.Pong; p != nil {
		memory = slices.Concat(memory, result.End{memoryBeside(p.Exe)}, p.Src, p.Dst)
	}
	return componentOfMemory(memory)
}

// componentOfExecutors returns the hardware that the work of some executors speaks of.
func componentOfExecutors(executors ...result.Location) diagnose.Component {
	var memory []result.Location
	for _, exe := range executors {
		if exe.Exe().Kind.Networked() {
			return diagnose.Component{Area: result.AreaRoute, Part: result.PartOf(exe)}
		}
		memory = append(memory, memoryBeside(exe))
	}
	return componentOfMemory(memory)
}

// memoryBeside returns the memory of an executor's device. The letters of the two overlap.
func memoryBeside(exe result.Location) result.Location {
	if exe.Letter != 0 && exe.Exe().Kind.IndexesGPU() {
		return exe.GPU(exe.Index)
	}
	return exe
}

// componentOfMemory returns the hardware that joins some memory. What spans more than one link can only be pinned on its first GPU.
func componentOfMemory(memory []result.Location) diagnose.Component {
	var gpus, nodes []result.Location
	var rank result.Location
	onHost := false
	for _, at := range memory {
		rank = memory[0].WholeRank()
		switch kind := at.Mem().Kind; {
		case at.Letter == 0:
			continue
		case at.WholeRank() != rank:
			return diagnose.Component{Area: result.AreaPodLinks, Part: result.PartOf(memory[0], at.GPU(at.Index)).Ordered()}
		case !kind.OnHost() && !slices.Contains(gpus, at.GPU(at.Index)):
			gpus = append(gpus, at.GPU(at.Index))
		case !kind.IndexesGPU():
			nodes = append(nodes, at.With(byte(transfer.Pinned), at.Index))
		}
		onHost = onHost || at.Mem().Kind.OnHost()
	}
	slices.SortFunc(nodes, result.Location.Compare)
	switch {
	case len(gpus) == 0 && len(nodes) == 0:
		return diagnose.Component{Area: result.AreaHostMemory, Part: result.PartOf(rank.With(byte(transfer.Pinned), 0))}
	case len(gpus) == 0:
		return diagnose.Component{Area: result.AreaHostMemory, Part: result.PartOf(nodes[0], nodes[len(nodes)-1])}
	case len(gpus) == 1 && onHost:
		return diagnose.Component{Area: result.AreaHostLink, Part: result.PartOf(gpus[0])}
	case len(gpus) == 1:
		return diagnose.Component{Area: result.AreaGPUMemory, Part: result.PartOf(gpus[0])}
	case len(gpus) == 2 && !onHost:
		return diagnose.Component{Area: result.AreaPairLink, Part: result.PartOf(gpus[0], gpus[1]).Ordered()}
	}
	return diagnose.Component{Area: result.AreaGPU, Part: result.PartOf(gpus[0])}
}
