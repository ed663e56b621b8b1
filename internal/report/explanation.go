package report

import (
	"fmt"
	"strings"

	"github.com/go-transferbench/transferbench/internal/machine/fabric"
)

// Explanation says what limits the transfers of a test together.
type Explanation struct {
	// Outcome is "limited" if some resource is named, "independent" if no transfer was slowed, or "unknown".
	Outcome string `json:"outcome"`
	// AloneGBps follows the order of [Test.Transfers]. These runs are not among the document's tests.
	AloneGBps []Figure `json:"alone_gbps"`
	Limits    []Limit  `json:"limits"`
}

// A Limit is why some transfers were slower together.
type Limit struct {
	// Transfers are positions in [Test.Transfers].
	Transfers []int `json:"transfers"`
	// Resource is nil if it cannot be told. Suspects then lists what it could be.
	Resource    *fabric.Resource  `json:"resource"`
	Suspects    []fabric.Resource `json:"suspects,omitempty"`
	CarriedGBps Figure            `json:"carried_gbps"`
	PeakGBps    Figure            `json:"peak_gbps"`
	Reason      string            `json:"reason"`
}

// NewExplanation returns the record of some causes, whose transfers are positions in the test.
func NewExplanation(alone []Figure, causes []fabric.Cause) *Explanation {
	e := &Explanation{Outcome: "independent", AloneGBps: alone, Limits: []Limit{}}
	if len(causes) > 0 {
		e.Outcome = "unknown"
	}
	for _, c := range causes {
		limit := Limit{Transfers: c.Transfers, Suspects: c.Suspects, CarriedGBps: positive(c.CarriedGBps), PeakGBps: positive(c.PeakGBps), Reason: c.Reason}
		if c.Resource != (fabric.Resource{}) {
			e.Outcome, limit.Resource = "limited", &c.Resource
		}
		e.Limits = append(e.Limits, limit)
	}
	return e
}

// explained returns the text that follows a test's table. Its lines do not look like the table's, which scripts parse.
func explained(test Test) string {
	e := test.Explanation
	if e == nil {
		return ""
	}
	var text strings.Builder
	text.WriteString("Explanation:\n")
	for i, alone := range e.AloneGBps[:min(len(e.AloneGBps), len(test.Transfers))] {
		if t := test.Transfers[i]; alone.known {
			fmt.Fprintf(&text, "  #%-3d %s: %s alone, %s of that together\n", i, route(t), alone.Text("%.3f GB/s"), t.GBps.Times(100/alone.value).Text("%.0f%%"))
		}
	}
	if len(e.Limits) == 0 {
		text.WriteString("  Nothing that they share limits them.\n")
	}
	for _, limit := range e.Limits {
		subject := "#" + strings.ReplaceAll(strings.Trim(fmt.Sprint(limit.Transfers), "[]"), " ", ", #")
		if limit.Resource == nil {
			fmt.Fprintf(&text, "  Cannot tell what limits %s: %s.\n", subject, limit.Reason)
			continue
		}
		fmt.Fprintf(&text, "  The limit of %s is %s: %s%s%s.\n", subject, limit.Resource, limit.Reason,
			limit.CarriedGBps.Cell(", at %.1f GB/s"), limit.PeakGBps.Cell(" of a peak of %.1f"))
	}
	return text.String()
}
