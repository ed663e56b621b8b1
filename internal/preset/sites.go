package preset

import (
	"fmt"
	"slices"

	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/transfer"
)

// A site is a row or a column of a table that spans ranks: some memory, and the adapter that serves it, if it has a name.
type site struct {
	mem     transfer.Mem
	adapter int
	name    string
}

func (s site) rank() string { return fmt.Sprintf("Rank %02d", s.mem.Rank) }

func (s site) memory() string {
	return result.Device{GPU: !s.mem.Kind.OnHost(), Index: s.mem.Index}.Name()
}

// labels returns its rank, its adapter if it has one, and its memory.
func (s site) labels() []string {
	if s.name == "" {
		return []string{s.rank(), s.memory()}
	}
	return []string{s.rank(), s.name, s.memory()}
}

// labelsOf returns those of a site in a list, where only the first of a rank names that.
func labelsOf(sites []site, i int) (labels []string, first bool) {
	labels, first = sites[i].labels(), i == 0 || sites[i-1].mem.Rank != sites[i].mem.Rank
	if !first {
		labels[0] = ""
	}
	return labels, first
}

// executorCorner heads a matrix of sites, and says which end executes.
func executorCorner(remote bool) string {
	if remote {
		return `SRC\DST+EXE`
	}
	return `SRC+EXE\DST`
}

// A siteMatrix is a table with bars and rules between its ranks.
type siteMatrix struct{ text.Table }

// newSiteMatrix returns one with its headings. More heads any columns that follow those of the sites.
func newSiteMatrix(r *runner.Runner, corner string, columns []site, more ...string) *siteMatrix {
	m := &siteMatrix{text.Table{Borders: r.Style().Borders, Groups: []int{1}}}
	diagonal := []string{corner, "Mem Device"}
	if columns[0].name != "" {
		diagonal = slices.Insert(diagonal, 1, "NIC Device")
	}
	headings := make([][]string, len(diagonal))
	for i := range headings {
		headings[i] = make([]string, len(diagonal))
		headings[i][i] = diagonal[i]
	}
	for column := range columns {
		labels, first := labelsOf(columns, column)
		if first {
			m.Groups = append(m.Groups, len(headings[0]))
		}
		for i, label := range labels {
			headings[i] = append(headings[i], label)
		}
	}
	for _, heading := range more {
		m.Groups, headings[0] = append(m.Groups, len(headings[0])), append(headings[0], heading)
	}
	for i, row := range headings {
		if i < 2 {
			m.Rule()
		}
		m.Row(row...)
	}
	return m
}

// row adds one. The first of a rank has a rule above it.
func (m *siteMatrix) row(labels []string, first bool, cells []string) {
	if first {
		m.Rule()
	}
	m.Row(slices.Concat(labels, cells)...)
}

// An entry is what a table keeps of some transfers. Their records would take too much room.
type entry struct {
	rate   result.Figure
	failed bool
}

// entryOf returns a figure that comes from some transfers.
func entryOf(rate result.Figure, from ...result.Transfer) entry {
	if _, known := rate.Value(); !known {
		rate = result.Figure{}
	}
	return entry{rate, slices.ContainsFunc(from, func(t result.Transfer) bool { return t.Status == result.Failed })}
}

func (c entry) String() string { return c.text("%.2f") }

func (c entry) text(format string) string {
	if c.failed {
		return result.Cell(format, c.rate, result.Transfer{Status: result.Failed})
	}
	return c.rate.Text(format)
}

// order is for sorting the entries that are not empty. One that failed is the lowest.
func (c entry) order() float64 {
	if rate, _ := c.rate.Value(); !c.failed {
		return rate
	}
	return -1
}

// A summary is of the entries that are not empty. If one failed, so has all of it.
type summary struct{ least, mean, most, sum entry }

func summaryOf(entries []entry) summary {
	var rates []result.Figure
	for _, c := range entries {
		if c.failed {
			return summary{c, c, c, c}
		}
		if c != (entry{}) {
			rates = append(rates, c.rate)
		}
	}
	stats := result.Summarise(rates)
	return summary{entry{rate: stats.Min}, entry{rate: stats.Mean}, entry{rate: stats.Max}, entry{rate: result.Sum(rates...)}}
}

// sheetMatrix lays out the sheet of an all-to-all among GPUs of several ranks.
func (e *exchange) sheetMatrix(r *runner.Runner, sites []site, s sheet, remote bool) string {
	m := newSiteMatrix(r, executorCorner(remote), sites, e.sheetHeadings()...)
	for i, entries := range s {
		labels, first := []string{"", "RTotal"}, true
		if i < len(sites) {
			labels, first = labelsOf(sites, i)
		}
		m.row(labels, first, mapped(entries, entry.String))
	}
	m.Rule()
	return m.String()
}
