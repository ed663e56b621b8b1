package latency

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/engine/probe"
	"github.com/go-transferbench/transferbench/internal/preset/shared"
	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
)

// maxBlocks is the largest grid of the empty preset.
const maxBlocks = 65535

var (
	batchSizes = settings.Setting[[]int]{
		Name: "BATCHSIZES", Type: settings.List(settings.Int(0, probe.MaxBatch)), Default: "1,16,256",
		Help:   "Launches that are timed together",
		Detail: "0 shows what the timing itself costs.",
	}
	gridSizes = settings.Setting[[]int]{
		Name: "GRIDSIZES", Type: settings.ListOrNone(settings.Int(1, maxBlocks)), Unset: "all SMs",
		Help:   "Blocks in a launch",
		Detail: "Unset, it is the number of SMs of GPU 0. A comma alone tries every count.",
	}
	// An empty kernel needs no whole warps.
	anyBlockSizes = settings.Setting[[]int]{
		Name: shared.BlockSizes.Name, Type: settings.List(settings.Int(1, 1024)), Default: "256", Help: shared.BlockSizes.Help,
	}
)

var (
	launchKeys   = []string{"BatS", "GrdS", "BlkS", "Rank", "GPU"}
	launchClocks = []struct {
		name     string
		quantity probe.Quantity
	}{{"Evt", probe.LaunchByEvents}, {"Cpu", probe.LaunchByHost}}
)

// Empty is the preset empty.
func Empty() command.Command {
	return command.Command{
		Name: "empty", Summary: "Time the launch of a kernel that does nothing", Example: "empty --batchsizes 0,1,1000", Title: "EmptyKernel",
		Settings: []settings.Any{batchSizes, gridSizes, anyBlockSizes, shared.NumGPUs, probeIterations("5"), settings.NoLoad},
		OwnCSV:   true, Columns: launchColumns(0),
		Run: runEmpty,
	}
}

func runEmpty(r *runner.Runner) error {
	gpus, err := shared.RequireGPUs(r)
	if err != nil {
		return err
	}
	grids := gridSizes.Or(r.Settings, []int{r.Machine.GPUs[0].SMs})
	if len(grids) == 0 {
		if others := len(batchSizes.Get(r.Settings)) * len(anyBlockSizes.Get(r.Settings)); others*maxBlocks > settings.MaxCombinations {
			return gridSizes.Reject(r.Settings, fmt.Sprintf("a list of sizes, since all %d with the other lists make more than %d combinations",
				maxBlocks, settings.MaxCombinations))
		}
		grids = shared.UpTo(maxBlocks + 1)[1:]
	}
	shown := 0
	if r.Style().Iterations {
		shown = settings.Iterations.Get(r.Settings)
	}
	shapes := shared.Combinations(batchSizes.Get(r.Settings), grids, anyBlockSizes.Get(r.Settings))
	r.Expect(len(shapes) * len(gpus))
	r.Print("Microseconds for one launch of an empty kernel, as a mean over its batch\n" +
		"Evt: by events, with the launches queued beforehand\nCpu: by the host, from its first call until the last kernel has ended\n\n")
	r.Print(launchRow(launchColumns(shown)))

	var notes text.Footnotes
	for shape := range shared.UntilStopped(r, slices.Values(shapes)) {
		for _, gpu := range gpus {
			test := r.Probe(probe.Empty{GPU: gpu.Index, Batch: shape[0], Blocks: shape[1], Threads: shape[2]}, runner.Case{})
			notes.AddAs(gpu.String(), test)
			keys := shared.Itoas(shape[0], shape[1], shape[2], 0, gpu.Index)
			r.Print(launchRow(slices.Concat(keys, launchCells(test, shown, test.Cell))))
			r.Rows(slices.Concat(keys, launchCells(test, 0, shared.CSVCell)))
		}
	}
	r.Printf("%s\n", &notes)
	return nil
}

// launchColumns names the columns of a table that shows so many iterations.
func launchColumns(shown int) []string {
	columns := slices.Clone(launchKeys)
	for _, clock := range launchClocks {
		for i := range shown {
			columns = append(columns, fmt.Sprint(clock.name, i))
		}
		columns = append(columns, clock.name+"Min", clock.name+"Avg", clock.name+"Max")
	}
	return columns
}

func launchCells(test result.Test, shown int, cell shared.CellWriter) []string {
	var cells []string
	for _, clock := range launchClocks {
		series := test.Probe.Series(clock.quantity)
		figures := make([]result.Number, shown)
		copy(figures, series.Samples)
		for _, figure := range append(figures, series.Min, series.Mean, series.Max) {
			cells = append(cells, cell("%.3f", figure))
		}
	}
	return cells
}

// launchRow has fixed widths, so that it can be printed at once. Scripts split it at the spaces.
func launchRow(cells []string) string {
	widths := []int{4, 8, 4, 4, 3, 6}
	padded := make([]string, len(cells))
	for i, cell := range cells {
		padded[i] = fmt.Sprintf("%*s", widths[min(i, len(widths)-1)], cell)
	}
	return strings.Join(padded, " ") + "\n"
}
