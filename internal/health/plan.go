package health

import (
	"slices"
	"time"

	"github.com/go-transferbench/transferbench/transfer"
)

// A Level says how long and how hard to test.
type Level struct {
	Iterations int
	// An attempt at a check of a host link has Rounds of RoundIterations instead, and its best round counts.
	// Whatever else uses the host's memory slows these checks, in bursts that can outlast a whole test.
	Rounds, RoundIterations int
	// Scale multiplies every size.
	Scale int64
	// Partners is how many other ranks each one meets, or 0 for all. It takes two to tell a NIC from a pair.
	Partners int
	// Computes adds the check of kind Gemm.
	Computes bool
}

// The levels. Twenty iterations are enough for a later comparison to show a loss of 10%.
var (
	Prolog     = Level{Iterations: 20, Rounds: 6, RoundIterations: 5, Scale: 1, Partners: 3}
	Acceptance = Level{Iterations: 100, Rounds: 10, RoundIterations: 10, Scale: 4, Computes: true}
)

// Retries is how many more times a suspect is measured, alone, before it is blamed.
const Retries = 2

// RoundWarmups is the number of untimed iterations in a round.
const RoundWarmups = 2

// RoundInterval is the least time from the start of one round to that of the next. On shared
// hosts, bursts of other tenants' memory traffic were seen to last up to some hundreds of milliseconds.
const RoundInterval = 300 * time.Millisecond

// RetryPauses come before each retry, so that a disturbance has time to pass.
var RetryPauses = [Retries]time.Duration{500 * time.Millisecond, 1500 * time.Millisecond}

// The sizes outgrow every cache, and make the cost of starting a copy less than 3% of its time.
const (
	memoryBytes = 512 << 20
	nvlinkBytes = 256 << 20
	pcieBytes   = 64 << 20
)

var movers = []transfer.ExeKind{transfer.Kernel, transfer.CopyEngine}

// A Batch is checks that run at the same time.
type Batch []Check

// A Stage is batches whose checks are judged together, before the next stage begins.
type Stage []Batch

// Stages returns the plan: memory, host links, pairs alone, all pairs at once, and perhaps computation.
func (e *Exam) Stages() []Stage {
	var memory, host, pairs, loaded Stage
	for _, by := range movers {
		memory = append(memory, e.pack(e.eachGPU(Memory, by))...)
		pairs = append(pairs, e.pack(e.eachPair(by))...)
		if senders := e.Load(by); len(senders) > 0 {
			loaded = append(loaded, senders)
		}
	}
	// A group of GPUs goes through all its host checks in a row, and so keeps its pinned buffers.
	for _, group := range e.pack(e.eachGPU(ToGPU, transfer.Kernel)) {
		for _, like := range []Check{
			{Kind: ToGPU, By: transfer.Kernel}, {Kind: ToGPU, By: transfer.CopyEngine},
			{Kind: FromGPU, By: transfer.Kernel}, {Kind: FromGPU, By: transfer.CopyEngine},
			{Kind: Duplex, By: transfer.CopyEngine},
		} {
			batch := slices.Clone(group)
			for i := range batch {
				batch[i].Kind, batch[i].By = like.Kind, like.By
			}
			host = append(host, batch)
		}
	}
	stages := []Stage{memory, host, pairs, loaded}
	if e.computes {
		// All GPUs go into one batch, as they should: they share their power and their cooling.
		stages = append(stages, e.pack(e.eachGPU(Gemm, transfer.Kernel)))
	}
	return stages
}

// Load returns the batch in which every GPU sends to all its peers.
func (e *Exam) Load(by transfer.ExeKind) Batch {
	return slices.DeleteFunc(e.eachGPU(Loaded, by), func(c Check) bool { return len(e.targets(c.GPU)) == 0 })
}

func (e *Exam) eachGPU(kind Kind, by transfer.ExeKind) (checks Batch) {
	for gpu := range e.machine.GPUs {
		checks = append(checks, Check{Kind: kind, By: by, GPU: gpu})
	}
	return checks
}

// eachPair lists both directions of each pair, in the rounds of a tournament so that they
// pack well. Without peer access only the copy engine can go, through the host.
func (e *Exam) eachPair(by transfer.ExeKind) (checks Batch) {
	gpus := len(e.machine.GPUs)
	for round := 1; round < 2*gpus; round++ {
		for from := range gpus {
			if to := from ^ round; to < gpus && (by == transfer.CopyEngine || e.peers(from, to)) {
				checks = append(checks, Check{Kind: Peer, By: by, GPU: from, To: to})
			}
		}
	}
	return checks
}

// pack puts each check into the first batch that it shares nothing with.
func (e *Exam) pack(checks Batch) (batches []Batch) {
	for _, c := range checks {
		i := slices.IndexFunc(batches, func(batch Batch) bool {
			return !slices.ContainsFunc(batch, func(other Check) bool { return e.interfere(c, other) })
		})
		if i < 0 {
			i, batches = len(batches), append(batches, nil)
		}
		batches[i] = append(batches[i], c)
	}
	return batches
}

// interfere reports whether two checks might slow each other. GPUs on one NUMA node may
// share a PCIe switch that a VM does not show, and all share the link between sockets.
func (e *Exam) interfere(a, b Check) bool {
	if b.involves(a.GPU) || a.Kind == Peer && b.involves(a.To) {
		return true
	}
	first, second := e.nodesCrossed(a), e.nodesCrossed(b)
	if len(first) == 0 || len(second) == 0 {
		return false
	}
	return len(first) > 1 && len(second) > 1 || slices.Contains(first, -1) || slices.Contains(second, -1) ||
		slices.ContainsFunc(first, func(node int) bool { return slices.Contains(second, node) })
}

// nodesCrossed returns the nodes whose PCIe trees a check uses. An unknown one is -1.
func (e *Exam) nodesCrossed(c Check) []int {
	switch gpus := e.machine.GPUs; {
	case c.onHostLink():
		return []int{gpus[c.GPU].Node}
	case c.Kind == Peer && !e.overNVLink(c):
		return slices.Compact([]int{gpus[c.GPU].Node, gpus[c.To].Node})
	}
	return nil
}

func (e *Exam) overNVLink(c Check) bool {
	return e.link(c.GPU, c.To).NVLinks > 0 && e.peers(c.GPU, c.To)
}

// targets returns the GPUs that one sends to under load.
func (e *Exam) targets(gpu int) (targets []int) {
	for to := range e.machine.GPUs {
		if e.peers(gpu, to) && e.available(to) {
			targets = append(targets, to)
		}
	}
	return targets
}

// Transfers returns what a check runs.
func (e *Exam) Transfers(c Check, level Level) []transfer.Transfer {
	gpu := e.machine.GPUs[c.GPU]
	own, host := e.device(c.GPU), e.hostEnd(c)
	copying := func(from, to transfer.Mem, blocks int, bytes int64) transfer.Transfer {
		if c.By == transfer.CopyEngine {
			blocks = 1
		}
		// A MIG slice or a small card must not run out of memory.
		bytes = min(bytes*level.Scale, gpu.MemoryBytes/8/int64(len(e.machine.GPUs))&^(1<<20-1))
		return transfer.Transfer{
			Src: []transfer.Mem{from}, Exe: transfer.Exe{Rank: e.rank, Kind: c.By, Index: c.GPU}, Dst: []transfer.Mem{to},
			SubExecutors: max(blocks, 1), Bytes: bytes,
		}
	}
	hostBytes := int64(pcieBytes)
	if e.before[c.GPU].C2C {
		hostBytes = nvlinkBytes
	}
	up, down := copying(host, own, gpu.SMs/4, hostBytes), copying(own, host, gpu.SMs/4, hostBytes)
	switch {
	case c.Kind == Memory:
		return []transfer.Transfer{copying(own, own, gpu.SMs, memoryBytes)}
	case c.Kind == ToGPU:
		return []transfer.Transfer{up}
	case c.Kind == FromGPU:
		return []transfer.Transfer{down}
	case c.Kind == Duplex:
		return []transfer.Transfer{up, down}
	case c.Kind == Peer && e.overNVLink(c):
		return []transfer.Transfer{copying(own, e.device(c.To), gpu.SMs/2, nvlinkBytes)}
	case c.Kind == Peer:
		return []transfer.Transfer{copying(own, e.device(c.To), gpu.SMs/8, pcieBytes)}
	}
	var all []transfer.Transfer
	targets := e.targets(c.GPU)
	for _, to := range targets {
		all = append(all, copying(own, e.device(to), gpu.SMs/2/len(targets), pcieBytes))
	}
	return all
}

// Suspects returns what to measure again after a stage: each check that looks slow, alone.
// Only a whole batch can repeat a load. Ask again until there is nothing left.
func (e *Exam) Suspects(stage Stage) (again []Batch) {
	for _, batch := range stage {
		for _, c := range batch {
			if _, failed := e.unmade[c]; failed || len(e.attempts[c]) > Retries || e.Unavailable(c) != "" || !e.Judge(c).Slow {
				continue
			}
			if c.Kind == Loaded || c.Kind == Gemm {
				again = append(again, batch)
				break
			}
			again = append(again, Batch{c})
		}
	}
	return again
}
