package result

import (
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/internal/engine/probe"
	"github.com/go-transferbench/transferbench/internal/machine/fabric"
	"github.com/go-transferbench/transferbench/transfer"
)

// Findings names the parts behind the wrong data and the stuck transfers of a result, and its loads' wrong results.
func Findings(machine transfer.Topology, result transfer.Result) []Finding {
	var findings []Finding
	add := func(t transfer.TransferResult, kind Verdict, message string) {
		findings = append(findings, newFinding(machine, part(machine, t), kind, message))
	}
	n := machine.Notation()
	for _, t := range result.Transfers {
		switch {
		case t.Mismatch != nil:
			add(t, Corrupt, n.Transfer(t.Transfer)+": "+n.Mismatch(t.Mismatch))
		case t.Stuck:
			add(t, Stuck, JoinNonEmpty(": ", n.Transfer(t.Transfer)+" never finished", t.Broken))
		}
	}
	for _, load := range result.Loads {
		if gpu := n.Exe(load.Exe); load.Mismatch != nil {
			findings = append(findings, newFinding(machine, gpu, Corrupt, "the load "+load.Name+" on "+gpu+": "+n.Mismatch(load.Mismatch)))
		}
	}
	return findings
}

// WorkloadFindings names the GPUs and NUMA nodes whose workloads went wrong or never finished.
func WorkloadFindings(machine transfer.Topology, test Test) (findings []Finding) {
	for _, w := range test.Workloads {
		switch {
		case w.Mismatch != nil:
			findings = append(findings, newFinding(machine, w.Exe, Corrupt, w.String()+": "+w.Reason))
		case w.Stuck:
			findings = append(findings, newFinding(machine, w.Exe, Stuck, w.String()+" never finished"))
		}
	}
	return findings
}

func newFinding(machine transfer.Topology, part string, kind Verdict, message string) Finding {
	return Finding{Part: part, Kind: kind.String(), Message: message, Particulars: Particulars{Evidence: Whereabouts(machine, part)}}
}

// LostRanks returns a finding for each rank that an error says was lost.
func LostRanks(err error) (findings []Finding) {
	switch err := err.(type) { //nolint:errorlint // errors.As would stop at the first
	case *transfer.LostRank:
		return []Finding{{Part: transfer.SeveralRanks.Rank(err.Rank), Kind: Stuck.String(), Message: err.Error()}}
	case interface{ Unwrap() error }:
		return LostRanks(err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, each := range err.Unwrap() {
			findings = append(findings, LostRanks(each)...)
		}
	}
	return findings
}

// ProbePart names the part behind a probe that failed, as for a transfer that reads the same memory.
func ProbePart(machine transfer.Topology, d probe.Description) string {
	if len(d.Reads) == 0 {
		rank := machine.Notation().Rank(0)
		return rank + strings.Join(d.Locations(), "-"+rank)
	}
	reader := transfer.Exe{Kind: transfer.Kernel, Index: d.GPUs[0]}
	return part(machine, transfer.TransferResult{Transfer: transfer.Transfer{Src: d.Reads, Exe: reader}})
}

// pingPongPart returns the GPU that wrote the bad flag of a ping-pong, and then the one that polled it.
// Where no flag is known to be bad, they are in the order of the halves.
func pingPongPart(n transfer.Notation, t transfer.TransferResult) string {
	writer, reader := fabric.ExeDevice(t.Transfer.Exe), fabric.ExeDevice(t.Transfer.Pong.Exe)
	// The last buffer is the flag of the second half.
	if last := len(t.Buffers) - 1; last >= 0 && t.Buffers[last].Missed {
		writer, reader = reader, writer
	}
	return pairPart(writer.In(n), reader.In(n))
}

func pairPart(from, to string) string {
	if from == to {
		return from
	}
	return from + "-" + to
}

// part returns the one hop that a transfer's data took, as two devices or adapters in order. Data
// that stayed on its executor, or took several hops to or from it, can only be pinned on that.
func part(machine transfer.Topology, t transfer.TransferResult) string {
	n := machine.Notation()
	if t.Transfer.Pong != nil {
		return pingPongPart(n, t)
	}
	if t.Transfer.Exe.Kind.Networked() {
		src, dst := fabric.Adapters(t)
		return pairPart(n.Exe(src), n.Exe(dst))
	}
	sources, destinations := placesUsed(t)
	if m := t.Mismatch; m != nil && m.Damage != transfer.Misread {
		if i := slices.Index(t.Transfer.Dst, m.Mem); i >= 0 {
			destinations = destinations[i : i+1]
		}
	}
	exe := fabric.ExeDevice(t.Transfer.Exe)
	var hops []string
	hop := func(from, to Device) {
		if name := pairPart(from.In(n), to.In(n)); from != to && !slices.Contains(hops, name) {
			hops = append(hops, name)
		}
	}
	// The driver copies straight from end to end, whichever GPU was asked.
	via := exe
	if kind := t.Transfer.Exe.Kind; len(sources) == 1 && (kind == transfer.CopyEngine || kind == transfer.Batch) {
		via = memDevice(machine, sources[0])
	}
	for _, m := range sources {
		hop(memDevice(machine, m), via)
	}
	for _, m := range destinations {
		hop(via, memDevice(machine, m))
	}
	if len(hops) == 1 {
		return hops[0]
	}
	return via.In(n)
}
