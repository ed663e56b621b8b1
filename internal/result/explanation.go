package result

import (
	"github.com/go-transferbench/transferbench/internal/machine/fabric"
)

// Explanation says what limits the transfers of a test together.
type Explanation struct {
	// Outcome is "limited" if some resource is named, "independent" if no transfer was slowed, or "unknown".
	Outcome string `json:"outcome"`
	// AloneGBps follows the order of [Test.Transfers]. These runs are not among the document's tests.
	AloneGBps []Number `json:"alone_gbps"`
	Limits    []Limit  `json:"limits"`
}

// A Limit is why some transfers were slower together.
type Limit struct {
	// Transfers are positions in [Test.Transfers].
	Transfers []int `json:"transfers"`
	// Resource is nil if it cannot be told. Suspects then lists what it could be.
	Resource    *fabric.Resource  `json:"resource"`
	Suspects    []fabric.Resource `json:"suspects,omitempty"`
	CarriedGBps Number            `json:"carried_gbps"`
	PeakGBps    Number            `json:"peak_gbps"`
	Reason      string            `json:"reason"`
}

// NewExplanation returns the record of some causes, whose transfers are positions in the test.
func NewExplanation(alone []Number, causes []fabric.Cause) *Explanation {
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
