package result

import (
	"slices"

	"github.com/go-transferbench/transferbench/internal/engine/probe"
	"github.com/go-transferbench/transferbench/transfer"
)

// Probe is the record of a measurement that is not a transfer.
type Probe struct {
	Name string `json:"name"`
	// Locations are the devices that took part, as a config writes them.
	Locations  []Location     `json:"locations"`
	Parameters map[string]any `json:"parameters"`
	Figures    []Series       `json:"figures"`
}

// A Series is one quantity over the timed iterations. It has no samples if the probe did not finish.
type Series struct {
	Name    string   `json:"name"`
	Unit    Unit     `json:"unit"`
	Min     Number   `json:"min"`
	Mean    Number   `json:"mean"`
	Max     Number   `json:"max"`
	Samples []Number `json:"samples"`
}

// Series returns one of the quantities that the probe measures.
func (p *Probe) Series(quantity probe.Quantity) Series {
	return p.Figures[slices.IndexFunc(p.Figures, func(s Series) bool { return s.Name == quantity.Name })]
}

// Probed returns the record of a probe. The result is empty unless the status is OK.
func Probed(d probe.Description, result probe.Result, status Status, reason string) Test {
	record := Test{
		Line: d.String(), Status: status, Reason: reason, Transfers: []Transfer{},
		Probe: &Probe{Name: d.Name, Locations: probedGPUs(transfer.OneRank, d), Parameters: map[string]any{}},
	}
	for _, parameter := range d.Parameters {
		record.Probe.Parameters[parameter.Name] = parameter.Value
	}
	for i, quantity := range d.Quantities {
		samples := []Number{}
		if status == OK {
			samples = knownAll(result.Samples[i])
		}
		stats := Summarise(samples)
		record.Probe.Figures = append(record.Probe.Figures, Series{quantity.Name, Unit(quantity.Unit), stats.Min, stats.Mean, stats.Max, samples})
		record.Iterations = len(samples)
	}
	return record
}

// probedGPUs returns the GPUs of a probe, which are all on rank 0.
func probedGPUs(notation transfer.Notation, d probe.Description) []Location {
	gpus := make([]Location, len(d.GPUs))
	for i, gpu := range d.GPUs {
		gpus[i] = RankLocation(notation, 0).GPU(gpu)
	}
	return gpus
}
