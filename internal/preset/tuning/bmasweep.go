package tuning

import (
	"fmt"

	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/plural"
	"github.com/go-transferbench/transferbench/internal/preset/shared"
	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

var (
	kernelCounts = settings.Setting[[]int]{
		Name: "GFX_SUB_EXECS", Type: settings.ListOrNone(settings.SubExecutors), Unset: "none",
		Help: "Counts of blocks with which to try a kernel too",
	}
	localCopy = settings.NewSwitch("LOCAL_COPY", "0", "The executing GPU is a destination too")
)

// BMASweep is the preset bmasweep.
func BMASweep() command.Command {
	return command.Command{
		Name: "bmasweep", Summary: "Compare batched copies with plain ones, from one GPU to all others",
		Example: "bmasweep --gfx-sub-execs 8,32", Title: "BMA Sweep",
		Settings: []settings.Any{
			shared.ExecutingGPU, shared.SubExecutorCounts.WithDefault("1,2,4,8"), kernelCounts, localCopy, shared.GPUMemType, shared.NumGPUs,
			settings.Size.WithDefault("0"), settings.SweepMinPow2.WithDefault("12"), settings.SweepMaxPow2.WithDefault("30"), shared.KernelsOnly,
		},
		Sweeps: true,
		OwnCSV: true, Columns: []string{"Bytes", "Executor", "CUs", "Destinations", "BW(GB/s)", "Remarks"},
		Run: runBroadcasts,
	}
}

// A broadcaster is one column of the table.
type broadcaster struct {
	heading      string
	kind         transfer.ExeKind
	subExecutors int
}

func runBroadcasts(r *runner.Runner) error {
	t, err := broadcast(r)
	if err != nil {
		return err
	}
	columns := []broadcaster{{"DMA", transfer.CopyEngine, 1}}
	for _, count := range shared.SubExecutorCounts.Get(r.Settings) {
		columns = append(columns, broadcaster{fmt.Sprintf("BMA(%02d)", count), transfer.Batch, count})
	}
	table := text.Table{Borders: r.Style().Borders, Groups: []int{1, 2, 1 + len(columns)}}
	for _, count := range kernelCounts.Get(r.Settings) {
		columns = append(columns, broadcaster{fmt.Sprintf("GFX(%02d)", count), transfer.Kernel, count})
	}
	table.Heading(append([]string{"Bytes"}, shared.Map(columns, func(b broadcaster) string { return b.heading })...)...)

	r.Expect(r.Settings.Sizes().Count() * len(columns))
	r.Printf("Copying from GPU %d to %s at once\n", t.Exe.Index, plural.Count(len(t.Dst), "GPU"))
	var notes text.Footnotes
	for r.Options.Bytes = range shared.UntilStopped(r, r.Settings.Sizes().All()) {
		row := []string{fmt.Sprint(r.Options.Bytes)}
		for _, column := range columns {
			row = append(row, column.cell(r, t, &notes))
		}
		table.Row(row...)
	}
	table.Rule()
	r.Printf("%sAll figures are GB/s. DMA and BMA count the bytes of every destination, and GFX those of one\n%s\n", &table, &notes)
	return nil
}

// broadcast returns the transfer from the executing GPU to all the others, less its kind of executor.
func broadcast(r *runner.Runner) (transfer.Transfer, error) {
	gpus, err := shared.RequireGPUs(r)
	if err != nil {
		return transfer.Transfer{}, err
	}
	from, err := shared.ChosenGPU(r, shared.ExecutingGPU, len(gpus))
	if err != nil {
		return transfer.Transfer{}, err
	}
	kind := shared.GPUKinds[shared.GPUMemType.Get(r.Settings)]
	t := transfer.Transfer{Src: []transfer.Mem{{Kind: kind, Index: from}}, Exe: transfer.Exe{Index: from}}
	for _, gpu := range gpus {
		if gpu.Index != from || localCopy.Get(r.Settings) {
			t.Dst = append(t.Dst, transfer.Mem{Kind: kind, Index: gpu.Index})
		}
	}
	if len(t.Dst) == 0 {
		return t, fmt.Errorf("there is no other GPU to copy to; %s=1 copies within GPU %d", localCopy.Name, from)
	}
	return t, nil
}

// cell runs the column's test at the current size, and writes its CSV row.
func (b broadcaster) cell(r *runner.Runner, t transfer.Transfer, notes *text.Footnotes) string {
	t.Exe.Kind, t.SubExecutors = b.kind, b.subExecutors
	test := r.Run(runner.Case{Test: transfer.Test{Transfers: []transfer.Transfer{t}}, Labels: map[string]string{"column": b.heading}})
	notes.AddAs(fmt.Sprintf("%s at %d", b.heading, r.Options.Bytes), test)
	rate := test.Transfers[0].GBps
	if b.kind != transfer.Kernel {
		rate = rate.Times(float64(len(t.Dst)))
	}
	r.Rows([]string{fmt.Sprint(r.Options.Bytes), t.Exe.String(), fmt.Sprint(b.subExecutors), fmt.Sprint(len(t.Dst)), rate.Cell("%.2f"), result.Remarks(test.Transfers...)})
	return test.Cell("%.2f", rate)
}
