package sweep

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/internal/plural"
	"github.com/go-transferbench/transferbench/internal/preset/shared"
	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

// nullLetter stands for no memory among the letters of an end.
const nullLetter = 'N'

// The kinds that a preset combines, as their letters. Each preset gives them defaults of its own.
var (
	sourceKinds      = settings.Setting[string]{Name: "SWEEP_SRC", Type: letters("CPHGMNBDKFU"), Help: "Kinds of source to try"}
	executorKinds    = settings.Setting[string]{Name: "SWEEP_EXE", Type: letters("CGDBT"), Help: "Kinds of executor to try"}
	destinationKinds = settings.Setting[string]{Name: "SWEEP_DST", Type: sourceKinds.Type, Help: "Kinds of destination to try"}
)

// letters is some of the choices, in any order.
func letters(choices string) settings.Type[string] {
	return settings.Type[string]{
		Range: "some of the letters " + choices + ", each at most once",
		Parse: func(text string) (string, bool) {
			text = strings.ToUpper(text)
			unfit := func(letter rune) bool {
				return !strings.ContainsRune(choices, letter) || strings.Count(text, string(letter)) > 1
			}
			return text, text != "" && !strings.ContainsFunc(text, unfit)
		},
	}
}

// endAt returns the end of a transfer that a letter and an index stand for.
func endAt(letter byte, index int) []transfer.Mem {
	if letter == nullLetter {
		return nil
	}
	return []transfer.Mem{{Kind: transfer.MemKind(letter), Index: index}}
}

// onlyCopies reports whether an executor needs both a source and a destination to be worth trying.
func onlyCopies(kind transfer.ExeKind) bool { return kind != transfer.CPU && kind != transfer.Kernel }

// gpuBlocks is NUM_GPU_SE for a preset whose default does not depend on the GPU.
func gpuBlocks(count string) settings.Setting[int] {
	return shared.GPUSubExecutors.WithDefault(count).WithDetail("")
}

var sourceExecutes = settings.NewSwitch("SWEEP_SRC_IS_EXE", "0", "Try only transfers whose source is on the executing device")

// sweepCandidates returns the transfers that a sweep combines, and notes on those that this machine cannot run.
func sweepCandidates(r *runner.Runner) ([]transfer.Transfer, *text.Footnotes, error) {
	list, err := shared.Devices(r)
	if err != nil {
		return nil, nil, err
	}
	var (
		pool    []transfer.Transfer
		notes   text.Footnotes
		refused []string
	)
	for _, t := range candidateTransfers(r, list) {
		refusal := shared.Refusal(r, t)
		if refusal == nil {
			pool = append(pool, t)
			continue
		}
		refused = append(refused, fmt.Sprintf("%s: %s", t, refusal.Reason))
		notes.Note("left out, because "+refusal.Reason, t.String())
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
	return "; " + shared.NoneToTest(r, "GPU").Error()
}

// candidateTransfers lists what the letters spell on the devices, less what no machine could run.
// The executor changes slowest, then the source, then the destination.
func candidateTransfers(r *runner.Runner, list []result.Device) []transfer.Transfer {
	sources, destinations := candidateEnds(sourceKinds.Get(r.Settings), list), candidateEnds(destinationKinds.Get(r.Settings), list)
	var all []transfer.Transfer
	for _, letter := range []byte(executorKinds.Get(r.Settings)) {
		kind := transfer.ExeKind(letter)
		count := shared.CPUThreads(r)
		if kind != transfer.CPU {
			count = shared.GPUSubExecutors.Get(r.Settings)
		}
		for _, index := range indicesOf(list, kind.IndexesGPU()) {
			for _, src := range sources {
				for _, dst := range destinations {
					t := transfer.Transfer{Src: src, Exe: transfer.Exe{Kind: kind, Index: index}, Dst: dst, SubExecutors: count}
					if suitsExecutor(t) && (!sourceExecutes.Get(r.Settings) || shared.ReadsLocalMemory(t)) {
						all = append(all, t)
					}
				}
			}
		}
	}
	return all
}

func candidateEnds(kinds string, list []result.Device) [][]transfer.Mem {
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

// suitsExecutor reports whether a transfer has an end, and ends that its kind of executor can work with.
func suitsExecutor(t transfer.Transfer) bool {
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
