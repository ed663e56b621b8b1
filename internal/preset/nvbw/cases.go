package nvbw

import (
	"fmt"
	"slices"

	"github.com/go-transferbench/transferbench/internal/limits"
	"github.com/go-transferbench/transferbench/internal/preset/latency"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/transfer"
)

// An testCase is one of nvbandwidth's test cases: a matrix with a column for each GPU.
type testCase struct {
	name, about string
	// square gives it a row for each GPU too. Otherwise it has one.
	square bool
	tables []resultTable
	// cell returns what is measured for a row and a column.
	cell func(m planner, row, column int) cellPlan
}

// An resultTable shows one measurement of each cell. Its title, and the case's name with
// its suffix, are nvbandwidth's, because scripts look for them.
type resultTable struct {
	suffix, title, unit string
	figure              func(result.Test) result.Number
}

// An cellPlan has transfers, or else the memory in which the GPU chaser follows a chain.
type cellPlan struct {
	transfers []transfer.Transfer
	// unreachable are those that it would have too, if their GPUs had peer access.
	unreachable []transfer.Transfer
	chaser      int
	chain       *transfer.Mem
	// absent is why the case has no such cell on this machine.
	absent string
}

// testCases returns the cases in nvbandwidth's order, which gives them their indices.
func testCases() []testCase {
	return slices.Concat(
		copyMethod{transfer.CopyEngine, "ce", "CE", "the copy engine"}.cases(),
		copyMethod{transfer.Kernel, "sm", "SM", "a kernel"}.cases(),
		[]testCase{hostLatencyCase(), peerLatencyCase(), localCopyCase()},
	)
}

// An copyMethod is what moves the data of a case, with its spellings in names, titles and prose.
type copyMethod struct {
	kind                transfer.ExeKind
	suffix, title, noun string
}

// A hostDirection is the direction over a host link that a case measures.
type hostDirection bool

const (
	towardGPU  hostDirection = true
	towardHost hostDirection = false
)

// A peerAccess says which end of a copy between GPUs executes it: the destination reads, or the source writes.
type peerAccess struct {
	reads       bool
	name, title string
}

var (
	peerReads  = peerAccess{true, "read", "Read"}
	peerWrites = peerAccess{false, "write", "Write"}
)

func (by copyMethod) cases() []testCase {
	const alone, together, oneDirection, bothDirections = false, true, false, true
	return []testCase{
		by.hostCase("host_to_device", towardGPU, alone, oneDirection),
		by.hostCase("device_to_host", towardHost, alone, oneDirection),
		by.hostCase("host_to_device_bidirectional", towardGPU, alone, bothDirections),
		by.hostCase("device_to_host_bidirectional", towardHost, alone, bothDirections),
		by.pairCase(peerReads), by.pairCase(peerWrites),
		by.exchangeCase(peerReads), by.exchangeCase(peerWrites),
		by.hostCase("all_to_host", towardHost, together, oneDirection),
		by.hostCase("all_to_host_bidirectional", towardHost, together, bothDirections),
		by.hostCase("host_to_all", towardGPU, together, oneDirection),
		by.hostCase("host_to_all_bidirectional", towardGPU, together, bothDirections),
		by.fanCase("all_to_one", "<-", peerWrites, true, "All its peers write to the column's GPU"),
		by.fanCase("all_to_one", "->", peerReads, false, "All its peers read from the column's GPU"),
		by.fanCase("one_to_all", "->", peerWrites, false, "The column's GPU writes to all its peers"),
		by.fanCase("one_to_all", "<-", peerReads, true, "The column's GPU reads from all its peers"),
	}
}

func (by copyMethod) table(rows, arrow, part string, figure func(result.Test) result.Number) resultTable {
	return resultTable{
		title: fmt.Sprintf("memcpy %s %s(row) %s GPU(column) %sbandwidth (GB/s)", by.title, rows, arrow, part),
		unit:  "GB/s", figure: figure,
	}
}

// hostCase measures one GPU's host link, with every other GPU's busy too if together.
// What is only there to compete moves twice the bytes, so that it lasts to the end.
func (by copyMethod) hostCase(family string, way hostDirection, together, bothDirections bool) testCase {
	lockstep := bothDirections && by.kind == transfer.Kernel
	arrow, about := "<-", "The column's GPU copies to its nearest host memory with "+by.noun
	if way == towardGPU {
		arrow, about = "->", "The column's GPU copies from its nearest host memory with "+by.noun
	}
	switch {
	case lockstep:
		arrow, about = "<->", "One kernel on the column's GPU moves half the size each way over its host link; the figure is one direction's"
	case bothDirections:
		arrow, about = "<->", about+", against a copy the other way that is not counted"
	}
	if together {
		about += ". The other GPUs do likewise meanwhile"
	}
	link := func(m planner, gpu int, bytes int64) []transfer.Transfer {
		switch {
		case lockstep:
			return []transfer.Transfer{m.lockstep(gpu)}
		case bothDirections:
			return []transfer.Transfer{m.hostCopy(by.kind, gpu, way, bytes), m.hostCopy(by.kind, gpu, !way, 2*m.bytes)}
		}
		return []transfer.Transfer{m.hostCopy(by.kind, gpu, way, bytes)}
	}
	return testCase{
		name: family + "_memcpy_" + by.suffix, about: about,
		tables: []resultTable{by.table("CPU", arrow, "", transferRate(0))},
		cell: func(m planner, _, column int) cellPlan {
			transfers := link(m, column, m.bytes)
			for gpu := range m.gpus {
				if together && gpu != column {
					transfers = append(transfers, link(m, gpu, 2*m.bytes)...)
				}
			}
			return cellPlan{transfers: transfers}
		},
	}
}

// pairCase has the row's GPU read from the column's, or write to it.
func (by copyMethod) pairCase(access peerAccess) testCase {
	arrow, verb := "<-", "writes to"
	if access.reads {
		arrow, verb = "->", "reads from"
	}
	return testCase{
		name:   fmt.Sprintf("device_to_device_memcpy_%s_%s", access.name, by.suffix),
		about:  fmt.Sprintf("The row's GPU %s the column's with %s", verb, by.noun),
		square: true, tables: []resultTable{by.table("GPU", arrow, "", transferRate(0))},
		cell: func(m planner, row, column int) cellPlan {
			from, to := row, column
			if access.reads {
				from, to = column, row
			}
			return cellPlan{transfers: []transfer.Transfer{m.peerCopy(by.kind, access, from, to)}, absent: m.unpaired(row, column)}
		},
	}
}

// exchangeCase copies both ways between two GPUs.
func (by copyMethod) exchangeCase(access peerAccess) testCase {
	part := func(suffix, title string, figure func(result.Test) result.Number) resultTable {
		table := by.table("GPU", "<->", title+" ", figure)
		table.suffix = "_" + suffix
		return table
	}
	return testCase{
		name:   fmt.Sprintf("device_to_device_bidirectional_memcpy_%s_%s", access.name, by.suffix),
		about:  fmt.Sprintf("Two GPUs %s each other's memory with %s. The tables are column to row, row to column, and their sum", access.name, by.noun),
		square: true,
		tables: []resultTable{
			part(access.name+"1", access.title+"1", transferRate(0)),
			part(access.name+"2", access.title+"2", transferRate(1)),
			part("total", "Total", func(t result.Test) result.Number { return result.Sum(transferRate(0)(t), transferRate(1)(t)) }),
		},
		cell: func(m planner, row, column int) cellPlan {
			return cellPlan{
				transfers: []transfer.Transfer{m.peerCopy(by.kind, access, column, row), m.peerCopy(by.kind, access, row, column)},
				absent:    m.unpaired(row, column),
			}
		},
	}
}

// fanCase copies between one GPU and each of its peers: into it if inward.
func (by copyMethod) fanCase(family, arrow string, access peerAccess, inward bool, about string) testCase {
	return testCase{
		name:   fmt.Sprintf("%s_%s_%s", family, access.name, by.suffix),
		about:  fmt.Sprintf("%s with %s. The figure is all their bytes over the time until the last copy ends", about, by.noun),
		tables: []resultTable{by.table("GPU", arrow, "", wholeRate)},
		cell: func(m planner, _, column int) cellPlan {
			var transfers, unreachable []transfer.Transfer
			for peer := range m.gpus {
				from, to := column, peer
				if inward {
					from, to = peer, column
				}
				if t := m.peerCopy(by.kind, access, from, to); m.unpaired(from, to) == "" {
					transfers = append(transfers, t)
				} else if from != to || len(m.gpus) == 1 {
					// A GPU that is alone has only its own diagonal to record.
					unreachable = append(unreachable, t)
				}
			}
			if len(transfers) == 0 {
				return cellPlan{transfers: unreachable, absent: "the GPU has peer access to no other"}
			}
			// One GPU that makes all the copies shares its SMs among them.
			for i := range transfers {
				if t := &transfers[i]; t.Exe.Index == column {
					t.SubExecutors = max(t.SubExecutors/len(transfers), 1)
				}
			}
			return cellPlan{transfers: transfers, unreachable: unreachable}
		},
	}
}

func latencyTables(title string) []resultTable {
	return []resultTable{{title: title, unit: "ns", figure: func(t result.Test) result.Number { return latency.ChaseLatency(t).Mean }}}
}

func hostLatencyCase() testCase {
	return testCase{
		name: "host_device_latency_sm", about: "The column's GPU follows a chain of 2 MiB in its nearest host memory. The figure is the time of one load",
		tables: latencyTables("memory latency SM CPU(row) <-> GPU(column) (ns)"),
		cell: func(_ planner, _, column int) cellPlan {
			return cellPlan{chaser: column, chain: &transfer.Mem{Kind: transfer.PinnedNearGPU, Index: column}}
		},
	}
}

func peerLatencyCase() testCase {
	return testCase{
		name:   "device_to_device_latency_sm",
		about:  "The row's GPU follows a chain of 2 MiB in the column's, whose L2 cache holds it. The figure is the time of one load",
		square: true, tables: latencyTables("Device to Device Latency SM GPU(row) <-> GPU(column) (ns)"),
		cell: func(m planner, row, column int) cellPlan {
			return cellPlan{chaser: row, chain: &transfer.Mem{Kind: transfer.Device, Index: column}, absent: m.unpaired(row, column)}
		},
	}
}

func localCopyCase() testCase {
	return testCase{
		name: "device_local_copy", about: "The column's GPU copies within its own memory with the copy engine. Each byte counts once",
		tables: []resultTable{{title: "memcpy local GPU(column) bandwidth (GB/s)", unit: "GB/s", figure: transferRate(0)}},
		cell: func(m planner, _, column int) cellPlan {
			return cellPlan{transfers: []transfer.Transfer{m.peerCopy(transfer.CopyEngine, peerWrites, column, column)}}
		},
	}
}

// transferRate returns the way to read one transfer's rate by events, as nvbandwidth times it.
func transferRate(position int) func(result.Test) result.Number {
	return func(test result.Test) result.Number {
		t := test.Transfers[position]
		for _, e := range test.Executors {
			if slices.Equal(e.Transfers, []int{position}) {
				return t.ExecutorGBps
			}
		}
		return t.GBps
	}
}

// wholeRate is all bytes over the time until the last arrived. The GPUs share no clock, so for several it is the host's.
func wholeRate(test result.Test) result.Number {
	if len(test.Executors) == 1 {
		return test.Executors[0].GBps
	}
	return test.AggregateGBps
}

// planner makes the transfers of the cases.
type planner struct {
	gpus  []transfer.GPU
	bytes int64
}

const noPeerAccess = "the GPUs have no peer access"

// unpaired says why two GPUs have no cell, or is "".
func (m planner) unpaired(a, b int) string {
	switch {
	case a == b:
		return "a GPU is not its own peer"
	case !m.gpus[a].Peers[b] || !m.gpus[b].Peers[a]:
		return noPeerAccess
	}
	return ""
}

// move gives a kernel a block for each SM.
func (m planner) move(kind transfer.ExeKind, gpu int, bytes int64, src, dst []transfer.Mem) transfer.Transfer {
	t := transfer.Transfer{Src: src, Exe: transfer.Exe{Kind: kind, Index: gpu}, Dst: dst, SubExecutors: 1, Bytes: bytes}
	if kind == transfer.Kernel {
		t.SubExecutors = m.gpus[gpu].SMs
	}
	return t
}

func (m planner) peerCopy(kind transfer.ExeKind, access peerAccess, from, to int) transfer.Transfer {
	gpu := from
	if access.reads {
		gpu = to
	}
	return m.move(kind, gpu, m.bytes, []transfer.Mem{{Kind: transfer.Device, Index: from}}, []transfer.Mem{{Kind: transfer.Device, Index: to}})
}

// hostLinkEnds returns the source and the destination of a copy over a GPU's host link.
func hostLinkEnds(gpu int, way hostDirection) []transfer.Mem {
	ends := []transfer.Mem{{Kind: transfer.PinnedNearGPU, Index: gpu}, {Kind: transfer.Device, Index: gpu}}
	if way == towardHost {
		slices.Reverse(ends)
	}
	return ends
}

func (m planner) hostCopy(kind transfer.ExeKind, gpu int, way hostDirection, bytes int64) transfer.Transfer {
	ends := hostLinkEnds(gpu, way)
	return m.move(kind, gpu, bytes, ends[:1], ends[1:])
}

// lockstep has every thread both read and write across the link, so that neither direction gets ahead.
// As in nvbandwidth, each block has a small part, whose repeats the host's cache can answer.
func (m planner) lockstep(gpu int) transfer.Transfer {
	const partBytes = 16 << 10
	half := (m.bytes + 4) / 8 * 4
	t := m.move(transfer.Kernel, gpu, half, hostLinkEnds(gpu, towardGPU), hostLinkEnds(gpu, towardHost))
	t.SubExecutors = int(min(max(half/partBytes, 1), limits.MaxSubExecutors))
	return t
}

func inLockstep(t transfer.Transfer) bool { return len(t.Src) > 1 }
