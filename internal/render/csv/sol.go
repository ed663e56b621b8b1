package csv

import (
	"slices"
	"strconv"
	"strings"

	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/sol"
)

// RatedCell formats a number that comes from a table of rates, in text or CSV.
func RatedCell(format string, f result.Number) string { return f.TextOr(format, "unknown") }

// SpeedOfLightTable returns the answer of the preset sol as CSV.
func SpeedOfLightTable(s *result.SpeedOfLight) (columns []string, rows [][]string) {
	switch {
	case s == nil:
		return nil, nil
	case len(s.Ratings) > 0:
		return ratingRows(s.Ratings)
	case len(s.Estimates) > 0:
		return estimateRows(s.Estimates)
	}
	for _, r := range s.Rooflines {
		row := []string{r.GPU, r.Model}
		for _, a := range []result.Attained{r.Memory, r.Tensor} {
			row = append(row, RatedCell("%.1f", a.Rated), a.Measured.Cell("%.1f"), a.Share.Cell("%.3f"))
		}
		rows = append(rows, append(row, RatedCell("%.1f", r.Ridge.Rated), r.Ridge.Measured.Cell("%.1f"), r.Method, doubts(r.Tensor.Doubtful, r.Notes)))
	}
	return RooflineColumns(), rows
}

// RooflineColumns is the CSV header of measured GPUs.
func RooflineColumns() []string {
	return []string{"GPU", "Model", "RatedBW(GB/s)", "BW(GB/s)", "BWShare", "RatedRate(TFLOP/s)", "Rate(TFLOP/s)", "RateShare",
		"RatedRidge(FLOP/B)", "Ridge(FLOP/B)", "Method", "Remarks"}
}

func ratingRows(ratings []result.Rating) (columns []string, rows [][]string) {
	columns = []string{"Name", "Part", "SMs", "Boost(MHz)"}
	for _, t := range sol.Types() {
		columns = append(columns, string(t))
	}
	for _, r := range ratings {
		row := []string{r.Name, r.Part, strconv.Itoa(r.SMs), strconv.Itoa(r.BoostMHz)}
		for _, t := range sol.Types() {
			row = append(row, RatedCell("%.1f", r.TFLOPS[string(t)]))
		}
		rows = append(rows, append(row, strings.Join(r.Doubtful, " "), doubts(false, r.Notes)))
	}
	return append(columns, "Doubtful", "Remarks"), rows
}

func estimateRows(estimates []result.Estimate) (columns []string, rows [][]string) {
	const all = "ALL"
	for _, e := range estimates {
		var operations float64
		for _, t := range e.Terms {
			operations += t.Operations
			rows = append(rows, []string{e.GPU, t.Work, t.Type, result.Known(t.Operations).Cell("%.6g"), RatedCell("%.1f", t.TFLOPS), RatedCell("%.6g", t.Seconds),
				"", "", "", doubts(t.Doubtful, nil)})
		}
		rows = append(rows, []string{e.GPU, all, all, result.Known(operations).Cell("%.6g"), "", RatedCell("%.6g", e.Seconds),
			e.Tokens.Cell("%.6g"), e.MostTokensPerSecond.Cell("%.6g"), e.Share.Cell("%.4f"), doubts(e.Doubtful, e.Notes)})
	}
	return []string{"GPU", "Work", "Type", "Operations", "Rate(TFLOP/s)", "Time(s)", "Tokens", "MostTokens/s", "Share", "Remarks"}, rows
}

// doubts makes one cell of some notes.
func doubts(doubtful bool, notes []string) string {
	if doubtful {
		notes = slices.Concat([]string{"the rated figure is doubtful"}, notes)
	}
	return strings.Join(notes, "; ")
}
