package parser

import (
	"cmp"
	"slices"

	"github.com/go-transferbench/transferbench/transfer"
)

// An expander turns expressions into the transfers that they stand for on a machine.
type expander struct {
	machine                                       *transfer.Topology
	ranks                                         set
	gpus, memoryNodes, cpuNodes, nics, interfaces *pools
	// latest is reused by each match.
	latest match
}

func newExpander(machine *transfer.Topology) expander {
	return expander{
		machine: machine, ranks: below(machine.NumRanks()),
		gpus: gpuPools(machine), nics: nicPools(machine), interfaces: interfacePools(machine),
		memoryNodes: nodePools(machine, "memory", func(n transfer.Node) bool { return n.MemoryBytes > 0 }),
		cpuNodes:    nodePools(machine, "CPUs", func(n transfer.Node) bool { return len(n.CPUs) > 0 }),
	}
}

// match finds the values of each field of an expression. They hold until the next call.
func (x *expander) match(expr *expression) *match {
	m := &x.latest
	*m = match{notation: x.machine.Notation(), axes: append(m.axes[:0], axis{values: onlyZero})}
	x.matchRoute(m, expr)
	if expr.pong != nil {
		x.matchRoute(m, expr.pong)
	}
	return m
}

func (x *expander) matchRoute(m *match, expr *expression) {
	src := x.matchEnd(m, expr.src, expr.srcAt)
	dst := x.matchEnd(m, expr.dst, expr.dstAt)

	exe, own := expr.exe, rankOf{axis: len(m.axes)}
	if exe.fromEnds {
		m.addUnwritten()
	} else {
		x.matchRank(m, exe.rank)
	}
	kind := transfer.ExeKind(exe.letter)
	m.addIndex(exe.index, x.executors(kind), own, exe.letter, expr.exeAt)
	x.matchSlot(m, exe.slot, own, expr.exeAt)
	other := rankOf{axis: own.axis, other: true, src: src, dst: dst}
	switch {
	case kind.Networked():
		m.addIndex(exe.sub, x.executors(kind), other, exe.letter, expr.exeAt)
	case kind == transfer.CPU:
		m.addUnwritten() // the language allows a subindex here, and gives it no meaning
	default:
		m.add(exe.sub, onlyAbsent, onlyAbsent) // NVIDIA GPUs have no chiplets or engines to choose among
	}
	x.matchSlot(m, exe.subSlot, other, expr.exeAt)
}

// executors returns what the index of an executor counts.
func (x *expander) executors(kind transfer.ExeKind) *pools {
	switch kind {
	case transfer.CPU:
		return x.cpuNodes
	case transfer.NIC:
		return x.nics
	case transfer.TCP:
		return x.interfaces
	}
	return x.gpus
}

// matchEnd returns the axis of the first location's rank, or 0 for a null end.
func (x *expander) matchEnd(m *match, e *end, at int) (first int) {
	for _, l := range e.locations {
		kind := transfer.MemKind(l.letter)
		devices := x.memoryNodes
		if kind.IndexesGPU() {
			devices = x.gpus
		}
		rank := rankOf{axis: len(m.axes)}
		first = cmp.Or(first, rank.axis)
		x.matchRank(m, l.rank)
		m.addIndex(l.index, devices, rank, l.letter, at+l.offset)
		if kind == transfer.DeviceUncached {
			m.notes = append(m.notes, problemAt(at+l.offset,
				"memory U is GPU memory; for pageable host memory, which U meant before TransferBench v1.66, write H"))
		}
	}
	return first
}

// matchRank adds the axis of a rank. One that is left out repeats the expression for every rank.
func (x *expander) matchRank(m *match, rank field) {
	m.add(rank, x.ranks, onlyAbsent)
	if !rank.written() {
		m.axes[0].values = x.ranks
	}
}

// matchSlot adds the axis of a slot, after that of its GPU.
func (x *expander) matchSlot(m *match, slot field, rank rankOf, at int) {
	if !slot.wildcard {
		m.add(slot, nil, onlyZero)
		return
	}
	gpu := len(m.axes) - 1
	m.axes = append(m.axes, axis{dependent: &dependentWildcard{wildcard: "the slot *", at: at, poolFor: func(chosen []int) (pool, int) {
		return slotPool(x.machine, rank.in(chosen), chosen[gpu]), rank.in(chosen)
	}}})
}

// totals counts what the expressions of a test stand for.
type totals struct {
	transfers, buffers int
	// unmatched counts the expressions that stand for nothing, and nothing is why the first does.
	unmatched int
	nothing   *problem
	// partly is the first wildcard that matches nothing on only some ranks.
	partly       *problem
	driverFailed bool
}

// count sets the count of each expression, and lists no transfer. It passes on the warnings that are given once a file.
func (x *expander) count(expressions []expression, note func(*problem)) (all totals, bad *problem) {
	combinations := 0
	for i := range expressions {
		expr := &expressions[i]
		found := x.match(expr)
		for _, each := range found.notes {
			note(each)
		}
		count, tried := found.count()
		all.driverFailed = all.driverFailed || found.driverFailed
		if count == 0 {
			all.unmatched, all.nothing = all.unmatched+1, cmp.Or(all.nothing, found.nothing)
		} else {
			all.partly = cmp.Or(all.partly, found.nothing)
		}
		expr.count, all.transfers = count, all.transfers+count
		// What comes to nothing counts towards the limits too, which bound the time spent.
		all.buffers += max(tried, 1) * expr.buffers()
		if combinations += tried; combinations > maxTestTransfers {
			return all, pastLimit(expr.srcAt, "the test expands to more than %d transfers, which is the limit", maxTestTransfers)
		}
	}
	return all, nil
}

// expand lists the transfers of expressions that have been counted, and come to so many.
func (x *expander) expand(expressions []expression, count int) []transfer.Transfer {
	transfers := slices.Grow([]transfer.Transfer(nil), count)
	for i := range expressions {
		expr := &expressions[i]
		if expr.count == 0 {
			continue
		}
		for values := range x.match(expr).choices {
			if values != nil {
				c := choice{impliedRank: values[0], rest: values[1:]}
				transfers = append(transfers, c.transfer(expr))
			}
		}
	}
	return transfers
}

// A choice is one value from each axis of a match, to be taken in order.
type choice struct {
	impliedRank int
	rest        []int
}

func (c *choice) next() int {
	value := c.rest[0]
	c.rest = c.rest[1:]
	return value
}

func (c *choice) rank() int {
	if rank := c.next(); rank != absent {
		return rank
	}
	return c.impliedRank
}

func (c *choice) end(e *end) []transfer.Mem {
	mems := slices.Grow([]transfer.Mem(nil), len(e.locations))
	for _, l := range e.locations {
		mems = append(mems, transfer.Mem{Kind: transfer.MemKind(l.letter), Rank: c.rank(), Index: c.next()})
	}
	return mems
}

func (c *choice) transfer(expr *expression) transfer.Transfer {
	t := transfer.Transfer{Src: c.end(expr.src), Dst: c.end(expr.dst), SubExecutors: expr.subExecutors, Bytes: expr.bytes}
	t.Exe = transfer.Exe{Kind: transfer.ExeKind(expr.exe.letter), Rank: c.rank(), Index: c.next(), Slot: c.next()}
	if sub := c.next(); sub != absent {
		t.Exe.Sub, t.Exe.HasSub = sub, true
	}
	t.Exe.SubSlot = c.next()
	if expr.exe.fromEnds {
		t.Exe = transfer.Exe{Kind: transfer.NearestNIC, Rank: t.Src[0].Rank, Index: t.Src[0].Index, Sub: t.Dst[0].Index, HasSub: true}
	}
	if expr.pong != nil {
		pong := c.transfer(expr.pong)
		t.Pong = &transfer.Pong{Src: pong.Src, Exe: pong.Exe, Dst: pong.Dst, Laps: expr.laps}
	}
	return t
}
