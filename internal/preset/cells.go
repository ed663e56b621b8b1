package preset

import (
	"slices"
	"strconv"
	"strings"

	"github.com/go-transferbench/transferbench/internal/result"
)

// A cellWriter formats a figure for text, as [report.Test.Cell] does, or for CSV.
type cellWriter func(format string, figure result.Figure) string

func csvCell(format string, figure result.Figure) string { return figure.Cell(format) }

// joinRemarks makes one CSV cell of the remarks that are not empty.
func joinRemarks(remarks ...string) string {
	return strings.Join(slices.DeleteFunc(remarks, func(remark string) bool { return remark == "" }), "; ")
}

// texts writes numbers as the cells of a row.
func texts(numbers ...int) []string {
	cells := make([]string, len(numbers))
	for i, n := range numbers {
		cells[i] = strconv.Itoa(n)
	}
	return cells
}

// labels pairs names with numbers, to place a test within its preset.
func labels(names []string, numbers ...int) map[string]string {
	pairs := map[string]string{}
	for i, text := range texts(numbers...) {
		pairs[names[i]] = text
	}
	return pairs
}
