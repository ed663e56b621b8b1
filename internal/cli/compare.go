package cli

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/compare"
	"github.com/go-transferbench/transferbench/internal/plural"
	"github.com/go-transferbench/transferbench/internal/preset/healthcheck"
	"github.com/go-transferbench/transferbench/internal/render/csv"
	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
)

var threshold = settings.Setting[float64]{
	Name: "THRESHOLD", Source: settings.FlagOnly, Default: "3%",
	Type: settings.Type[float64]{Range: "a percentage from 0 to below 100, such as 3 or 2.5%", Parse: func(text string) (float64, bool) {
		percent, err := strconv.ParseFloat(strings.TrimSuffix(text, "%"), 64)
		return percent / 100, err == nil && 0 <= percent && percent < 100
	}},
	Help:   "Change that a figure may show without counting",
	Detail: "A change must also be clear of the noise.",
}

func comparingCommands() []Command {
	own := []settings.Any{threshold}
	return []Command{
		{
			Name: "compare", Summary: "Say whether a saved result is slower than an older one", Example: "compare old.json new.json --threshold 5",
			Operands: paths("OLD.json NEW.json"), Settings: own, OwnCSV: true, Columns: csv.ChangeColumns(), Offline: compareRuns,
		},
		{
			Name: "fleet", Summary: "Name the parts that are slower than those of other machines, from saved results", Example: "fleet results/",
			Operands: paths("FILE|DIR..."), Settings: own, OwnCSV: true, Columns: csv.ChangeColumns(), Offline: compareFleet,
		},
	}
}

func compareRuns(s command.Saved) error {
	if len(s.Paths) != 2 {
		return fmt.Errorf("compare takes two files, OLD.json and NEW.json, and was given %d", len(s.Paths))
	}
	return judge(s, func() compare.Judgement {
		return compare.Runs(s.Paths[0], s.Paths[1], threshold.Get(s.Settings))
	}, func(j compare.Judgement) (text, summary string) {
		counts := map[result.Outcome]int{}
		for _, c := range j.Changes {
			counts[c.Outcome]++
		}
		summary = plural.Count(len(j.Changes)-counts[result.Untested], "figure") + " compared"
		for _, outcome := range []result.Outcome{result.Worse, result.Better, result.Noisy} {
			if counts[outcome] > 0 {
				summary += fmt.Sprintf(", %d %s", counts[outcome], outcome)
			}
		}
		return fmt.Sprintf("Old: %s\nNew: %s\n", s.Paths[0], s.Paths[1]) + changeTable(s, j.Changes, "Old", "New"), summary
	})
}

func compareFleet(s command.Saved) error {
	if len(s.Paths) == 0 {
		return errors.New("fleet takes the saved results of several machines, as files or folders")
	}
	// The shell has already made the file that stdout goes to, perhaps in one of the folders.
	stdout, _ := os.Stdout.Stat() // nil matches no file
	return judge(s, func() compare.Judgement {
		return compare.Fleet(s.Context, s.Paths, stdout, threshold.Get(s.Settings))
	}, func(j compare.Judgement) (text, summary string) {
		hosts := map[string]bool{}
		for i, g := range j.Groups {
			text += fmt.Sprintf("Group %d: %s, %s: %s\n", i+1, plural.Count(len(g.Hosts), "host"), plural.Count(g.Figures, "figure"), compare.Describe(g))
			for _, host := range g.Hosts {
				if g.Figures > 0 {
					hosts[host] = true
				}
			}
		}
		return text + changeTable(s, j.Changes, "Fleet", "This"), plural.Count(len(hosts), "host") + " compared"
	})
}

// judge makes a comparison and reports it. View gives its text, and the end of the verdict's line.
func judge(s command.Saved, run func() compare.Judgement, view func(compare.Judgement) (out, summary string)) error {
	// Reading a pipe blocks until somebody writes to it.
	j, err := runner.Await(s.Context, 0, func() (compare.Judgement, error) { return run(), nil })
	if err != nil {
		return err
	}
	w := s.Report
	for _, message := range j.Warnings {
		w.Warn(message)
	}
	for _, message := range j.Errors {
		w.Fail(result.Incomplete, message)
	}
	out, summary := view(j)
	if len(j.Findings) > 0 {
		summary = healthcheck.NamedParts(j.Findings) + "; " + summary
	}
	if j.Simulated {
		out = text.SomeSimulated + out
	}
	doc := &w.Doc
	doc.Verdict, doc.Summary, doc.Simulated = j.Verdict, summary, j.Simulated
	doc.Findings, doc.Changes, doc.Groups = append(doc.Findings, j.Findings...), j.Changes, j.Groups
	w.Print(out)
	for _, c := range j.Changes {
		w.Rows(csv.ChangeRow(c))
	}
	return nil
}

// changeTable shows the changes that are beyond the threshold, if there are any.
func changeTable(s command.Saved, changes []result.Change, reference, value string) string {
	table := text.Table{Borders: s.Report.Style.Borders, Left: []int{0, 1, 5}}
	table.Heading("Figure", "Unit", reference, value, "Change", "Outcome")
	shown := 0
	for _, c := range changes {
		if c.Outcome != result.Same && c.Outcome != result.Untested {
			shown++
			table.Row(strings.TrimSpace(c.Host+" "+c.Name), string(c.Unit), fmt.Sprintf("%.2f", c.Reference), fmt.Sprintf("%.2f", c.Value),
				c.Change.Times(100).Text("%+.1f%%"), string(c.Outcome))
		}
	}
	if shown == 0 {
		return ""
	}
	table.Rule()
	return table.String()
}
