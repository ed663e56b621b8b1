package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-transferbench/transferbench/internal/report/page"
)

// The most findings on a page, messages of each kind, and rows in any other table.
const (
	maxPageFindings = 200
	maxPageMessages = 20
	maxPageRows     = 500
)

// renderHTML writes the document as a page, whose size is bounded however many tests there are.
func renderHTML(w io.Writer, doc *Document) error {
	tally, heat, curves, tests := map[Status]int{}, heatMaps{scale: scaleFor(doc.Machine)}, sizeCurves{}, newTestTables()
	var loads loadTally
	err := doc.eachTest(func(test Test) {
		tally[test.Status]++
		heat.add(test)
		curves.add(test)
		tests.add(test)
		loads.add(test)
	})
	if err != nil {
		return err
	}
	findings := ownFindings(doc)
	changed, unchanged := changeTables(doc.Changes)
	listingColumns, listing := listingRows(doc.Listing)
	solColumns, solRows := doc.SpeedOfLight.Table()
	groupColumns, groups := groupRows(doc.Groups)
	overlapColumns, overlaps := overlapRows(doc.Overlaps)
	p := page.Page{
		Outcome: doc.Verdict.String(), Headline: joinGiven(": ", "Verdict", doc.Verdict.String(), doc.Summary),
		Simulated: simulatedLine(doc), Facts: runFacts(doc, tally, loads),
		Leading: []page.Table{
			messageTable("Errors", doc.Errors), messageTable("Warnings", doc.Warnings), changed,
			pageTable("Groups of like machines", groupColumns, groups), pageTable("Listing", listingColumns, listing),
			pageTable("What transfers and workloads keep together", overlapColumns, overlaps),
			pageTable("Speed of light", solColumns, solRows), tests.workloads, tests.probes, tests.explanations,
		},
		HeatMaps: heat.draw(findings), Curves: curves.draw(), Diagram: diagram(doc.Machine, findings),
		Trailing: slices.Concat([]page.Table{checkTable(doc.Checks), unchanged, tests.failed, tests.measured, tests.loads, tests.skipped},
			machineTables(doc.Machine), []page.Table{settingTable(doc.Settings)}),
	}
	if doc.judgesNothing() {
		p.Outcome, p.Headline = "none", "No verdict: nothing was measured"
	}
	p.Title = joinGiven(" · ", p.Headline, doc.Host, "transferbench "+doc.Command)
	if doc.Simulated {
		p.Title = "Simulated · " + p.Title
	}
	for _, f := range doc.Findings {
		p.Findings.Add(findingCard(f), maxPageFindings)
	}
	return p.Write(w)
}

func runFacts(doc *Document, tally map[Status]int, loads loadTally) []page.Fact {
	var machine string
	if doc.Machine != nil {
		machine = machineSummary(doc.Machine)
	}
	var counts []string
	for _, status := range []Status{OK, Failed, Skipped} {
		if tally[status] > 0 {
			counts = append(counts, fmt.Sprint(tally[status], " ", status))
		}
	}
	facts := []page.Fact{
		{Name: "Host", Value: doc.Host}, {Name: "Machine", Value: machine}, {Name: "Command", Value: doc.Command},
		{Name: "Started", Value: startedText(doc)}, {Name: "Tests", Value: strings.Join(counts, ", ")}, {Name: "Version", Value: doc.Version},
	}
	if scope := doc.scope(); scope != "" {
		facts = append(facts, page.Fact{Name: "Scope", Value: scope})
	}
	for _, load := range loads {
		facts = append(facts, page.Fact{Name: "Under load", Value: load.String()})
	}
	return facts
}

func startedText(doc *Document) string {
	if doc.Started.IsZero() {
		return "at an unknown time"
	}
	return doc.Started.UTC().Format(time.DateTime + " MST")
}

func findingCard(f Finding) page.Finding {
	card := page.Finding{
		Heading: joinGiven(": ", f.Host, f.Part+" "+f.Kind), Message: f.Message,
		Evidence: f.Evidence, Advice: f.Advice, Command: f.Reproduce,
	}
	if f.Area != "" {
		card.Heading += " (" + f.Area + ")"
	}
	rates := func(name string, gbps ...float64) {
		if len(gbps) > 0 && slices.Max(gbps) > 0 {
			card.Facts = append(card.Facts, page.Fact{Name: name, Value: Rates(gbps) + " GB/s"})
		}
	}
	rates("Measured", f.MeasuredGBps)
	rates("Expected", f.ExpectedGBps)
	rates("Attempts", f.Attempts...)
	if f.TFLOPS != nil {
		card.Facts = append(card.Facts, page.Fact{Name: "Measured", Value: f.TFLOPS.inTFLOPS()})
	}
	for _, gpu := range f.GPUs {
		card.Facts = append(card.Facts, page.Fact{Name: gpu.Name, Value: joinGiven(" at ", gpu.UUID, gpu.PCI)})
	}
	return card
}

func messageTable(title string, messages []string) page.Table {
	table := page.Table{Title: title}
	for _, message := range messages {
		table.Rows.Add([]string{message}, maxPageMessages)
	}
	return table
}

func pageTable(title string, columns []string, rows [][]string) page.Table {
	table := page.Table{Title: title, Columns: columns}
	for _, row := range rows {
		table.Rows.Add(row, maxPageRows)
	}
	return table
}

// changeTables returns the changes beyond the threshold, those for the worse first, and the rest.
func changeTables(changes []Change) (beyond, rest page.Table) {
	rows := map[Outcome][][]string{}
	for _, c := range changes {
		rows[c.Outcome] = append(rows[c.Outcome], c.Row())
	}
	return pageTable("Changes beyond the threshold", ChangeColumns(), slices.Concat(rows[Worse], rows[Better], rows[Noisy])),
		pageTable("Other figures", ChangeColumns(), slices.Concat(rows[Untested], rows[Same]))
}

// listingRows puts the columns in the order of their names, since JSON keeps no other.
func listingRows(listing []map[string]string) (columns []string, rows [][]string) {
	for _, entry := range listing {
		if columns == nil {
			columns = slices.Sorted(maps.Keys(entry))
		}
		row := make([]string, len(columns))
		for i, column := range columns {
			row[i] = entry[column]
		}
		rows = append(rows, row)
	}
	return columns, rows
}

func checkTable(checks []Check) page.Table {
	table := page.Table{Title: "Checks", Columns: CheckColumns()}
	for _, c := range failuresFirst(checks) {
		table.Rows.Add(c.Row(), maxPageRows)
	}
	return table
}

// machineTables lists the ranks, the GPUs and the adapters.
func machineTables(m *Machine) []page.Table {
	if m == nil {
		return nil
	}
	gpus := page.Table{Title: "GPUs", Columns: []string{"GPU", "Model", "Memory", "PCI address", "UUID"}}
	adapters := page.Table{Title: "Adapters", Columns: []string{"Adapter", "Device", "Protocol", "Line GB/s", "PCI address", "State"}}
	for _, rank := range m.EachRank() {
		for _, gpu := range rank.GPUs {
			gpus.Rows.Add([]string{gpu.Name, gpu.Model, size(gpu.MemoryBytes), gpu.PCI, gpu.UUID}, maxPageRows)
		}
		for _, a := range slices.Concat(rank.NICs, rank.Interfaces) {
			adapters.Rows.Add([]string{a.Name, a.Device, a.Protocol, a.LineGBps.Cell("%.4g"), a.PCI, a.state()}, maxPageRows)
		}
	}
	ranks := rankRows(m, m.likeRanks())
	return []page.Table{pageTable("Ranks", ranks[0], ranks[1:]), gpus, adapters}
}

func settingTable(settings map[string]any) page.Table {
	table := page.Table{Title: "Settings"}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		table.Rows.Add([]string{name, settingText(settings[name])}, maxPageRows)
	}
	return table
}

// testTables keeps failures apart, so that no number of good results crowds them off the page.
type testTables struct {
	failed, measured, skipped, probes, workloads, loads, explanations page.Table
}

func newTestTables() *testTables {
	without := []string{"Test", "Place", "What", "Reason"}
	return &testTables{
		failed:       page.Table{Title: "Failed", Columns: without},
		skipped:      page.Table{Title: "Skipped", Columns: without},
		measured:     page.Table{Title: "Transfers", Columns: []string{"Test", "Place", "Transfer", "Size", "GB/s", "Time", "Remarks"}},
		workloads:    page.Table{Title: "Workloads", Columns: []string{"Test", "Place", "What", "Result"}},
		loads:        page.Table{Title: "Loads", Columns: []string{"Test", "Place", "What", "Result"}},
		explanations: page.Table{Title: "What limits transfers together", Columns: []string{"Test", "Place", ""}},
		probes:       page.Table{Title: "Latencies and counts", Columns: []string{"Test", "Place", "What", "Figure", "Mean"}},
	}
}

func (tables *testTables) add(test Test) {
	row := func(table *page.Table, cells ...string) {
		table.Rows.Add(append([]string{fmt.Sprint(test.Number), test.place()}, cells...), maxPageRows)
	}
	without := func(status Status) *page.Table {
		if status == Failed {
			return &tables.failed
		}
		return &tables.skipped
	}
	for _, t := range test.Transfers {
		switch {
		case t.Status != OK:
			row(without(t.Status), route(t), cmp.Or(t.Reason, test.Reason))
		case t.Pong != nil:
			row(&tables.probes, route(t), "round trip", t.MeanSeconds.Times(1e6).Text("%.3f us"))
		default:
			row(&tables.measured, route(t), page.Size(t.Bytes), t.GBps.Text("%.3f"), t.MeanSeconds.Times(1e3).Text("%.3f ms"), remarks(t))
		}
	}
	for _, w := range test.Workloads {
		if w.Status == OK {
			row(&tables.workloads, w.String(), w.summary())
		} else {
			row(without(w.Status), w.String(), w.Reason)
		}
	}
	for _, l := range test.Loads {
		if row(&tables.loads, l.Name+" "+l.Exe, l.summary()); l.Mismatch != nil {
			row(&tables.failed, "load "+l.Name+" "+l.Exe, l.Mismatch.Origin)
		}
	}
	if test.Explanation != nil {
		row(&tables.explanations, explained(test))
	}
	switch {
	case test.Status != OK && len(test.Transfers)+len(test.Workloads) == 0:
		row(without(test.Status), test.Line, test.Reason)
	case test.Probe != nil:
		for _, series := range test.Probe.Figures {
			row(&tables.probes, test.Line, series.Name, series.Mean.Text("%.3f")+" "+series.Unit)
		}
	}
}

// settingText writes a value of [Document.Settings].
func settingText(value any) string {
	if value == nil {
		return "unset"
	}
	return fmt.Sprint(value)
}
