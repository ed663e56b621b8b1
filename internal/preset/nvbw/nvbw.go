// Package nvbw is the preset that runs nvbandwidth's test cases.
package nvbw

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/engine/probe"
	"github.com/go-transferbench/transferbench/internal/preset/latency"
	"github.com/go-transferbench/transferbench/internal/preset/shared"
	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

const presetName = "nvbw"

var loopCount = settings.Setting[int]{
	Name: "LOOP_COUNT", Type: settings.Int(1, settings.MaxRepeats), Unset: "by size",
	Help:   "Copies within an iteration",
	Detail: "Unset, it is NUM_SUBITERATIONS if that is above 1, and otherwise up to 16: enough for 512M over a link, or 8G within a GPU. A kernel that goes both ways always makes 16.",
}

// Preset is the preset nvbw.
func Preset() command.Command {
	size := settings.Size.WithDefault("512M").WithHelp("Bytes in each copy that is measured").WithDetail("")
	return command.Command{
		Name: presetName, Summary: "Run nvbandwidth's test cases, with its names and its layout",
		Example: "nvbw --case host_to_device_memcpy_ce --case device_local_copy", Title: "nvbw", MoreHelp: optionsHelp(),
		Settings: []settings.Any{
			size, listCases, chosenCases, casePrefixes, loopCount, shared.NumGPUs, shared.ShowDetails, disableAffinity, perfFormatter,
			settings.Iterations.WithDefault("3"), settings.Warmups.WithDefault("1"), shared.KernelsOnly, shared.ReadSources,
		},
		OwnCSV: true, Columns: []string{"Case", "Row", "Column", "Value", "Unit", "Status", "Remarks"},
		Run: run,
	}
}

// suiteRun is one run of nvbw.
type suiteRun struct {
	*runner.Runner
	// repeats and warmups are the options before any case changed them.
	repeats, warmups int
	// sameBuffers has the cells that use the same buffers, under the name of those.
	sameBuffers map[string][]*cellRun
}

// An cellRun is a cell of a chosen case, with its record once it has run.
type cellRun struct {
	cellPlan
	name        string
	row, column int
	test        *result.Test
	// leftOut has the records of its unreachable transfers.
	leftOut []result.Transfer
}

func run(r *runner.Runner) error {
	if listCases.Get(r.Settings) {
		printCases(r)
		return nil
	}
	cases, err := chooseCases(r.Settings)
	if err != nil {
		return err
	}
	gpus, err := shared.RequireGPUs(r)
	if err != nil {
		return err
	}
	warnOfIdleOptions(r)
	machine := planner{r.Machine.GPUs[:len(gpus)], r.Options.Bytes}
	n := suiteRun{Runner: r, repeats: r.Options.SubIterations, warmups: r.Options.Warmups, sameBuffers: map[string][]*cellRun{}}
	entries := make([][]*cellRun, len(cases))
	for i, c := range cases {
		entries[i] = n.planCells(c, machine)
		r.Expect(len(entries[i]))
	}
	for i, gpu := range machine.gpus {
		r.Printf("Device %d: %s (%s)\n", i, gpu.Name, gpu.PCI)
	}
	r.Print("\n")
	for i, c := range cases {
		n.runCase(c, entries[i], len(gpus))
	}
	// These come last, to keep the cases in nvbandwidth's layout.
	var all text.Footnotes
	for _, e := range slices.Concat(entries...) {
		if e.test != nil {
			all.Add(*e.test)
		}
	}
	r.Print(all.Reached())
	return nil
}

// planCells returns the cells of a case, row by row.
func (n suiteRun) planCells(c testCase, m planner) (entries []*cellRun) {
	rows := 1
	if c.square {
		rows = len(m.gpus)
	}
	for _, at := range shared.Combinations(shared.UpTo(rows), shared.UpTo(len(m.gpus))) {
		e := &cellRun{cellPlan: c.cell(m, at[0], at[1]), name: c.name, row: at[0], column: at[1]}
		entries, n.sameBuffers[e.buffers()] = append(entries, e), append(n.sameBuffers[e.buffers()], e)
	}
	return entries
}

// buffers names the memory that a cell takes. A cell that has no transfers to run is like no other.
func (e *cellRun) buffers() string {
	if e.absent != "" || e.chain != nil {
		return fmt.Sprint(e.name, e.row, e.column)
	}
	var buffers []string
	for _, t := range e.transfers {
		for _, m := range slices.Concat(t.Src, t.Dst) {
			buffers = append(buffers, fmt.Sprint(m, t.Bytes))
		}
	}
	slices.Sort(buffers)
	return strings.Join(buffers, ",")
}

// runCase measures and shows a case. Pinning a buffer takes far longer than copying it, and the engine
// keeps one test's buffers for the next, so cells of later cases run now if they use the same ones.
func (n suiteRun) runCase(c testCase, entries []*cellRun, columns int) {
	waived := !slices.ContainsFunc(entries, func(e *cellRun) bool { return e.absent == "" })
	if waived {
		const reason = "it needs two GPUs with peer access"
		n.Printf("Waived: %s is skipped, because %s\n", c.name, reason)
		for _, e := range entries {
			e.absent = reason
		}
	} else {
		n.Printf("Running %s.\n", c.name)
	}
	for _, e := range entries {
		if e.test == nil {
			for _, each := range n.sameBuffers[e.buffers()] {
				n.measure(each)
			}
		}
	}
	for _, table := range c.tables {
		n.Rows(table.rows(entries)...)
		if !waived {
			n.Print(table.text(entries, columns))
		}
	}
	if !waived {
		n.showNotes(entries)
	}
}

// measure gives an entry its records.
func (n suiteRun) measure(e *cellRun) {
	place := shared.Labels([]string{"row", "column"}, e.row, e.column)
	place["case"] = e.name
	c := runner.Case{Test: transfer.Test{Transfers: e.transfers}, Labels: maps.Clone(place), Skip: e.absent}
	if e.chain != nil {
		e.test = new(n.Probe(probe.Chase{GPU: e.chaser, Mem: *e.chain, Bytes: latency.ChainBytes}, c))
		return
	}
	if e.absent == "" {
		n.Options.SubIterations = n.loops(e.transfers[0])
		n.Options.Warmups = n.warmups
		if inLockstep(e.transfers[0]) && !settings.Warmups.Given(n.Settings) {
			// One iteration is a tenth of a second, and needs no warming up.
			n.Options.Warmups = -1
		}
		c.Labels["loops"] = fmt.Sprint(n.Options.SubIterations)
	}
	e.test = new(n.Run(c))
	if e.unreachable != nil {
		n.Expect(1)
		e.leftOut = n.Run(runner.Case{Test: transfer.Test{Transfers: e.unreachable}, Labels: place, Skip: noPeerAccess}).Transfers
	}
}

// loops returns how many copies to time together. nvbandwidth always makes 16,
// but once they last a millisecond, the cost of the timing is lost in them.
func (n suiteRun) loops(measured transfer.Transfer) int {
	const most, overLink, withinGPU = 16, 512 << 20, 8 << 30
	if loops, given := loopCount.Lookup(n.Settings); given {
		return loops
	}
	if n.repeats > 1 {
		return n.repeats
	}
	if inLockstep(measured) {
		return most
	}
	enough := int64(overLink)
	if measured.Src[0] == measured.Dst[0] {
		enough = withinGPU
	}
	return int(min(max(enough/n.Options.Bytes, 1), most))
}

// showNotes says what a case's bare measurements leave out.
func (n suiteRun) showNotes(entries []*cellRun) {
	var notes text.Footnotes
	for _, e := range entries {
		// The empty diagonal of a square matrix needs no word.
		if diagonal := e.absent != "" && e.row == e.column && entries[len(entries)-1].row > 0; !diagonal {
			notes.AddAs(fmt.Sprintf("row %d column %d", e.row, e.column), *e.test)
		}
		for _, t := range e.leftOut {
			notes.Note("left out of the figures, because "+t.Reason, t.Route())
		}
		if shared.ShowDetails.Get(n.Settings) && e.absent == "" && e.chain == nil {
			n.Show(*e.test)
		}
	}
	if text := notes.Notes(); text != "" {
		n.Print(text + "\n")
	}
}

// of returns a cell's measurement, which is unknown unless its whole test passed.
func (t resultTable) of(e *cellRun) result.Number {
	if e.test.Status != result.OK {
		return result.Number{}
	}
	return t.figure(*e.test)
}

// text lays a table out as nvbandwidth does. Its sum is unknown if a cell lacks a measurement that it should have.
func (t resultTable) text(entries []*cellRun, columns int) string {
	var (
		text    strings.Builder
		figures []result.Number
	)
	text.WriteString(t.title + "\n  ")
	for column := range columns {
		fmt.Fprintf(&text, "%10d", column)
	}
	for _, e := range entries {
		if e.column == 0 {
			fmt.Fprintf(&text, "\n%2d", e.row)
		}
		fmt.Fprintf(&text, " %9s", e.test.Cell("%.2f", t.of(e)))
		if e.absent == "" {
			figures = append(figures, t.of(e))
		}
	}
	fmt.Fprintf(&text, "\n\nSUM %s%s %s\n\n", entries[0].name, t.suffix, result.Sum(figures...).Text("%.2f"))
	return text.String()
}

func (t resultTable) rows(entries []*cellRun) (rows [][]string) {
	for _, e := range entries {
		remarks := e.test.Reason
		if e.test.Status == result.OK {
			remarks = result.Remarks(e.test.Transfers...)
		}
		for _, left := range e.leftOut {
			remarks = shared.JoinRemarks(remarks, fmt.Sprintf("without %s: %s", left.Route(), left.Reason))
		}
		rows = append(rows, []string{e.name + t.suffix, fmt.Sprint(e.row), fmt.Sprint(e.column), t.of(e).Cell("%.2f"), t.unit, string(e.test.Status), remarks})
	}
	return rows
}
