package runner

import (
	"github.com/go-transferbench/transferbench/internal/render/csv"
	"github.com/go-transferbench/transferbench/internal/result"
)

// Answer gives the result of the preset sol, with its text. One without rooflines is a listing.
func (r *Runner) Answer(text string, answer result.SpeedOfLight) {
	columns, rows := csv.SpeedOfLightTable(&answer)
	switch {
	case len(answer.Rooflines) == 0:
		r.List(text, columns, nil)
	case r.config.DryRun:
		return
	default:
		r.Print(text)
	}
	r.report.Doc.SpeedOfLight = &answer
	r.report.Rows(rows...)
}
