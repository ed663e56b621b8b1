// Package workloads has the presets that time computations, alone or beside a transfer.
package workloads

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/preset/shared"
	"github.com/go-transferbench/transferbench/internal/render/csv"
	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/internal/workload"
	"github.com/go-transferbench/transferbench/transfer"
)

var timedTime = settings.Setting[int]{
	Name: "TIMED_MSEC", Type: settings.Int(1, settings.Unbounded),
	Help:   "Time each test for at least this long",
	Detail: fmt.Sprintf("A test still has at least %d timed iterations. NUM_ITERATIONS takes its place when given.", minSamples),
}

// minSamples is the fewest timed iterations that compare can judge a measurement by.
const minSamples = 5

// timeLimitSettings lists the settings of a preset that warms up and measures for a time, with their defaults in milliseconds. See applyTimeLimits.
func timeLimitSettings(warmup, timed string) []settings.Any {
	iterations := settings.Iterations.WithDefault("")
	iterations.Unset = "by time"
	return []settings.Any{shared.Prewarm.WithDefault(warmup), timedTime.WithDefault(timed), iterations}
}

func applyTimeLimits(r *runner.Runner) {
	r.Options.WarmupTime = time.Duration(shared.Prewarm.Get(r.Settings)) * time.Millisecond
	if !settings.Iterations.Given(r.Settings) && settings.SubIterations.Get(r.Settings) > 0 {
		r.Options.Iterations, r.Options.Duration = 0, time.Duration(timedTime.Get(r.Settings))*time.Millisecond
		r.Options.MinIterations = minSamples
	}
}

// cpuPasses is how many passes a batch has on a CPU.
const cpuPasses = 2

// batchSettings lists the settings of a preset whose measurement is the best of some batches, of so many passes on a GPU.
// The remarks go into the help on the passes.
func batchSettings(passes string, remarks ...string) []settings.Any {
	batches, launches := settings.Iterations.WithDefault(fmt.Sprint(minSamples)), settings.SubIterations.WithDefault(passes)
	batches.Help, launches.Help = "Timed batches, of which the best counts", "Passes in a batch"
	launches.Detail = strings.Join(append(remarks, fmt.Sprintf("On a CPU the default is %d.", cpuPasses)), " ")
	return []settings.Any{batches, launches, settings.Warmups.WithDefault("1"), shared.Prewarm}
}

// workloadPreset completes a preset that runs one workload on each GPU in turn.
func workloadPreset(p command.Command, run func(*workloadRun) error) command.Command {
	p.Settings = append(p.Settings, shared.NumGPUs, shared.GPUIndices, settings.NoLoad)
	p.OwnCSV, p.Columns = true, csv.WorkloadColumns()
	p.Run = func(r *runner.Runner) error {
		w := &workloadRun{Runner: r}
		if err := w.place(); err != nil {
			return err
		}
		return run(w)
	}
	return p
}

// A workloadRun measures some shapes of a workload on each of some executors.
type workloadRun struct {
	*runner.Runner
	executors []transfer.Exe
	// noGPU is why the one executor is a NUMA node, if it is.
	noGPU error
	best  bool
	notes text.Footnotes
}

// place chooses the GPUs, or else the first node with CPUs and memory.
func (w *workloadRun) place() error {
	gpus, err := shared.FirstDevices(w.Runner, shared.NumGPUs, len(w.Machine.GPUs), true)
	if err != nil {
		return err
	}
	indices := shared.GPUIndices.Get(w.Settings)
	switch {
	case len(indices) == 0:
		indices = shared.UpTo(len(gpus))
	case len(gpus) == 0:
		return shared.NoneToTest(w.Runner, "GPU")
	case slices.Max(indices) >= len(gpus):
		return shared.GPUIndices.Reject(w.Settings, fmt.Sprintf("a list of GPUs from 0 to %d, which are those in use", len(gpus)-1))
	}
	for _, gpu := range indices {
		w.executors = append(w.executors, transfer.Exe{Kind: transfer.Kernel, Index: gpu})
	}
	if len(w.executors) > 0 {
		return nil
	}
	w.noGPU = shared.NoneToTest(w.Runner, "GPU")
	if w.Machine.Simulated != "" {
		return fmt.Errorf("a simulated machine runs workloads only on its GPUs, and %w", w.noGPU)
	}
	shared.NoteMissingGPUs(w.Runner)
	node := slices.IndexFunc(w.Machine.Nodes, func(n transfer.Node) bool { return len(n.CPUs) > 0 && n.MemoryBytes > 0 })
	w.executors = []transfer.Exe{{Kind: transfer.CPU, Index: max(node, 0)}}
	return nil
}

func (w *workloadRun) onCPU() bool { return w.noGPU != nil }

// shapeOf returns a part of the shape, which on a CPU has a smaller default.
func shapeOf[T any](w *workloadRun, s settings.Setting[T], onCPU T) T {
	if w.onCPU() && !s.Given(w.Settings) {
		s.Choose(w.Settings, onCPU)
	}
	return s.Get(w.Settings)
}

// timeInBatches makes each measurement the best of the batches, and says so in words.
func (w *workloadRun) timeInBatches() string {
	batches := w.bestOfBatches()
	return fmt.Sprintf("%s of %d", batches, w.Options.SubIterations)
}

// bestOfBatches is like timeInBatches, but its words leave out the passes in a batch.
func (w *workloadRun) bestOfBatches() string {
	w.best, w.Options.WarmupTime = true, time.Duration(shared.Prewarm.Get(w.Settings))*time.Millisecond
	w.Options.SubIterations = max(shapeOf(w, settings.SubIterations, cpuPasses), 1)
	batches := "batches"
	if count := w.Options.Iterations; count == 1 {
		batches = "1 batch"
	} else if count > 1 {
		batches = fmt.Sprint(count, " batches")
	}
	return "one pass in the best of " + batches
}

// begin refuses a shape that no executor can run, and then prints the heading.
func (w *workloadRun) begin(works []workload.Work, heading string) error {
	for _, work := range works {
		var refusals []string
		for _, exe := range w.executors {
			var gpu *transfer.GPU
			if !w.onCPU() {
				gpu = &w.Machine.GPUs[exe.Index]
			}
			refusals = append(refusals, work.Refusal(gpu))
		}
		if !slices.Contains(refusals, "") {
			return fmt.Errorf("%s cannot run: %s", work.Describe().Name, refusals[0])
		}
	}
	w.Expect(len(works) * len(w.executors))
	if w.onCPU() {
		w.Printf("This runs on the CPUs of %s, since %v\n", w.executors[0], w.noGPU)
	}
	w.Print(heading + "\n")
	return nil
}

// ignoreSize is for a preset whose shape has settings of its own.
func (w *workloadRun) ignoreSize() {
	if settings.Size.Given(w.Settings) {
		w.Warn("the size is ignored: this preset takes its shape from the flags that its --help lists")
	}
}

// measure runs one shape, which some words name in the notes.
func (w *workloadRun) measure(exe transfer.Exe, work workload.Work, words ...string) result.Workload {
	test := w.Compute([]workload.Task{{Exe: exe, Work: work}}, runner.Case{Best: w.best})
	w.notes.AddAs(strings.Join(append([]string{exe.String()}, words...), " "), test)
	w.Rows(csv.WorkloadRows(test)...)
	return test.Workloads[0]
}

// tabulate measures each shape on each executor, and prints a row for each. Keys tell the shapes apart.
func (w *workloadRun) tabulate(works []workload.Work, columns []string, keys [][]string) {
	var rows [][]string
	for _, exe := range w.executors {
		for i, work := range works {
			record := w.measure(exe, work, keys[i]...)
			rows = append(rows, slices.Concat([]string{record.Exe.String()}, keys[i], workloadCells(record), []string{record.Method.String()}))
		}
	}
	w.conclude(slices.Concat([]string{"Exe"}, columns, workloadColumns(works[0]), []string{"Method"}), rows)
}

// conclude prints a table whose last column is text, and the notes.
func (w *workloadRun) conclude(columns []string, rows [][]string) {
	w.Printf("%s%s\n", shared.RuledTable(w.Runner, columns, rows, len(columns)-1), &w.notes)
}

func workloadColumns(work workload.Work) []string {
	return []string{"Time (us)", work.Describe().Unit + "/s", "Peak", "Share"}
}

func workloadCells(w result.Workload) []string {
	return []string{
		w.Cell("%.2f", w.PassSeconds.Times(1e6)), w.Cell("%.3f", w.Rate), w.Peak.Text("%.1f"), w.Cell("%.1f%%", w.PeakShare.Times(100)),
	}
}

// extent declares one number of a shape.
func extent(name, count, help, onCPU string) settings.Setting[int] {
	s := settings.Setting[int]{Name: name, Type: settings.Int(1, settings.Unbounded), Default: count, Help: help}
	if onCPU != "" {
		s.Detail = "On a CPU the default is " + onCPU + "."
	}
	return s
}

// extents is one of some counts of numbers, with an x or a comma between them.
func extents(wanted string, counts ...int) settings.Type[[]int] {
	return settings.Type[[]int]{Range: wanted + ", each 1 or more", Parse: func(text string) ([]int, bool) {
		list, ok := settings.List(settings.Int(1, settings.Unbounded)).Parse(strings.ReplaceAll(text, "x", ","))
		return list, ok && slices.Contains(counts, len(list))
	}}
}
