package tuning

import (
	"slices"
	"time"

	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/limits"
	"github.com/go-transferbench/transferbench/internal/plural"
	"github.com/go-transferbench/transferbench/internal/preset/shared"
	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

var (
	elementBytes = settings.Setting[[]int]{
		Name: "ELEM_BYTES", Type: settings.List(settings.OneOf(4, 8, 16)), Default: "16,8",
		Help: "Bytes in one load to try",
	}
	temporalMask = settings.Setting[int]{
		Name: "TEMPORAL_MASK", Type: settings.Int(1, 3), Default: "3",
		Help: "Try plain loads (1), streaming loads (2) or both (3)",
	}
	readBuffers = settings.Setting[int]{
		Name: "NUM_BUFFERS", Type: settings.Int(1, limits.MaxEnds), Default: "2",
		Help:   "Buffers of the given size to read",
		Detail: "Each iteration reads them all, and all their bytes count.",
	}
	kernelClock = settings.NewSwitch("USE_WALLCLOCK", "1", "Time by the clock inside the kernel, not by events")
	criterion   = settings.Setting[int]{
		Name: "CRITERIA", Type: settings.Int(0, 2), Default: "0",
		Help: "The best combination has the highest max (0), mean (1) or min (2)",
	}
	showExtra = settings.NewSwitch("SHOW_EXTRA", "0", "Also show which combination was best")
)

// readColumns are the GPU, its rates, and from shapeColumn on the combination that gave them.
var readColumns = []string{"Rank", "GPU", "MaxBw (GB/s)", "AvgBw (GB/s)", "MinBw (GB/s)", "#SE", "Blocksize", "Unroll", "EBytes", "Streaming"}

const rateColumn, shapeColumn = 2, 5

// HBM is the preset hbm.
func HBM() command.Command {
	return command.Command{
		Name: "hbm", Summary: "Find how fast each GPU reads its own memory", Example: "hbm --show-extra", Title: "HBM Bandwidth",
		Settings: []settings.Any{
			shared.SubExecutorCounts, shared.BlockSizes.WithDefault("256,512"), shared.Unrolls.WithDefault("16,8,4"), elementBytes, temporalMask,
			readBuffers, shared.Prewarm, kernelClock, shared.GPUIndices, shared.MemType, criterion, shared.ShowDetails, showExtra,
			settings.Size.WithDefault("1G"), settings.Iterations.WithDefault("100"), shared.KernelsOnly, shared.ReadSources,
		},
		OwnCSV: true, Columns: append(slices.Clone(readColumns), "Remarks"),
		Run: runHBM,
	}
}

// A reading is what one combination gave on one GPU.
type reading struct {
	gpu int
	// shape has a value for each column from shapeColumn on.
	shape []int
	test  result.Test
	// rates are the highest, the mean and the lowest.
	rates [3]result.Number
}

func runHBM(r *runner.Runner) error {
	gpus, err := shared.ListedGPUs(r)
	if err != nil {
		return err
	}
	for _, s := range []settings.Setting[int]{settings.BlockSize, settings.Unroll, settings.WordSize, settings.Temporal} {
		shared.WarnIfSwept(r, s)
	}
	r.Options.WarmupTime = time.Duration(shared.Prewarm.Get(r.Settings)) * time.Millisecond
	// A kernel on a stream of its own is timed by events.
	r.Options.StreamPerTransfer = r.Options.StreamPerTransfer || !kernelClock.Get(r.Settings)
	r.Expect(len(gpus) * len(readShapes(r, 0)))
	r.Printf("Reading %s of %d bytes in each iteration, in %s for each GPU (%s-timed)\n",
		plural.Count(readBuffers.Get(r.Settings), "buffer"), r.Options.Bytes, plural.Count(len(readShapes(r, 0)), "way"), byTransfer.clock(r.Options, nil))

	var all, best []reading
	var notes text.Footnotes
	for _, gpu := range gpus {
		var readings []reading
		for _, shape := range readShapes(r, gpu) {
			each := read(r, gpu, shape)
			notes.Add(each.test)
			readings = append(readings, each)
			if r.Stopped() {
				break
			}
		}
		winner := readings[shared.Best(readings, func(each reading) (result.Status, result.Number) {
			return each.test.Status, each.rates[criterion.Get(r.Settings)]
		})]
		r.Rows(append(winner.cells(shared.CSVCell), result.Remarks(winner.test.Transfers...)))
		all, best = append(all, readings...), append(best, winner)
	}
	if shared.ShowDetails.Get(r.Settings) {
		// Scripts take every row with box bars for a GPU's.
		r.Print(readTable(text.Table{}, all, len(readColumns)) + "\n")
	}
	columns := shapeColumn
	if showExtra.Get(r.Settings) {
		columns = len(readColumns)
	}
	r.Printf("%s%s\n", readTable(text.Table{Borders: r.Style().Borders, Groups: []int{rateColumn, shapeColumn}}, best, columns), &notes)
	return nil
}

func readShapes(r *runner.Runner, gpu int) [][]int {
	counts, given := shared.SubExecutorCounts.Lookup(r.Settings)
	if !given {
		counts = []int{r.Machine.GPUs[gpu].SMs}
	}
	streaming := [][]int{1: {0}, 2: {1}, 3: {0, 1}}[temporalMask.Get(r.Settings)]
	return shared.Combinations(counts, shared.BlockSizes.Get(r.Settings), shared.Unrolls.Get(r.Settings), elementBytes.Get(r.Settings), streaming)
}

func read(r *runner.Runner, gpu int, shape []int) reading {
	kernel, buffers := &r.Options.Kernel, readBuffers.Get(r.Settings)
	kernel.Threads, kernel.Unroll, kernel.WordFloats = shape[1], shape[2], shape[3]/4
	kernel.Hints = []transfer.CacheHints{transfer.HintsNone, transfer.HintsBoth}[shape[4]]
	test := r.Run(runner.Case{
		Test: transfer.Test{Transfers: []transfer.Transfer{{
			Src: slices.Repeat([]transfer.Mem{{Kind: shared.GPUKinds[shared.MemType.Get(r.Settings)], Index: gpu}}, buffers),
			Exe: transfer.Exe{Kind: transfer.Kernel, Index: gpu}, SubExecutors: shape[0],
		}}},
		Labels: shared.Labels([]string{"block_size", "unroll", "element_bytes", "streaming", "buffers"}, shape[1], shape[2], shape[3], shape[4], buffers),
	})
	// A transfer's rate counts the bytes of one source.
	t, all := test.Transfers[0], float64(buffers)
	stats := result.Summarise(t.Rates())
	return reading{gpu, shape, test, [...]result.Number{stats.Max.Times(all), t.GBps.Times(all), stats.Min.Times(all)}}
}

func (r reading) cells(cell shared.CellWriter) []string {
	cells := shared.Itoas(0, r.gpu)
	for _, rate := range r.rates {
		cells = append(cells, cell("%.2f", rate))
	}
	return append(cells, shared.Itoas(r.shape...)...)
}

// readTable fills a table with the first columns of some readings.
func readTable(table text.Table, readings []reading, columns int) string {
	table.Heading(readColumns[:columns]...)
	for _, each := range readings {
		table.Row(each.cells(each.test.Cell)[:columns]...)
	}
	table.Rule()
	return table.String()
}
