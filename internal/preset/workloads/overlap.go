package workloads

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/preset/shared"
	"github.com/go-transferbench/transferbench/internal/render/csv"
	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/internal/workload"
	"github.com/go-transferbench/transferbench/parser"
	"github.com/go-transferbench/transferbench/transfer"
)

var (
	overlapSource = settings.Setting[string]{
		Name: "OVERLAP_SRC", Type: locationType, Unset: "the host",
		Help:   "The memory that the transfer reads",
		Detail: "Unset, it is pinned memory on the node nearest the GPU that executes.",
	}
	overlapDestination = settings.Setting[string]{
		Name: "OVERLAP_DST", Type: locationType, Unset: "the GPU",
		Help:   "The memory that the transfer writes",
		Detail: "Unset, it is that of the GPU that executes.",
	}
	overlapBlocks = settings.Setting[int]{Name: shared.GPUSubExecutors.Name, Type: shared.GPUSubExecutors.Type, Default: "16", Help: shared.GPUSubExecutors.Help}

	oneLocation  = regexp.MustCompile(`^[A-Za-z]\d+$`)
	locationType = settings.Type[string]{Range: "one location such as C0 or G1", Parse: func(text string) (string, bool) {
		return text, oneLocation.MatchString(text)
	}}
)

// soloPasses is how many passes of a workload alone are timed together, as a load's are.
const soloPasses = 16

// maxRetained is the most of its rate that a transfer seems to keep on a quiet machine.
const maxRetained = 1.02

// Overlap is the preset overlap.
func Overlap() command.Command {
	only := settings.Load.WithHelp("Try only this workload").WithDetail("With none, all four are tried.")
	return command.Command{
		Name: "overlap", Summary: "Show what a transfer and a workload cost each other when they share a GPU",
		Example: "overlap --overlap-src G0 --overlap-dst G1", Title: "Overlap",
		Settings: slices.Concat(
			[]settings.Any{shared.ExecutingGPU, overlapSource, overlapDestination, overlapBlocks}, timeLimitSettings("30", "100"),
			[]settings.Any{settings.Warmups.WithDefault("1"), only, settings.Size.WithDefault("1G"), shared.KernelsOnly, shared.ReadSources}),
		OwnCSV: true, Columns: csv.OverlapColumns(),
		Run: runOverlap,
	}
}

func runOverlap(r *runner.Runner) error {
	route, err := overlapTransfer(r)
	if err != nil {
		return err
	}
	names, kinds := workload.Names(), []transfer.ExeKind{transfer.Kernel, transfer.CopyEngine, transfer.Bulk}
	if r.Options.Load != "" {
		names = []string{r.Options.Load}
	}
	applyTimeLimits(r)
	r.Expect(len(kinds) + len(names)*(1+len(kinds)))
	r.Printf("Copying %d bytes from %s to %s, alone and beside each workload. Each keeps a share of its rate alone.\n",
		r.Options.Bytes, route.Src[0], route.Dst[0])

	var (
		notes text.Footnotes
		alone []result.Test
		rows  [][]string
		found bool
		most  float64
	)
	for _, kind := range kinds {
		alone = append(alone, runUnderLoad(r, route, kind, ""))
	}
	for _, name := range names {
		solo := computeAlone(r, route, name)
		for i, kind := range kinds {
			o := result.NewOverlap(alone[i], solo, runUnderLoad(r, route, kind, name))
			r.AddOverlap(o)
			notes.AddOverlap(o)
			found = found || o.Status == result.OK
			if keeps, known := o.TransferKeeps.Value(); known {
				most = max(most, keeps)
			}
			rows = append(rows, []string{
				name, o.Route, o.TransferAloneGBps.Text("%.2f"), o.TransferGBps.Text("%.2f"), o.Cell(o.TransferKeeps),
				o.WorkloadAlone.Text("%.1f"), o.WorkloadRate.Text("%.1f"), string(o.Unit), o.Cell(o.WorkloadKeeps),
			})
		}
	}
	for _, test := range alone {
		if test.Status == result.OK {
			notes.Add(test)
		}
	}
	columns := []string{"Workload", "Transfer", "Alone (GB/s)", "Together", "Transfer keeps", "Alone", "Together", "Unit", "Workload keeps"}
	r.Printf("%s%s\n", shared.RuledTable(r, columns, rows, 0, 1), notes.Notes())
	if most > maxRetained {
		r.Warn(fmt.Sprintf("a transfer kept %.1f%% of its rate, so that rate varies by itself, and the transfers' shares are uncertain by at least %.0f points",
			100*most, 100*(most-1)))
	}
	if !found && !r.DryRun() && r.NothingRan() == nil {
		r.Incomplete("no transfer and workload gave both their shares; the notes say why")
	}
	return nil
}

// overlapTransfer returns the transfer, but for the kind of its executor.
func overlapTransfer(r *runner.Runner) (transfer.Transfer, error) {
	gpu, err := shared.ChosenGPU(r, shared.ExecutingGPU, len(r.Machine.GPUs))
	if err != nil {
		return transfer.Transfer{}, err
	}
	line := fmt.Sprintf("1 %d (%s->G%d->%s)", overlapBlocks.Get(r.Settings),
		overlapSource.Or(r.Settings, fmt.Sprint("P", gpu)), gpu, overlapDestination.Or(r.Settings, fmt.Sprint("G", gpu)))
	test, err := parser.Line(line, r.Machine)
	switch {
	case err != nil:
		return transfer.Transfer{}, fmt.Errorf("%s and %s make the line %q: %w", overlapSource.Name, overlapDestination.Name, line, err)
	case len(test.Transfers[0].Src) == 0:
		return transfer.Transfer{}, overlapSource.Reject(r.Settings, "some memory")
	case len(test.Transfers[0].Dst) == 0:
		return transfer.Transfer{}, overlapDestination.Reject(r.Settings, "some memory")
	}
	return test.Transfers[0], nil
}

// runUnderLoad runs the transfer by a kind of executor, under a load or alone.
func runUnderLoad(r *runner.Runner, t transfer.Transfer, kind transfer.ExeKind, load string) result.Test {
	t.Exe.Kind, r.Options.Load = kind, load
	if kind == transfer.CopyEngine {
		t.SubExecutors = 1
	}
	c := runner.Case{Test: transfer.Test{Transfers: []transfer.Transfer{t}}}
	if load != "" {
		c.Labels = map[string]string{"load": load}
	}
	return r.Run(c)
}

// computeAlone runs a load by itself, on each GPU that the transfer would give it.
func computeAlone(r *runner.Runner, t transfer.Transfer, name string) result.Test {
	gpus := []int{t.Exe.Index}
	for _, m := range slices.Concat(t.Src, t.Dst) {
		if !m.Kind.OnHost() {
			gpus = append(gpus, m.Index)
		}
	}
	var tasks []workload.Task
	for _, gpu := range slices.Compact(slices.Sorted(slices.Values(gpus))) {
		tasks = append(tasks, workload.Task{Exe: transfer.Exe{Kind: transfer.Kernel, Index: gpu}, Work: workload.Load(name)})
	}
	defer func(repeats int) { r.Options.SubIterations = repeats }(r.Options.SubIterations)
	r.Options.SubIterations = soloPasses
	return r.Compute(tasks, runner.Case{})
}
