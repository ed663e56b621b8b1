package preset

import (
	"fmt"

	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

var (
	firstRung = settings.Setting[int]{
		Name: "SWEEP_MIN", Type: settings.SubExecutors, Default: "1",
		Help: "First count of thread blocks",
	}
	lastRung = settings.Setting[int]{
		Name: "SWEEP_MAX", Type: settings.SubExecutors, Default: "32",
		Help: "Last count of thread blocks",
	}
	localGPU = settings.Setting[int]{Name: "LOCAL_IDX", Type: executingGPU.Type, Default: "0", Help: executingGPU.Help}
)

// A ladder runs transfers one at a time on one GPU, with a row for each count of
// thread blocks. scaling and schmoo differ in its columns and its text.
type ladder struct {
	*runner.Runner
	gpu         int
	first, last int
	columns     []ladderColumn
	notes       text.Footnotes
}

type ladderColumn struct {
	heading  string
	src, dst []transfer.Mem
}

// ladderPreset completes a preset with what every ladder has.
func ladderPreset(p Preset) Preset {
	p.Settings = append([]settings.Any{localGPU, firstRung, lastRung, gpuMemType, fineGrain, kernelsOnly, readSources}, p.Settings...)
	p.OwnCSV, p.Columns = true, []string{"Column", "SrcMem", "Executor", "DstMem", "CUs", "BW(GB/s)", "Bytes", "Remarks"}
	return p
}

// newLadder returns one with no columns yet.
func newLadder(r *runner.Runner) (*ladder, error) {
	gpu, err := chosenGPU(r, localGPU, len(r.Machine.GPUs))
	if err != nil {
		return nil, err
	}
	l := &ladder{Runner: r, gpu: gpu, first: firstRung.Get(r.Settings), last: lastRung.Get(r.Settings)}
	return l, settings.Ordered(r.Settings, firstRung, lastRung)
}

// memory returns a buffer on a GPU, as one end of a transfer.
func (l *ladder) memory(gpu int) []transfer.Mem {
	return []transfer.Mem{{Kind: memKind(l.Runner, gpuMemType, gpuKinds), Index: gpu}}
}

// tests returns how many tests one climb has.
func (l *ladder) tests() int { return (l.last - l.first + 1) * len(l.columns) }

// climb runs every row until the run stops, and hands over each as it finishes.
func (l *ladder) climb(show func(blocks int, row []result.Transfer)) {
	for blocks := l.first; blocks <= l.last && !l.Stopped(); blocks++ {
		row := make([]result.Transfer, len(l.columns))
		for i, column := range l.columns {
			test := l.Run(runner.Case{
				Test: transfer.Test{Transfers: []transfer.Transfer{{
					Src: column.src, Exe: transfer.Exe{Kind: transfer.Kernel, Index: l.gpu}, Dst: column.dst, SubExecutors: blocks,
				}}},
				Labels: map[string]string{"column": column.heading},
			})
			l.notes.Add(test)
			t := test.Transfers[0]
			l.Rows([]string{column.heading, t.Src, t.Exe, t.Dst, fmt.Sprint(blocks), t.GBps.Cell("%.3f"), fmt.Sprint(t.Bytes), result.Remarks(t)})
			row[i] = t
		}
		show(blocks, row)
	}
}
