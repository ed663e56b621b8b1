package network

import (
	"fmt"

	"github.com/go-transferbench/transferbench/internal/preset/shared"
	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/runner"
)

// A rankColumn has a cell for each rank, under three lines of headings.
type rankColumn struct {
	headings [3]string
	cells    []shared.Cell
	// startsGroup puts a bar before it.
	startsGroup bool
}

// endpointColumns returns a column for each of the endpoints that every rank has, given the endpoints of all ranks in order.
func endpointColumns(r *runner.Runner, endpoints []shared.Endpoint, at func(endpoint int) shared.Cell) []rankColumn {
	columns := make([]rankColumn, len(endpoints)/r.Machine.NumRanks())
	for i, s := range endpoints {
		column := &columns[i%len(columns)]
		headings := [3]string{fmt.Sprintf("NIC %02d", s.Adapter), s.MemoryLabel(), s.Name}
		for line, heading := range headings {
			if column.cells != nil && column.headings[line] != heading {
				heading = "MIXED"
			}
			column.headings[line] = heading
		}
		column.cells = append(column.cells, at(i))
	}
	columns[0].startsGroup = true
	return columns
}

// withTotal adds a column with the sum of each rank's.
func withTotal(columns []rankColumn) []rankColumn {
	totals := rankColumn{headings: [3]string{"", "TOTAL", "(GB/s)"}, startsGroup: true}
	for rank := range columns[0].cells {
		row := shared.Map(columns, func(column rankColumn) shared.Cell { return column.cells[rank] })
		totals.cells = append(totals.cells, shared.SummariseCells(row).Sum)
	}
	return append(columns, totals)
}

// rankTable has a row for each rank, and then the highest, mean and lowest of each column.
func rankTable(r *runner.Runner, columns []rankColumn) *text.Table {
	table := &text.Table{Borders: r.Style().Borders, Left: []int{1}, Groups: []int{}}
	summaries := make([]shared.CellSummary, len(columns))
	for i, column := range columns {
		summaries[i] = shared.SummariseCells(column.cells)
		if column.startsGroup {
			table.Groups = append(table.Groups, 2+i)
		}
	}
	row := func(rank, name string, cell func(column int) string) {
		table.Row(append([]string{rank, name}, shared.Map(shared.UpTo(len(columns)), cell)...)...)
	}
	table.Rule()
	for line, labels := range [][2]string{{}, {}, {"Rank", "Name"}} {
		row(labels[0], labels[1], func(i int) string { return columns[i].headings[line] })
	}
	table.Rule()
	for rank, m := range shared.RankTopologies(r) {
		row(fmt.Sprint(rank), m.Host, func(i int) string { return columns[i].cells[rank].String() })
	}
	table.Rule()
	row("", "MAX (GB/s)", func(i int) string { return summaries[i].Max.String() })
	row("", "AVG (GB/s)", func(i int) string { return summaries[i].Mean.String() })
	row("", "MIN (GB/s)", func(i int) string { return summaries[i].Min.String() })
	table.Rule()
	return table
}
