package shared

import (
	"slices"

	"github.com/go-transferbench/transferbench/internal/result"
)

func transferRates(transfers []result.Transfer) []result.Number {
	return Map(transfers, func(t result.Transfer) result.Number { return t.GBps })
}

// TotalRate returns the rate of some transfers together.
func TotalRate(transfers []result.Transfer) result.Number {
	rates := transferRates(transfers)
	if slices.ContainsFunc(transfers, func(t result.Transfer) bool { return t.Queued }) && result.Sum(rates...) != (result.Number{}) {
		// They took turns, and all ended with the slowest.
		return result.Summarise(rates).Min.Times(float64(len(rates)))
	}
	return result.Sum(rates...)
}

// SustainedRate is the slowest rate times the number of transfers.
func SustainedRate(transfers []result.Transfer) result.Number {
	return RateStats(transfers).Min.Times(float64(len(transfers)))
}

// RateStats summarises the rates of transfers, and is unknown if any of them has none.
func RateStats(transfers []result.Transfer) result.Stats {
	return SummariseAll(transferRates(transfers))
}

// SummariseAll is unknown if any measurement is, since the missing one may be the lowest.
func SummariseAll(figures []result.Number) result.Stats {
	if !result.Sum(figures...).IsKnown() {
		return result.Stats{}
	}
	return result.Summarise(figures)
}

// Unskipped returns the transfers that ran, or failed to.
func Unskipped(transfers ...result.Transfer) []result.Transfer {
	return slices.DeleteFunc(slices.Clone(transfers), func(t result.Transfer) bool { return t.Status != result.OK && t.Status != result.Failed })
}

// A Cell is what a table keeps of some transfers. Their records would take too much room.
type Cell struct {
	Rate   result.Number
	Failed bool
}

// NewCell returns the cell of a rate that comes from some transfers.
func NewCell(rate result.Number, from ...result.Transfer) Cell {
	if !rate.IsKnown() {
		rate = result.Number{}
	}
	return Cell{rate, slices.ContainsFunc(from, func(t result.Transfer) bool { return t.Status == result.Failed })}
}

func (c Cell) String() string { return c.Text("%.2f") }

func (c Cell) Text(format string) string {
	if c.Failed {
		return result.Cell(format, c.Rate, result.Transfer{Status: result.Failed})
	}
	return c.Rate.Text(format)
}

// SortKey is for sorting the cells that are not empty. One that failed is the lowest.
func (c Cell) SortKey() float64 {
	if rate, _ := c.Rate.Value(); !c.Failed {
		return rate
	}
	return -1
}

// A CellSummary is of the cells that are not empty. If one failed, so has all of it.
type CellSummary struct{ Min, Mean, Max, Sum Cell }

// SummariseCells returns the lowest, the mean, the highest and the sum of some cells.
func SummariseCells(entries []Cell) CellSummary {
	var rates []result.Number
	for _, c := range entries {
		if c.Failed {
			return CellSummary{c, c, c, c}
		}
		if c != (Cell{}) {
			rates = append(rates, c.Rate)
		}
	}
	stats := result.Summarise(rates)
	return CellSummary{Cell{Rate: stats.Min}, Cell{Rate: stats.Mean}, Cell{Rate: stats.Max}, Cell{Rate: result.Sum(rates...)}}
}

// Best returns the position of the record with the highest rate. A failure comes before
// all of them, since a GPU that gives wrong data has no best case.
func Best[T any](records []T, outcome func(T) (result.Status, result.Number)) (best int) {
	var highest result.Number
	for i, record := range records {
		status, rate := outcome(record)
		if status == result.Failed {
			return i
		}
		if rate.Above(highest) {
			best, highest = i, rate
		}
	}
	return best
}
