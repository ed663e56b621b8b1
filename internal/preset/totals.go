package preset

import (
	"slices"

	"github.com/go-transferbench/transferbench/internal/result"
)

func transferRates(transfers []result.Transfer) []result.Figure {
	return mapped(transfers, func(t result.Transfer) result.Figure { return t.GBps })
}

// total returns the rate of some transfers together.
func total(transfers []result.Transfer) result.Figure {
	rates := transferRates(transfers)
	if slices.ContainsFunc(transfers, func(t result.Transfer) bool { return t.Queued }) && result.Sum(rates...) != (result.Figure{}) {
		// They took turns, and all ended with the slowest.
		return result.Summarise(rates).Min.Times(float64(len(rates)))
	}
	return result.Sum(rates...)
}

// sustained is the slowest rate times the number of transfers.
func sustained(transfers []result.Transfer) result.Figure {
	return rateStats(transfers).Min.Times(float64(len(transfers)))
}

// rateStats summarises the rates of transfers, and is unknown if any of them has none.
func rateStats(transfers []result.Transfer) result.Stats {
	return summariseAll(transferRates(transfers))
}

// summariseAll is unknown if any figure is, since the missing one may be the lowest.
func summariseAll(figures []result.Figure) result.Stats {
	if _, known := result.Sum(figures...).Value(); !known {
		return result.Stats{}
	}
	return result.Summarise(figures)
}

// unskipped returns those that ran, or failed to.
func unskipped(transfers ...result.Transfer) []result.Transfer {
	return slices.DeleteFunc(slices.Clone(transfers), func(t result.Transfer) bool { return t.Status != result.OK && t.Status != result.Failed })
}
