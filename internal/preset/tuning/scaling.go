package tuning

import (
	"fmt"
	"strings"

	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/preset/shared"
	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

var (
	minBlocks = settings.Setting[int]{
		Name: "SWEEP_MIN", Type: settings.SubExecutors, Default: "1",
		Help: "First count of thread blocks",
	}
	maxBlocks = settings.Setting[int]{
		Name: "SWEEP_MAX", Type: settings.SubExecutors, Default: "32",
		Help: "Last count of thread blocks",
	}
	localGPU = settings.Setting[int]{Name: "LOCAL_IDX", Type: shared.ExecutingGPU.Type, Default: "0", Help: shared.ExecutingGPU.Help}
)

// A blockSweep runs transfers one at a time on one GPU, with a row for each count of
// thread blocks. scaling and schmoo differ in its columns and its text.
type blockSweep struct {
	*runner.Runner
	gpu         int
	first, last int
	columns     []blockSweepColumn
	notes       text.Footnotes
}

type blockSweepColumn struct {
	heading  string
	src, dst []transfer.Mem
}

// blockSweepPreset completes a preset with what every block sweep has.
func blockSweepPreset(p command.Command) command.Command {
	p.Settings = append([]settings.Any{localGPU, minBlocks, maxBlocks, shared.GPUMemType, shared.FineGrain, shared.KernelsOnly, shared.ReadSources}, p.Settings...)
	p.OwnCSV, p.Columns = true, []string{"Column", "SrcMem", "Executor", "DstMem", "CUs", "BW(GB/s)", "Bytes", "Remarks"}
	return p
}

// newBlockSweep returns a sweep with no columns yet.
func newBlockSweep(r *runner.Runner) (*blockSweep, error) {
	gpu, err := shared.ChosenGPU(r, localGPU, len(r.Machine.GPUs))
	if err != nil {
		return nil, err
	}
	l := &blockSweep{Runner: r, gpu: gpu, first: minBlocks.Get(r.Settings), last: maxBlocks.Get(r.Settings)}
	return l, settings.Ordered(r.Settings, minBlocks, maxBlocks)
}

// memory returns a buffer on a GPU, as one end of a transfer.
func (l *blockSweep) memory(gpu int) []transfer.Mem {
	return []transfer.Mem{{Kind: shared.MemKind(l.Runner, shared.GPUMemType, shared.GPUKinds), Index: gpu}}
}

// tests returns how many tests one sweep has.
func (l *blockSweep) tests() int { return (l.last - l.first + 1) * len(l.columns) }

// run runs every row until the run stops, and hands over each as it finishes.
func (l *blockSweep) run(show func(blocks int, row []result.Transfer)) {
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
			l.Rows([]string{column.heading, t.Src.String(), t.Exe.String(), t.Dst.String(), fmt.Sprint(blocks), t.GBps.Cell("%.3f"), fmt.Sprint(t.Bytes), result.Remarks(t)})
			row[i] = t
		}
		show(blocks, row)
	}
}

// Scaling is the preset scaling.
func Scaling() command.Command {
	return blockSweepPreset(command.Command{
		Name: "scaling", Summary: "Copy from one GPU to each device, with more and more thread blocks",
		Example: "scaling 64M --sweep-max 16 --local-idx 1", Title: "Scaling",
		Settings:  []settings.Any{shared.HostMemType, shared.NumNodes, shared.NumGPUs},
		Arguments: []settings.Any{maxBlocks, localGPU},
		Run:       runScaling,
	})
}

func runScaling(r *runner.Runner) error {
	l, err := newBlockSweep(r)
	if err != nil {
		return err
	}
	targets, err := shared.Devices(r)
	switch {
	case err != nil:
		return err
	case len(targets) == 0:
		return shared.NoneToTest(r, "device")
	}
	for _, target := range targets {
		column := blockSweepColumn{strings.ReplaceAll(target.Name(), " ", ""), l.memory(l.gpu), l.memory(target.Index)}
		if !target.GPU {
			column.dst = []transfer.Mem{{Kind: shared.MemKind(r, shared.HostMemType, shared.HostKinds), Index: target.Index}}
		}
		l.columns = append(l.columns, column)
	}
	row := func(label string, cell func(column int) (figure, suffix string)) {
		line := fmt.Sprintf("%-6s", label)
		for column := range l.columns {
			figure, suffix := cell(column)
			line += fmt.Sprintf(" %7s%-5s", figure, suffix)
		}
		r.Print(strings.TrimRight(line, " ") + "\n")
	}

	r.Expect(l.tests())
	r.Printf("GPU-GFX Scaling benchmark:\n==========================\n"+
		"- Copying %d bytes from GPU %d to other devices\n- All numbers reported as GB/sec\n\n", r.Options.Bytes, l.gpu)
	row("NumCUs", func(column int) (string, string) { return l.columns[column].heading, "" })
	best := make([]result.Transfer, len(l.columns))
	l.run(func(blocks int, results []result.Transfer) {
		for i, t := range results {
			// A column in which data went wrong has no best.
			if t.Status == result.Failed || best[i].Status != result.Failed && !t.Migrated && t.GBps.Above(best[i].GBps) {
				best[i] = t
			}
		}
		row(fmt.Sprintf("%4d", blocks), func(column int) (string, string) {
			return result.Cell("%.2f", results[column].GBps, results[column]), ""
		})
	})
	row(" Best", func(column int) (figure, suffix string) {
		t := best[column]
		if t.Status == result.OK {
			suffix = fmt.Sprintf("(%3d)", t.SubExecutors)
		}
		return result.Cell("%.2f", t.GBps, t), suffix
	})
	r.Printf("%s\n", &l.notes)
	return nil
}

var remoteGPU = settings.Setting[int]{
	Name: "REMOTE_IDX", Type: localGPU.Type, Default: "1",
	Help: "The GPU whose memory is remote",
}

// Schmoo is the preset schmoo.
func Schmoo() command.Command {
	return blockSweepPreset(command.Command{
		Name: "schmoo", Summary: "Read, write and copy local and peer memory, with more and more thread blocks",
		Example: "schmoo 64M --remote-idx 3 --sweep-max 16", Title: "Schmoo",
		Settings:  []settings.Any{remoteGPU},
		Arguments: []settings.Any{localGPU, remoteGPU, maxBlocks},
		Sweeps:    true,
		Run:       runSchmoo,
	})
}

func runSchmoo(r *runner.Runner) error {
	if err := shared.RequireTwoGPUs(r, "schmoo", len(r.Machine.GPUs)); err != nil {
		return err
	}
	l, err := newBlockSweep(r)
	if err != nil {
		return err
	}
	peer, err := shared.ChosenGPU(r, remoteGPU, len(r.Machine.GPUs))
	switch {
	case err != nil:
		return err
	case peer == l.gpu:
		return remoteGPU.Reject(r.Settings, "another GPU than "+localGPU.Name)
	}
	local, remote := l.memory(l.gpu), l.memory(peer)
	l.columns = []blockSweepColumn{
		{"Local Read", local, nil}, {"Local Write", nil, local}, {"Local Copy", local, local},
		{"Remote Read", remote, nil}, {"Remote Write", nil, remote}, {"Remote Copy", local, remote},
	}
	headings, routes := "       |", "  #CUs |"
	for _, column := range l.columns {
		headings += fmt.Sprintf(" %-12s|", column.heading)
		routes += fmt.Sprintf("%s->G%02d->%s|", paddedEnd(column.src), l.gpu, paddedEnd(column.dst))
	}

	r.Expect(r.Settings.Sizes().Count() * l.tests())
	for r.Options.Bytes = range shared.UntilStopped(r, r.Settings.Sizes().All()) {
		r.Printf("Bytes to transfer: %d Local GPU: %d Remote GPU: %d\n%s\n%s\n|------|%s\n",
			r.Options.Bytes, l.gpu, peer, headings, routes, strings.Repeat("-------------|", len(l.columns)))
		l.notes = text.Footnotes{}
		l.run(func(blocks int, results []result.Transfer) {
			row := fmt.Sprintf("%6d", blocks)
			for _, t := range results {
				row += fmt.Sprintf("   %11s", result.Cell("%.3f", t.GBps, t))
			}
			r.Print(row + "\n")
		})
		r.Printf("%s\n", &l.notes)
	}
	return nil
}

// paddedEnd writes an end of at most one buffer in three characters.
func paddedEnd(end []transfer.Mem) string {
	if len(end) == 0 {
		return "N00"
	}
	return fmt.Sprintf("%c%02d", end[0].Kind, end[0].Index)
}
