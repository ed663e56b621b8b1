package report

import (
	"fmt"
	"strings"

	"github.com/go-transferbench/transferbench/internal/plural"
	"github.com/go-transferbench/transferbench/internal/settings"
)

// Style is what the user asked of text output.
type Style struct {
	// Borders is the zero Borders when tables are to have none.
	Borders Borders
	// Iterations and Percentiles add rows under each transfer.
	Iterations  bool
	Percentiles []int
	// Count shows how many iterations ran, when that was not known beforehand.
	Count bool
}

func newStyle(values *settings.Values) Style {
	style := Style{
		Iterations:  settings.ShowIterations.Get(values),
		Percentiles: settings.ShowPercentiles.Get(values),
		Count:       values.Options().Iterations <= 0,
	}
	if settings.ShowBorders.Get(values) {
		style.Borders = Box
	}
	return style
}

// banner names the program and the machine.
func banner(doc *Document) string {
	mode, machine := "Single-node", ""
	switch m := doc.Machine; {
	case m == nil && doc.Job:
		mode = "Multi-node"
	case m == nil:
	case len(m.Ranks) > 0:
		mode, machine = "Multi-node", fmt.Sprintf("Machine: %s\n", machineSummary(m))
	default:
		machine = fmt.Sprintf("Machine: %s, %s, %s\n", doc.Host, plural.Count(m.shownNodes(), "NUMA node"), machineSummary(m))
	}
	return fmt.Sprintf("transferbench %s (%s mode)\n%s\n%s", doc.Version, mode, strings.Repeat("=", 63), machine)
}

// header returns the lines before the results. Title names the preset's own settings.
func header(doc *Document, title string, values *settings.Values) string {
	var text strings.Builder
	text.WriteString(banner(doc) + simulatedLine(doc))
	if !settings.HideEnv.Get(values) {
		heading := ""
		for _, setting := range values.InEffect() {
			group := "[Common]"
			if setting.Own {
				group = "[" + title + " Related]"
			}
			if group != heading {
				heading = group
				fmt.Fprintf(&text, "\n%s\n", heading)
			}
			// A long name takes its room from the value, so that the descriptions line up.
			width := max(12-max(len(setting.Name)-20, 0), 0)
			fmt.Fprintf(&text, "%-20s = %*s : %s\n", setting.Name, width, setting.Text, setting.Help)
		}
	}
	return text.String() + "\n"
}

func gpuSummary(gpus []GPU) string {
	if len(gpus) == 0 {
		return "no GPU"
	}
	for _, gpu := range gpus {
		if gpu.Model != gpus[0].Model {
			return plural.Count(len(gpus), "GPU") + " of several models"
		}
	}
	return fmt.Sprintf("%d x %s", len(gpus), gpus[0].Model)
}

// SomeSimulated labels a comparison of results that are not all real.
const SomeSimulated = "Simulated results are among these. Their figures were not measured on hardware.\n"

func simulatedLine(doc *Document) string {
	if !doc.Simulated {
		return ""
	}
	if doc.isComparison() {
		return SomeSimulated
	}
	return fmt.Sprintf("This machine is %s. Nothing here was measured on hardware.\n", simulation(doc))
}

// simulation returns a label such as "simulated (hgx-h100, noise=0.03)".
func simulation(doc *Document) string {
	if doc.Machine == nil {
		return "simulated"
	}
	return fmt.Sprintf("simulated (%s)", strings.Join(append([]string{doc.Machine.Profile}, doc.Machine.Faults...), ", "))
}

// footer returns the findings and the verdict.
func footer(doc *Document, tally map[Status]int) string {
	var text strings.Builder
	for _, finding := range doc.Findings {
		fmt.Fprintf(&text, "Finding: %s %s: %s\n%s", finding.Subject(), finding.Kind, finding.Message, finding.lines())
	}
	for _, outlier := range doc.Outliers[:min(len(doc.Outliers), maxShownOutliers)] {
		fmt.Fprintf(&text, "Outlier: %s: %s\n", outlier.Subject(), outlier.Message)
	}
	switch {
	case doc.DryRun:
		outcome := "everything can run"
		if doc.Verdict != Pass {
			outcome = "not everything can run"
		}
		fmt.Fprintf(&text, "Dry run: nothing was measured; %s", outcome)
	case doc.Summary != "":
		fmt.Fprintf(&text, "Verdict: %s: %s", doc.Verdict, doc.Summary)
	default:
		fmt.Fprintf(&text, "Verdict: %s (%s ok", doc.Verdict, plural.Count(tally[OK], "test"))
		for _, status := range []Status{Failed, Skipped} {
			if tally[status] > 0 {
				fmt.Fprintf(&text, ", %d %s", tally[status], status)
			}
		}
		text.WriteString(")")
	}
	if doc.Simulated {
		text.WriteString(" on a simulated machine")
	}
	return joinGiven(": ", text.String(), doc.scope()) + "\n"
}

// maxShownOutliers is the most outliers that the text names. JSON has them all.
const maxShownOutliers = 4

// scope says what a pass covers and names the outliers, or is empty.
func (d *Document) scope() string {
	switch {
	case d.Verdict != Pass:
		return ""
	case len(d.Outliers) == 0:
		return d.Scope
	}
	var parts []string
	for _, outlier := range d.Outliers {
		parts = append(parts, fmt.Sprintf("%s (%s)", outlier.Subject(), outlier.Area))
	}
	return fmt.Sprintf("%s; clearly slower than comparable parts: %s", d.Scope, firstOf(parts, maxShownOutliers))
}
