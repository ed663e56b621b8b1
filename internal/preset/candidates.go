package preset

import (
	"fmt"
	"slices"

	"github.com/go-transferbench/transferbench/internal/plural"
	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

var sourceExecutes = settings.Setting[bool]{
	Name: "SWEEP_SRC_IS_EXE", Type: settings.Switch, Default: "0",
	Help: "Try only transfers whose source is on the executing device",
}

// sweepCandidates returns the transfers that a sweep combines, and notes on those that this machine cannot run.
func sweepCandidates(r *runner.Runner) ([]transfer.Transfer, *text.Footnotes, error) {
	list, err := devices(r)
	if err != nil {
		return nil, nil, err
	}
	var (
		pool    []transfer.Transfer
		notes   text.Footnotes
		refused []string
	)
	for _, t := range spelledTransfers(r, list) {
		refusal := refusalOf(r, t)
		if refusal == nil {
			pool = append(pool, t)
			continue
		}
		refused = append(refused, fmt.Sprintf("%s: %s", t, refusal.Reason))
		notes.Note("left out, because "+refusal.Reason, result.Transfer{Src: transfer.OneRank.End(t.Src), Exe: t.Exe.String(), Dst: transfer.OneRank.End(t.Dst)})
	}
	if len(refused) > 0 {
		r.Warn(fmt.Sprintf("the sweep leaves out %s that this machine cannot run, such as %s", plural.Count(len(refused), "transfer"), refused[0]))
	}
	if len(pool) == 0 {
		return nil, nil, fmt.Errorf("%s, %s and %s make no transfer that can run on the devices in use%s",
			sourceKinds.Name, executorKinds.Name, destinationKinds.Name, whyNoGPU(r))
	}
	return pool, &notes, nil
}

func whyNoGPU(r *runner.Runner) string {
	if len(r.Machine.GPUs) > 0 {
		return ""
	}
	return "; " + noneToTest(r, "GPU").Error()
}

// spelledTransfers lists what the letters spell on the devices, less what no machine could run.
// The executor changes slowest, then the source, then the destination.
func spelledTransfers(r *runner.Runner, list []result.Device) []transfer.Transfer {
	sources, destinations := spelledEnds(sourceKinds.Get(r.Settings), list), spelledEnds(destinationKinds.Get(r.Settings), list)
	var all []transfer.Transfer
	for _, letter := range []byte(executorKinds.Get(r.Settings)) {
		kind := transfer.ExeKind(letter)
		count := cpuThreads(r)
		if kind != transfer.CPU {
			count = gpuSubExecutors.Get(r.Settings)
		}
		for _, index := range indicesOf(list, kind.IndexesGPU()) {
			for _, src := range sources {
				for _, dst := range destinations {
					t := transfer.Transfer{Src: src, Exe: transfer.Exe{Kind: kind, Index: index}, Dst: dst, SubExecutors: count}
					if sensible(t) && (!sourceExecutes.Get(r.Settings) || readsAtHome(t)) {
						all = append(all, t)
					}
				}
			}
		}
	}
	return all
}

func spelledEnds(kinds string, list []result.Device) [][]transfer.Mem {
	var all [][]transfer.Mem
	for _, letter := range []byte(kinds) {
		indices := []int{0}
		if letter != nullLetter {
			indices = indicesOf(list, transfer.MemKind(letter).IndexesGPU())
		}
		for _, index := range indices {
			all = append(all, endAt(letter, index))
		}
	}
	return all
}

func indicesOf(list []result.Device, gpus bool) []int {
	var indices []int
	for _, d := range list {
		if d.GPU == gpus {
			indices = append(indices, d.Index)
		}
	}
	return indices
}

// sensible reports whether a transfer has an end, and ends that its kind of executor can work with.
func sensible(t transfer.Transfer) bool {
	both := slices.Concat(t.Src, t.Dst)
	deviceMemory := func(m transfer.Mem) bool { return !m.Kind.OnHost() && m.Kind != transfer.Managed }
	switch {
	case onlyCopies(t.Exe.Kind):
		return len(both) == 2
	case t.Exe.Kind == transfer.CPU && slices.ContainsFunc(both, deviceMemory):
		return false
	}
	return len(both) > 0
}

func readsAtHome(t transfer.Transfer) bool {
	return slices.ContainsFunc(t.Src, func(m transfer.Mem) bool {
		return m.Index == t.Exe.Index && m.Kind != transfer.PinnedNearGPU && m.Kind.IndexesGPU() == t.Exe.Kind.IndexesGPU()
	})
}
