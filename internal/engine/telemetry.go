package engine

import "github.com/go-transferbench/transferbench/internal/machine/telemetry"

// Telemetry reads the GPUs of a simulated machine; those of a real one come from NVML, which this
// package does not load.
func (e *Engine) Telemetry(query telemetry.Query) ([]telemetry.GPU, error) {
	if query.Rank > 0 && query.Rank <= len(e.followers) {
		e = e.followers[query.Rank-1]
	}
	gpus := make([]telemetry.GPU, len(e.topology.GPUs))
	if e.simulator != nil {
		for i := range gpus {
			gpus[i] = e.simulator.Telemetry(e.gpus.Ordinal(i), query.Depth)
		}
	}
	return gpus, nil
}
