package preset

import (
	"fmt"

	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/runner"
)

// A rankColumn has an entry for each rank, under three lines of headings.
type rankColumn struct {
	headings [3]string
	entries  []entry
	// apart puts a bar before it.
	apart bool
}

// siteColumns returns a column for each of the sites that every rank has, given those of all ranks in order.
func siteColumns(r *runner.Runner, sites []site, at func(site int) entry) []rankColumn {
	columns := make([]rankColumn, len(sites)/r.Machine.NumRanks())
	for i, s := range sites {
		column := &columns[i%len(columns)]
		headings := [3]string{fmt.Sprintf("NIC %02d", s.adapter), s.memory(), s.name}
		for line, heading := range headings {
			if column.entries != nil && column.headings[line] != heading {
				heading = "MIXED"
			}
			column.headings[line] = heading
		}
		column.entries = append(column.entries, at(i))
	}
	columns[0].apart = true
	return columns
}

// withTotal adds a column with the sum of each rank's.
func withTotal(columns []rankColumn) []rankColumn {
	totals := rankColumn{headings: [3]string{"", "TOTAL", "(GB/s)"}, apart: true}
	for rank := range columns[0].entries {
		var row []entry
		for _, column := range columns {
			row = append(row, column.entries[rank])
		}
		totals.entries = append(totals.entries, summaryOf(row).sum)
	}
	return append(columns, totals)
}

// rankTable has a row for each rank, and then the highest, mean and lowest of each column.
func rankTable(r *runner.Runner, columns []rankColumn) *text.Table {
	table := &text.Table{Borders: r.Style().Borders, Left: []int{1}, Groups: []int{}}
	summaries := make([]summary, len(columns))
	for i, column := range columns {
		summaries[i] = summaryOf(column.entries)
		if column.apart {
			table.Groups = append(table.Groups, 2+i)
		}
	}
	row := func(rank, name string, cell func(column int) string) {
		cells := []string{rank, name}
		for i := range columns {
			cells = append(cells, cell(i))
		}
		table.Row(cells...)
	}
	table.Rule()
	for line, labels := range [][2]string{{}, {}, {"Rank", "Name"}} {
		row(labels[0], labels[1], func(i int) string { return columns[i].headings[line] })
	}
	table.Rule()
	for rank, m := range machines(r) {
		row(fmt.Sprint(rank), m.Host, func(i int) string { return columns[i].entries[rank].String() })
	}
	table.Rule()
	row("", "MAX (GB/s)", func(i int) string { return summaries[i].most.String() })
	row("", "AVG (GB/s)", func(i int) string { return summaries[i].mean.String() })
	row("", "MIN (GB/s)", func(i int) string { return summaries[i].least.String() })
	table.Rule()
	return table
}
