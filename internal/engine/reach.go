package engine

import (
	"cmp"
	"fmt"

	"github.com/go-transferbench/transferbench/internal/plural"
	"github.com/go-transferbench/transferbench/transfer"
)

// These are the checker's rules for transfers that use a network or another rank's memory.

// reachesRank checks that a CPU or GPU executor can use a location on another rank.
func (c checker) reachesRank(m transfer.Mem) string {
	own, other := c.home(), c.run.Rank(m.Rank)
	switch {
	case c.half:
		return "a ping-pong stays within one rank"
	case c.runs == transfer.CPU:
		return fmt.Sprintf("a CPU cannot reach %s on another rank; use RDMA (executor I or N) or TCP (executor E)", c.names.Mem(m))
	case allocatedAs[m.Kind] != transfer.Device:
		return fmt.Sprintf("a GPU reaches only the device memory of another rank, not %s; use RDMA (executor I or N) or TCP (executor E)", c.names.Mem(m))
	case sameMachine(own, other), own.Pod != "" && own.Pod == other.Pod:
		return ""
	}
	return fmt.Sprintf("%s cannot reach %s: their ranks share neither a machine nor an NVLink domain (%s); use RDMA (executor N)",
		c.names.Exe(c.Exe), c.names.Mem(m), cmp.Or(own.NoPod, other.NoPod, "none is known to hold both"))
}

func sameMachine(a, b *transfer.Topology) bool { return a.Boot != "" && a.Boot == b.Boot }

// needsFabric reports whether the executor uses the memory of another machine.
func (c checker) needsFabric() bool {
	for _, rank := range c.ranks() {
		if rank != c.Exe.Rank && !c.networked() && !sameMachine(c.home(), c.run.Rank(rank)) {
			return true
		}
	}
	return false
}

// carries checks that a networked executor can send or receive memory of that kind.
func (c checker) carries(m transfer.Mem) string {
	switch {
	case c.runs == transfer.TCP && !m.Kind.OnHost():
		return fmt.Sprintf("executor E moves host memory only, not %s; P%d is the host memory nearest that GPU", c.names.Mem(m), m.Index)
	case m.Kind == transfer.Managed:
		return fmt.Sprintf("a NIC cannot reach managed memory, whose pages move; use G%d or host memory", m.Index)
	}
	return ""
}

// chooseAdapters fills in the adapters of a networked transfer, which has one source and one destination.
func (c checker) chooseAdapters() string {
	exe, from, to := c.Exe, c.Src[0].Rank, c.Dst[0].Rank
	switch {
	case exe.Rank != from && exe.Rank != to:
		return fmt.Sprintf("%s must be on the rank of the source, to write, or of the destination, to read", c.names.Exe(exe))
	case exe.Kind == transfer.TCP && from == to:
		return "executor E goes between two ranks, and both ends are on one; within a rank, executor C copies host memory"
	case exe.Kind == transfer.TCP && !exe.HasSub:
		exe.Sub = exe.Index
	case !exe.HasSub:
		return fmt.Sprintf("%s needs the other end after a dot, as in %[1]s.%d", c.names.Exe(exe), exe.Index)
	}
	active, far := c.activeEnd(), to
	if active == destinationEnd {
		far = from
	}
	var near, beyond string
	c.Adapters[active], near = c.adapter(exe.Rank, exe.Index, exe.Slot)
	c.Adapters[1-active], beyond = c.adapter(far, exe.Sub, exe.SubSlot)
	if near != "" || beyond != "" {
		return cmp.Or(near, beyond)
	}
	a, b := c.run.Rank(from).Adapters(c.runs)[c.Adapters[sourceEnd]], c.run.Rank(to).Adapters(c.runs)[c.Adapters[destinationEnd]]
	if a.Protocol != b.Protocol {
		return fmt.Sprintf("%s is %s and %s is %s, which cannot be connected", a.Name, a.Protocol, b.Name, b.Protocol)
	}
	return ""
}

// adapter returns the one that an index and a slot name on a rank, or why they name none that works.
func (c checker) adapter(rank, index, slot int) (adapter int, reason string) {
	machine, noun := c.run.Rank(rank), "NIC"
	name := func(kind transfer.ExeKind) string {
		return c.names.Exe(transfer.Exe{Rank: rank, Kind: kind, Index: index})
	}
	if c.runs == transfer.TCP {
		noun = "network interface"
	} else if len(machine.NICs) == 0 {
		return 0, fmt.Sprintf("there is no %s: %s has no RDMA NIC, because %s", name(c.Exe.Kind), c.place(rank), machine.NoNIC)
	}
	if c.Exe.Kind == transfer.NearestNIC {
		if reason := c.inRange(name(transfer.NearestNIC), rank, byte(transfer.NearestNIC), index, true); reason != "" {
			return 0, reason
		}
		near := machine.GPUs[index].NICs
		if slot < 0 || slot >= len(near) {
			return 0, fmt.Sprintf("%s has no slot %c: its GPU has %s", name(transfer.NearestNIC), rune('A'+slot), plural.Count(len(near), "nearest NIC"))
		}
		index = near[slot]
	}
	adapters := machine.Adapters(c.runs)
	if reason := c.counted(name(c.runs), rank, byte(c.runs), index, len(adapters), noun); reason != "" {
		return 0, reason
	}
	if a := adapters[index]; a.Down != "" {
		return 0, fmt.Sprintf("%s (%s) cannot carry data: %s", name(c.runs), a.Name, a.Down)
	}
	return index, ""
}
