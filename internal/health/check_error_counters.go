package health

import "github.com/go-transferbench/transferbench/internal/diagnose"

// errorCounterCheck warns of the ECC, PCIe and NVLink error counters that rose during the run.
type errorCounterCheck struct{}

func (errorCounterCheck) Inspect(n *Node, d *Diagnosis) {
	for gpu := range n.Before {
		if grown := diagnose.NewErrors(n.Before[gpu], n.After[gpu]); grown != "" {
			d.Warn("%s counted %s during the run", n.GPULocation(gpu), grown)
		}
	}
}
