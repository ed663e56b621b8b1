package engine

import (
	"fmt"
	"strings"

	"github.com/go-transferbench/transferbench/internal/cuda/ptx"
	"github.com/go-transferbench/transferbench/internal/cuda/schedule"
	"github.com/go-transferbench/transferbench/internal/limits"
	"github.com/go-transferbench/transferbench/transfer"
)

// Check says whether a test can run on this machine, without touching the hardware.
// The error is a [*transfer.Refusal] unless the options or the test as a whole are at fault.
func (e *Engine) Check(test transfer.Test, options transfer.Options) error {
	_, err := e.resolve(test, options)
	return err
}

// checker applies the rules for one transfer. Each returns why it is refused, or "".
type checker struct {
	run   *transfer.Topology
	names transfer.Notation
	*route
	options *transfer.Options
}

// home returns the executor's machine.
func (c checker) home() *transfer.Topology { return c.run.Rank(c.Exe.Rank) }

// place names a rank's machine in a sentence.
func (c checker) place(rank int) string {
	if c.names == transfer.OneRank {
		return "this machine"
	}
	return fmt.Sprintf("R%d (%s)", rank, c.run.Rank(rank).Host)
}

func (c checker) refusal() *transfer.Refusal {
	if c.pingPong() {
		return c.pingPongRefusal()
	}
	if reason := c.executor(); reason != "" {
		return &transfer.Refusal{Part: transfer.PartExecutor, Reason: reason}
	}
	for i, m := range c.Src {
		if reason := c.usable(m, !c.options.WriteOnly); reason != "" {
			return &transfer.Refusal{Part: transfer.PartSource, End: i, Reason: reason}
		}
	}
	for i, m := range c.Dst {
		if reason := c.usable(m, true); reason != "" {
			return &transfer.Refusal{Part: transfer.PartDestination, End: i, Reason: reason}
		}
	}
	if part, reason := c.shape(); reason != "" {
		return &transfer.Refusal{Part: part, Reason: reason}
	}
	if c.networked() {
		if reason := c.chooseAdapters(); reason != "" {
			return &transfer.Refusal{Part: transfer.PartExecutor, Reason: reason}
		}
	}
	if reason := c.subExecutors(); reason != "" {
		return &transfer.Refusal{Part: transfer.PartSubExecutors, Reason: reason}
	}
	if reason := c.size(); reason != "" {
		return &transfer.Refusal{Part: transfer.PartBytes, Reason: reason}
	}
	return nil
}

func (c checker) size() string {
	if c.Bytes < 4 || c.Bytes > limits.MaxBytes || c.Bytes%4 != 0 {
		return fmt.Sprintf("the size is %d bytes, but must be a multiple of 4 from 4 to %d", c.Bytes, int64(limits.MaxBytes))
	}
	return ""
}

func (c checker) executor() string {
	exe := c.Exe
	name := c.names.Exe(exe)
	if !strings.ContainsRune(executorOrder, rune(exe.Kind)) {
		return fmt.Sprintf("%q is not a kind of executor", rune(exe.Kind))
	}
	if exe.Kind != transfer.NearestNIC && (exe.Slot != 0 || exe.SubSlot != 0) {
		return fmt.Sprintf("%s has a slot letter, which only executor N takes", name)
	}
	if c.networked() {
		return c.hasRank(name, exe.Rank) // Its adapters depend on the ends.
	}
	if reason := c.inRange(name, exe.Rank, byte(exe.Kind), exe.Index, exe.Kind.IndexesGPU()); reason != "" {
		return reason
	}
	switch home := c.home(); {
	case exe.Kind == transfer.CPU && len(home.Nodes[exe.Index].CPUs) == 0:
		node := home.Nodes[exe.Index]
		if node.AllCPUs == 0 {
			return fmt.Sprintf("%s cannot execute: NUMA node %d has no CPUs", name, node.ID)
		}
		return fmt.Sprintf("%s cannot execute: this process may use none of the CPUs of NUMA node %d (see its cpuset and affinity)", name, node.ID)
	case exe.Kind != transfer.CPU && exe.HasSub:
		return fmt.Sprintf("%s names a chiplet or copy engine, which CUDA does not let a program choose; write %c%d", name, exe.Kind, exe.Index)
	case exe.Kind != transfer.CPU:
		return schedule.Lacks(home, exe.Index, c.runs, c.options)
	}
	return ""
}

// usable checks that a location exists, and that the executor can reach it if it has to.
func (c checker) usable(m transfer.Mem, used bool) string {
	if reason := c.exists(m); reason != "" {
		return reason
	}
	return c.reaches(m, used)
}

func (c checker) exists(m transfer.Mem) string {
	if _, known := allocatedAs[m.Kind]; !known {
		return fmt.Sprintf("%q is not a kind of memory", rune(m.Kind))
	}
	if reason := c.inRange(c.names.Mem(m), m.Rank, byte(m.Kind), m.Index, m.Kind.IndexesGPU()); reason != "" {
		return reason
	}
	if nodes := c.run.Rank(m.Rank).Nodes; !m.Kind.IndexesGPU() && nodes[m.Index].MemoryBytes == 0 {
		return fmt.Sprintf("%s cannot hold a buffer: NUMA node %d has no memory that this process may use", c.names.Mem(m), nodes[m.Index].ID)
	}
	return ""
}

func (c checker) hasRank(name string, rank int) string {
	switch {
	case c.run.Rank(rank) != nil:
		return ""
	case c.names == transfer.OneRank:
		return fmt.Sprintf("there is no %s: this run has one rank, R0", name)
	}
	return fmt.Sprintf("there is no %s: this run has %d ranks, R0 to R%d", name, c.run.NumRanks(), c.run.NumRanks()-1)
}

// inRange checks the rank and index of a location or an executor.
func (c checker) inRange(name string, rank int, letter byte, index int, isGPU bool) string {
	if reason := c.hasRank(name, rank); reason != "" {
		return reason
	}
	machine := c.run.Rank(rank)
	switch {
	case !isGPU:
		return c.counted(name, rank, letter, index, len(machine.Nodes), "NUMA node")
	case len(machine.GPUs) == 0:
		return fmt.Sprintf("there is no %s: %s has no GPU, because %s", name, c.place(rank), machine.NoGPU)
	case index >= 0 && index < len(machine.GPUs) && machine.GPUs[index].Major < ptx.MinMajor:
		gpu := machine.GPUs[index]
		return fmt.Sprintf("GPU %d (%s) has compute capability %d.%d, and %d.0 or later is needed", index, gpu.Name, gpu.Major, gpu.Minor, ptx.MinMajor)
	}
	return c.counted(name, rank, letter, index, len(machine.GPUs), "GPU")
}

// counted checks an index among so many devices of a rank.
func (c checker) counted(name string, rank int, letter byte, index, count int, noun string) string {
	switch {
	case index >= 0 && index < count:
		return ""
	case count == 1:
		return fmt.Sprintf("there is no %s: %s has 1 %s, %c0", name, c.place(rank), noun, letter)
	}
	return fmt.Sprintf("there is no %s: %s has %d %ss, %c0 to %c%d", name, c.place(rank), count, noun, letter, letter, count-1)
}

// reaches checks that the executor can use a location, if it has to.
func (c checker) reaches(m transfer.Mem, used bool) string {
	onDevice := allocatedAs[m.Kind] == transfer.Device
	switch {
	case c.networked():
		return c.carries(m)
	case m.Rank != c.Exe.Rank:
		return c.reachesRank(m)
	case !used:
		return ""
	case c.runs == transfer.CPU && onDevice:
		return fmt.Sprintf("a CPU cannot reach the GPU memory %s; use the copy engine D%d or the kernel G%[2]d as the executor, or managed memory M%[2]d", c.names.Mem(m), m.Index)
	case c.runs == transfer.CPU, c.copies() && c.reads():
		// The driver copies between any two places, if need be through a buffer of its own.
		return ""
	case m.Kind == transfer.Pageable && (c.copies() || !c.home().GPUs[c.Exe.Index].ReachesPageable):
		return fmt.Sprintf("GPU %d cannot reach the pageable memory %s itself; use pinned memory C%d, or a copy from a source by D%[1]d", c.Exe.Index, c.names.Mem(m), m.Index)
	case onDevice && !c.isPeer(m.Index):
		return fmt.Sprintf("GPU %d has no peer access to %s; only a copy from a source by D%[1]d can go through the host", c.Exe.Index, c.names.Mem(m))
	}
	return ""
}

func (c checker) isPeer(gpu int) bool {
	peers := c.home().GPUs[c.Exe.Index].Peers
	return gpu >= 0 && gpu < len(peers) && peers[gpu]
}

func (c checker) shape() (transfer.Part, string) {
	switch {
	case len(c.Src) > limits.MaxEnds:
		return transfer.PartSource, fmt.Sprintf("there are %d sources, and the most is %d", len(c.Src), limits.MaxEnds)
	case len(c.Dst) > limits.MaxEnds:
		return transfer.PartDestination, fmt.Sprintf("there are %d destinations, and the most is %d", len(c.Dst), limits.MaxEnds)
	case c.networked() && (!c.reads() || len(c.Src) > 1):
		return transfer.PartSource, fmt.Sprintf("executor %c reads exactly one source", c.Exe.Kind)
	case c.networked() && len(c.Dst) != 1:
		return transfer.PartDestination, fmt.Sprintf("executor %c writes exactly one destination", c.Exe.Kind)
	case len(c.Dst) == 0 && !c.reads():
		return transfer.PartDestination, "a transfer that reads nothing needs a destination"
	case c.runs == transfer.CPU || c.runs == transfer.Kernel:
	case len(c.Dst) == 0:
		return transfer.PartDestination, fmt.Sprintf("executor %c only copies, and needs a destination; a kernel (executor G) can read without one", c.runs)
	case c.reads() && len(c.Src) > 1:
		return transfer.PartSource, fmt.Sprintf("executor %c only copies, and takes one source; a kernel (executor G) can add several", c.runs)
	case !c.reads() && c.runs != transfer.CopyEngine:
		return transfer.PartSource, fmt.Sprintf("executor %c only copies, and needs a source; a kernel (executor G) can write without one", c.runs)
	}
	return transfer.PartWhole, ""
}

func (c checker) subExecutors() string {
	most := limits.MaxSubExecutors
	if c.networked() {
		most = limits.MaxConnections
	}
	switch {
	case c.SubExecutors < 0 || c.SubExecutors > most:
		return fmt.Sprintf("there are %d sub-executors, but there must be from 1 to %d", c.SubExecutors, most)
	case c.SubExecutors == 0 && c.Exe.Kind != transfer.Kernel:
		return fmt.Sprintf("0 sub-executors asks for a search, which only executor G makes; give %s a count", c.names.Exe(c.Exe))
	}
	return ""
}
