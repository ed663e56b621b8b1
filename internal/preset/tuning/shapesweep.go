// Package tuning has the presets that search for the best kernel shape or number of thread blocks.
package tuning

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/preset/shared"
	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/parser"
	"github.com/go-transferbench/transferbench/transfer"
)

var transferCount = settings.Setting[int]{
	Name: "NUM_TRANSFERS", Type: settings.Int(1, settings.Unbounded), Default: "1",
	Help: "How many transfers are written in the swept line",
}

// A shapeSweep runs one line in every shape of a kernel, with a row for each
// shape and a column for each count of sub-executors. gfxsweep and tdmsweep are two.
type shapeSweep struct {
	// name is the executor's, as in "GFX".
	name     string
	executor transfer.ExeKind
	// line holds the transfers of a config line, without its counts.
	line settings.Setting[string]
	// axes nest in this order, the last changing fastest.
	axes   []axis
	counts settings.Setting[[]int]
}

// An axis is a list of values for one of the common settings.
type axis struct {
	// heading names its column, and title its line under the best case.
	heading, title string
	list           settings.Setting[[]int]
	sets           settings.Setting[int]
	// noEffect, when not empty, is why the values make no difference. Only the first is then shown.
	noEffect string
}

// listOf declares the list of values that an axis tries for a setting.
func listOf(name string, s settings.Setting[int], values string) settings.Setting[[]int] {
	return settings.Setting[[]int]{Name: name, Type: settings.List(s.Type), Default: values, Help: "Values of " + s.Name + " to try"}
}

// preset completes a preset with the sweep's settings, columns and code.
func (s shapeSweep) preset(p command.Command) command.Command {
	own := []settings.Any{s.line, transferCount}
	for _, a := range s.axes {
		own = append(own, a.list)
	}
	p.Settings = slices.Concat(own, []settings.Any{s.counts, timingMode}, p.Settings)
	p.Title, p.Run = s.name+" Sweep", s.run
	p.OwnCSV, p.Columns = true, append(s.headings(), "CUs", "BW(GB/s)", "Bytes", "Remarks")
	return p
}

func (s shapeSweep) headings() []string {
	return shared.Map(s.axes, func(a axis) string { return a.heading })
}

// configLine returns the swept line with a count of sub-executors.
func (s shapeSweep) configLine(values *settings.Values, subExecutors int) string {
	return fmt.Sprintf("%d %d %s", transferCount.Get(values), subExecutors, s.line.Get(values))
}

// transfers reads the swept line, and checks that the machine can run it in its tuned shape.
func (s shapeSweep) transfers(r *runner.Runner) ([]transfer.Transfer, error) {
	if len(r.Machine.GPUs) == 0 {
		return nil, shared.NoneToTest(r, "GPU")
	}
	line := s.configLine(r.Settings, 1)
	test, err := parser.Line(line, r.Machine)
	if err != nil {
		return nil, fmt.Errorf("%s and %s make the line %q: %w", transferCount.Name, s.line.Name, line, err)
	}
	if slices.ContainsFunc(test.Transfers, func(t transfer.Transfer) bool { return t.Exe.Kind != s.executor }) {
		return nil, s.line.Reject(r.Settings, fmt.Sprintf("transfers by executor %c only", s.executor))
	}
	r.Options.Kernel, r.Options.Bulk = transfer.KernelShape{}, transfer.BulkShape{}
	if err := r.Check(test); err != nil {
		return nil, fmt.Errorf("%s %q cannot run: %w", s.line.Name, s.line.Get(r.Settings), err)
	}
	return test.Transfers, nil
}

// shapes returns the values of the axes for each row.
func (s shapeSweep) shapes(r *runner.Runner) [][]int {
	lists := make([][]int, len(s.axes))
	for i, a := range s.axes {
		lists[i] = a.list.Get(r.Settings)
		if a.noEffect == "" {
			shared.WarnIfSwept(r, a.sets)
			continue
		}
		lists[i] = lists[i][:1]
		if a.list.Given(r.Settings) {
			r.Warn(fmt.Sprintf("%s has no effect, and only its first value is shown: %s", a.list.Name, a.noEffect))
		}
	}
	return shared.Combinations(lists...)
}

// apply returns the settings of one shape. Both its options and the command that repeats it come from them.
func (s shapeSweep) apply(values *settings.Values, shape []int) *settings.Values {
	for i, a := range s.axes {
		if a.noEffect == "" {
			values = a.sets.With(values, shape[i])
		}
	}
	return values
}

// A sweptCase is one cell of the table.
type sweptCase struct {
	shape        []int
	subExecutors int
	rate         result.Number
}

var sweepRule = strings.Repeat("=", 87) + "\n"

func (s shapeSweep) run(r *runner.Runner) error {
	transfers, err := s.transfers(r)
	if err != nil {
		return err
	}
	shapes, counts, timing := s.shapes(r), s.counts.Get(r.Settings), chooseTiming(r.Settings, transfers)
	r.Expect(len(shapes) * len(counts))
	s.introduce(r, transfers, timing)

	var notes text.Footnotes
	var best sweptCase
	highest := make([]result.Number, len(counts))
	for shape := range shared.UntilStopped(r, slices.Values(shapes)) {
		options := s.apply(r.Settings, shape).Options()
		r.Options.Kernel, r.Options.Bulk = options.Kernel, options.Bulk
		r.Print(s.row(shared.Itoas(shape...), len(counts), func(column int) string {
			test := r.Run(s.testCase(transfers, shape, counts[column]))
			notes.Add(test)
			rate := timing.rate(test)
			r.Rows(slices.Concat(shared.Itoas(shape...), shared.Itoas(counts[column]), []string{rate.Cell("%.2f"), fmt.Sprint(r.Options.Bytes), result.Remarks(test.Transfers...)}))
			if rate.Above(highest[column]) {
				highest[column] = rate
			}
			if rate.Above(best.rate) {
				best = sweptCase{shape, counts[column], rate}
			}
			return test.Cell("%.2f", rate)
		}))
	}
	r.Print(s.row(s.headings(), len(counts), func(column int) string { return highest[column].Text("%.2f") }))
	r.Printf("%s%s", &notes, sweepRule)
	if best.shape != nil {
		s.showBest(r, best, timing.clock(r.Options, transfers))
	}
	return nil
}

func (s shapeSweep) testCase(transfers []transfer.Transfer, shape []int, subExecutors int) runner.Case {
	c := runner.Case{Test: transfer.Test{Transfers: slices.Clone(transfers)}, Labels: map[string]string{}}
	for i := range c.Test.Transfers {
		c.Test.Transfers[i].SubExecutors = subExecutors
	}
	for i, a := range s.axes {
		if a.noEffect == "" {
			c.Labels[a.sets.Name] = fmt.Sprint(shape[i])
		}
	}
	return c
}

func (s shapeSweep) introduce(r *runner.Runner, transfers []transfer.Transfer, timing timing) {
	r.Printf("%s sweep: (%d bytes per Transfer). All values are %s-timed GB/s\n%s", s.name, r.Options.Bytes, timing.clock(r.Options, transfers), sweepRule)
	for i, t := range transfers {
		r.Printf("Transfer %5d: (%s)\n", i, t)
	}
	counts := s.counts.Get(r.Settings)
	r.Print(sweepRule + s.row(s.headings(), len(counts), func(column int) string { return fmt.Sprintf("SE %03d", counts[column]) }))
}

// row has fixed widths, so that it can be printed as soon as it is measured.
func (s shapeSweep) row(keys []string, columns int, cell func(column int) string) string {
	var row strings.Builder
	for i, a := range s.axes {
		fmt.Fprintf(&row, " %*s  ", len(a.heading), keys[i])
	}
	for column := range columns {
		fmt.Fprintf(&row, " %8s", cell(column))
	}
	return row.String() + "\n"
}

func (s shapeSweep) showBest(r *runner.Runner, best sweptCase, clock string) {
	r.Printf("Highest bandwidth found: %s GB/s (%s-timed)\n", best.rate.Text("%7.2f"), clock)
	for i, a := range s.axes {
		if a.noEffect == "" {
			r.Printf("          %-13s: %7d  [%s=%[2]d]\n", a.title, best.shape[i], a.sets.Name)
		}
	}
	r.Printf("          %-13s: %7d\nCommand to run best result:\n%s\n", "NumSubExec", best.subExecutors,
		r.Command(s.apply(r.Settings, best.shape), "cmdline", fmt.Sprint(r.Options.Bytes), s.configLine(r.Settings, best.subExecutors)))
}

// GFXSweep is the preset gfxsweep.
func GFXSweep() command.Command {
	kernels := listOf("KERNELS", settings.KernelChoice, "0").WithDetail("It has no effect, and only the first is shown.")
	return shapeSweep{
		name: "GFX", executor: transfer.Kernel,
		line: settings.Setting[string]{
			Name: "GFX_TRANSFER", Type: settings.Text, Default: "R0G0->R0G0->R0G0",
			Help: "The transfers to tune, as in a config line",
		},
		axes: []axis{
			{heading: "WvO", title: "WaveOrder", list: listOf("WAVE_ORDERS", settings.WaveOrder, "0"), sets: settings.WaveOrder},
			{heading: "WSz", title: "WordSize", list: listOf("WORDSIZES", settings.WordSize, "4"), sets: settings.WordSize},
			{heading: "TpM", title: "Temporal Mode", list: listOf("TEMPORAL_MODES", settings.Temporal, "0"), sets: settings.Temporal},
			{heading: "BlkS", title: "BlockSize", list: shared.BlockSizes.WithDefault("256,512,768,1024"), sets: settings.BlockSize},
			{heading: "UnR", title: "Unroll", list: shared.Unrolls.WithDefault("1,2,4,8,16"), sets: settings.Unroll},
			{heading: "KrN", list: kernels, noEffect: settings.OneKernel},
		},
		counts: shared.SubExecutorCounts.WithDefault("4,8,16,32,64"),
	}.preset(command.Command{
		Name: "gfxsweep", Summary: "Find the best kernel shape for transfers of executor G",
		Example:  `gfxsweep 64M --gfx-transfer "C0->G0->G0" --num-sub-execs 1,2,4`,
		Settings: []settings.Any{shared.KernelsOnly},
	})
}

// TDMSweep is the preset tdmsweep.
func TDMSweep() command.Command {
	return shapeSweep{
		name: "TDM", executor: transfer.Bulk,
		line: settings.Setting[string]{
			Name: "TDM_TRANSFER", Type: settings.Text, Default: "G0->T0->G0",
			Help: "The transfers to tune, as in a config line",
		},
		axes: []axis{
			{heading: "BlkO", title: "BlockOrder", list: listOf("BLOCK_ORDERS", settings.BulkBlockOrder, "0"), sets: settings.BulkBlockOrder},
			{heading: "BlkS", title: "BlockSize", list: shared.BlockSizes.WithDefault("32"), sets: settings.BulkBlockSize},
			{heading: "LDSBytes", title: "LDS Bytes", list: listOf("LDS_BYTES", settings.BulkStaging, "8192,16384,32768,65536,0"), sets: settings.BulkStaging},
		},
		counts: shared.SubExecutorCounts.WithDefault("2,4,8,16,32,64"),
	}.preset(command.Command{
		Name: "tdmsweep", Summary: "Find the best shape for bulk copies of executor T",
		Example: "tdmsweep 64M --lds-bytes 32768,131072",
	})
}
