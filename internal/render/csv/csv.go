// Package csv writes results as CSV. Its rows also fill the tables of the text and the HTML.
package csv

import (
	"bytes"
	"encoding/csv"
	"strconv"
	"strings"
)

// inert keeps a spreadsheet from taking text for a formula.
func inert(cell string) string {
	if len(cell) < 2 || !strings.ContainsAny(cell[:1], "=+-@\t\r") {
		return cell
	}
	if _, err := strconv.ParseFloat(cell, 64); err == nil {
		return cell
	}
	return "'" + cell
}

// EncodeHeader returns the header row as CSV. On a simulated machine it ends with a column that names the machine.
func EncodeHeader(columns []string, simulated bool) []byte {
	if simulated {
		return Encode([][]string{columns}, "Machine")
	}
	return Encode([][]string{columns}, "")
}

// Encode returns rows as CSV. A label that is not empty is added to each row as its last cell.
func Encode(rows [][]string, label string) []byte {
	var text bytes.Buffer
	encoder := csv.NewWriter(&text)
	for _, row := range rows {
		cells := make([]string, len(row), len(row)+1)
		for i, cell := range row {
			cells[i] = inert(cell)
		}
		if label != "" {
			cells = append(cells, label)
		}
		_ = encoder.Write(cells) // a bytes.Buffer cannot fail
	}
	encoder.Flush()
	return text.Bytes()
}

// Rows returns the row of each of some records.
func Rows[T any](records []T, row func(T) []string) (rows [][]string) {
	for _, record := range records {
		rows = append(rows, row(record))
	}
	return rows
}
