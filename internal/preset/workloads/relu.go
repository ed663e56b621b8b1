package workloads

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/go-transferbench/transferbench/internal/bytesize"
	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/preset/shared"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/internal/workload"
)

var (
	reluElements = settings.Setting[[]int]{
		Name: "RELU_ELEMENTS", Default: "16M,1G",
		Type: settings.List(settings.Type[int]{Range: "a count above 0, such as 1001 or 16M", Parse: func(text string) (int, bool) {
			// A size would have to be whole words.
			if count, err := strconv.Atoi(text); err == nil {
				return count, count > 0
			}
			count, err := bytesize.Parse(text)
			return int(count), err == nil && count > 0
		}}),
		Help:   "Numbers of int8 elements to try",
		Detail: "A size on the command line takes their place. On a CPU the default is 16M,128M.",
	}
	threadBytes = settings.Setting[[]int]{
		Name: "THREAD_BYTES", Type: settings.List(settings.OneOf(4, 8, 16)), Default: "4,8,16",
		Help: "Bytes for each thread to try",
	}
)

// reluBatchElements caps the elements of all the passes in a default batch. It takes an H100 about 6 ms,
// which is a thousand times the cost of timing a batch.
const reluBatchElements = 8 << 30

// ReLU is the preset relu.
func ReLU() command.Command {
	batches := batchSettings("200", fmt.Sprintf("Unless it is given, a batch of large passes has only as many as make %dG elements.", reluBatchElements>>30))
	return workloadPreset(command.Command{
		Name: "relu", Summary: "Find the fastest way for each GPU to compute max(x, 0) on int8", Example: "relu --relu-elements 16M", Title: "ReLU",
		Settings: append([]settings.Any{reluElements, threadBytes, shared.BlockSizes.WithDefault("64,128,256,512")}, batches...),
	}, runRelu)
}

func runRelu(w *workloadRun) error {
	sizes := shapeOf(w, reluElements, []int{16 << 20, 128 << 20})
	if settings.Size.Given(w.Settings) {
		if reluElements.Given(w.Settings) {
			return reluElements.Reject(w.Settings, "left out when a size is given")
		}
		sizes = []int{int(settings.Size.Get(w.Settings))}
		reluElements.Choose(w.Settings, sizes)
	}
	widths, blocks := threadBytes.Get(w.Settings), shared.BlockSizes.Get(w.Settings)
	if w.onCPU() {
		widths, blocks = []int{0}, []int{0}
		if threadBytes.Given(w.Settings) || shared.BlockSizes.Given(w.Settings) {
			w.Warn(fmt.Sprintf("%s and %s have no effect on a CPU", threadBytes.Name, shared.BlockSizes.Name))
		}
	}
	var works []workload.Work
	shapes := shared.Combinations(sizes, widths, blocks)
	for _, shape := range shapes {
		works = append(works, workload.Relu{Elements: int64(shape[0]), ThreadBytes: shape[1], BlockThreads: shape[2]})
	}
	if err := w.begin(works, "relu on int8: GB/s of bytes read plus written, by "+w.bestOfBatches()+"\n"); err != nil {
		return err
	}

	var rows [][]string
	passes := w.Options.SubIterations
	for _, exe := range w.executors {
		for sweep := range shared.UntilStopped(w.Runner, slices.Chunk(shared.UpTo(len(works)), len(widths)*len(blocks))) {
			if elements := shapes[sweep[0]][0]; !settings.SubIterations.Given(w.Settings) {
				w.Options.SubIterations = min(passes, max(reluBatchElements/elements, 1))
			}
			var records []result.Workload
			for _, i := range sweep {
				records = append(records, w.measure(exe, works[i], fmt.Sprint("at ", shapes[i][0])))
			}
			at := shared.Best(records, func(each result.Workload) (result.Status, result.Number) { return each.Status, each.Rate })
			best, keys := records[at], shared.Itoas(shapes[sweep[at]]...)
			if w.onCPU() {
				keys[1], keys[2] = "-", "-"
			} else {
				w.Printf("%s, %s elements, in batches of %d:\n%s\n", exe, keys[0], w.Options.SubIterations, reluGrid(w, widths, blocks, records))
			}
			rows = append(rows, slices.Concat([]string{best.Exe.String()}, keys, workloadCells(best), []string{residence(best)}))
		}
	}
	w.Print("The best cases:\n")
	w.conclude(slices.Concat([]string{"Exe", "Elements", "Bytes/thread", "Threads"}, workloadColumns(works[0]), []string{"Cache-resident"}), rows)
	return nil
}

func reluGrid(w *workloadRun, widths, blocks []int, records []result.Workload) string {
	var rows [][]string
	for i, width := range widths {
		row := shared.Itoas(width)
		for _, record := range records[i*len(blocks):][:len(blocks)] {
			row = append(row, record.Cell("%.2f", record.Rate))
		}
		rows = append(rows, row)
	}
	return shared.RuledTable(w.Runner, append([]string{`Bytes/thread \ Threads`}, shared.Itoas(blocks...)...), rows)
}

func residence(w result.Workload) string {
	switch {
	case w.Status != result.OK:
		return "N/A"
	case w.Cached:
		return "yes"
	}
	return "no"
}
