package text

import (
	"fmt"
	"strings"

	"github.com/go-transferbench/transferbench/internal/result"
)

// A Matrix lays out rows with a cell for each device. Its widths are fixed, so
// each row can be printed as soon as it is measured.
type Matrix []result.Device

// Header returns the row that names the columns.
func (m Matrix) Header(corner string) string {
	return m.Row(corner, func(column int) string { return m[column].Name() })
}

// Row returns a row, with a gap between the NUMA nodes and the GPUs.
func (m Matrix) Row(label string, cell func(column int) string) string {
	var row strings.Builder
	fmt.Fprintf(&row, "%12s", label)
	for column, device := range m {
		if column > 0 && device.GPU != m[column-1].GPU {
			row.WriteString("   ")
		}
		fmt.Fprintf(&row, " %9s", cell(column))
	}
	return row.String() + "\n"
}

// Rates returns a row with the bandwidth of a transfer in each column, labelled with name
// and mark. Where the style shows iterations, their lowest, highest and deviation follow.
func (m Matrix) Rates(name, mark string, style Style, at func(column int) result.Transfer) string {
	row := func(mark string, figure func(result.Transfer) result.Number) string {
		return m.Row(name+" "+mark, func(column int) string { return result.Cell("%.2f", figure(at(column)), at(column)) })
	}
	text := row(mark, func(t result.Transfer) result.Number { return t.GBps })
	if style.Iterations {
		text += row("min", func(t result.Transfer) result.Number { return result.Summarise(t.Rates()).Min })
		text += row("max", func(t result.Transfer) result.Number { return result.Summarise(t.Rates()).Max })
		text += row(" sd", func(t result.Transfer) result.Number { return result.Summarise(t.Rates()).Deviation })
	}
	return text
}
