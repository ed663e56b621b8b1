package result

import (
	"cmp"
	"fmt"

	"github.com/go-transferbench/transferbench/internal/workload"
)

// Overlap is what a transfer and a workload cost each other. What each keeps is a fraction of its rate alone.
type Overlap struct {
	Workload string `json:"workload"`
	// Route is the transfer's, such as "P0->D0->G0".
	Route string `json:"route"`
	// Test is the number of the test in which the two ran together.
	Test int `json:"test"`
	// Status is ok only with both fractions, and Reason says why one is missing.
	Status Status `json:"status"`
	Reason string `json:"reason,omitempty"`

	TransferAloneGBps Number `json:"transfer_alone_gbps"`
	TransferGBps      Number `json:"transfer_gbps"`
	TransferKeeps     Number `json:"transfer_keeps"`
	// The workload's rates are in Unit, and those of the GPU Exe, on which it kept least.
	Exe           Location `json:"exe,omitzero"`
	Unit          Unit     `json:"unit"`
	WorkloadAlone Number   `json:"workload_alone"`
	WorkloadRate  Number   `json:"workload_rate"`
	WorkloadKeeps Number   `json:"workload_keeps"`
}

// leastDuty is the fraction of a load's time that transfers must cover to give it a true rate.
const leastDuty = 0.95

// leastSeconds is the time from which the cost of a launch is about 1% of a transfer's or less.
// Only under load does that cost count, so it would pass for the workload's doing.
const leastSeconds = 1e-3

// NewOverlap sets a test of one transfer under load beside those of the transfer and of the workload alone.
func NewOverlap(transferAlone, workloadAlone, together Test) Overlap {
	alone, loaded, first := transferAlone.Transfers[0], together.Transfers[0], workloadAlone.Workloads[0]
	o := Overlap{
		Workload: first.Name, Route: loaded.Route(), Test: together.Number, Unit: first.Unit, Status: OK,
		TransferAloneGBps: alone.GBps, WorkloadAlone: first.Rate,
	}
	for _, test := range []Test{transferAlone, workloadAlone, together} {
		if test.Status == Failed && o.Status != Failed || o.Status == OK {
			o.Status, o.Reason = test.Status, test.Reason
		}
	}
	if o.Status != OK {
		return o
	}
	// Both list the GPUs in the order of their indices.
	overlap, duty, least := 1.0, 1.0, Number{}
	for i, load := range together.Loads {
		own := workloadAlone.Workloads[i]
		overlap, duty = min(overlap, load.Overlap.value), min(duty, load.Duty.value)
		if keeps := load.Rate.Times(1 / own.Rate.value); i == 0 || least.Above(keeps) {
			o.Exe, o.WorkloadAlone, o.WorkloadRate, least = load.Exe, own.Rate, load.Rate, keeps
		}
	}
	o.TransferGBps, o.TransferKeeps, o.WorkloadKeeps = loaded.GBps, loaded.GBps.Times(1/alone.GBps.value), least
	if overlap < workload.MinOverlap {
		o.TransferKeeps, o.WorkloadKeeps, o.Status = Number{}, Number{}, Skipped
		o.Reason = "the workload is known to have run for only " + Percent(Known(overlap)) + " of the transfer's time"
		return o
	}
	var short, sparse string
	if alone.MeanSeconds.value < leastSeconds {
		o.TransferKeeps, short = Number{}, fmt.Sprintf("the transfer takes under %g ms, so its launch would count", 1e3*leastSeconds)
	}
	if duty < leastDuty {
		o.WorkloadKeeps, sparse = Number{}, "transfers ran for only "+Percent(Known(duty))+" of the workload's time"
	}
	if cmp.Or(short, sparse) != "" {
		o.Status, o.Reason = Skipped, JoinNonEmpty(", and ", short, sparse)+"; try a larger size"
	}
	return o
}

// Cell formats a fraction, and says FAILED if a test behind it did.
func (o Overlap) Cell(share Number) string {
	return Test{Status: o.Status}.Cell("%.1f%%", share.Times(100))
}
