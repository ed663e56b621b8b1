// Package probe makes the measurements that are not transfers, such as what a launch costs.
//
// A [Probe] is one file: plain data that says what to measure, and a method that
// sets up one iteration. The engine's loop runs it through [Backend].
package probe

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/go-transferbench/transferbench/internal/cuda/ptx"
	"github.com/go-transferbench/transferbench/internal/workload"
	"github.com/go-transferbench/transferbench/transfer"
)

// MaxIterations bounds the samples that a probe keeps.
const MaxIterations = 1 << 20

// A Probe is something to measure.
type Probe interface {
	Describe() Description
	// refusal says why the machine cannot run it, or is "". Its GPUs are known to exist.
	refusal(machine *transfer.Topology) string
	prepare(w *work) (iteration, error)
}

// An iteration returns a sample of each quantity, in the order of the description.
// A sample that could not be taken is NaN.
type iteration func(context.Context) ([]float64, error)

// Description is what a report needs to know of a probe, whether or not it runs.
type Description struct {
	Name string
	// GPUs are those that run its kernels.
	GPUs []int
	// Reads is the memory under test, if there is any.
	Reads      []transfer.Mem
	Parameters []workload.Parameter
	Quantities []Quantity
}

// A Quantity is one of the things that a probe measures.
type Quantity struct{ Name, Unit string }

// Locations returns the GPUs as a config writes them.
func (d Description) Locations() []string {
	locations := make([]string, len(d.GPUs))
	for i, gpu := range d.GPUs {
		locations[i] = transfer.Exe{Kind: transfer.Kernel, Index: gpu}.String()
	}
	return locations
}

// String returns a line such as "empty G0 batch=16 blocks=132 threads=256".
func (d Description) String() string {
	words := append([]string{d.Name}, d.Locations()...)
	for _, p := range d.Parameters {
		words = append(words, fmt.Sprintf("%s=%v", p.Name, p.Value))
	}
	return strings.Join(words, " ")
}

// A Request is a probe with how to run it.
type Request struct {
	Probe               Probe
	Warmups, Iterations int
	// StallLimit, when positive, is how long a wait may last before the probe counts as stuck.
	StallLimit time.Duration
}

// Result is what a probe measured.
type Result struct {
	// Samples has a series for each quantity, with a value for each timed iteration.
	Samples  [][]float64
	Warnings []string
}

// Check says whether a machine can run the request, without touching it. The error
// is a [*transfer.Refusal] unless the request itself is at fault.
func (r Request) Check(machine transfer.Topology) error {
	if r.Probe == nil || r.Iterations < 1 || r.Iterations > MaxIterations {
		return fmt.Errorf("a request needs a probe and from 1 to %d iterations", MaxIterations)
	}
	for _, gpu := range r.Probe.Describe().GPUs {
		if gpu < 0 || gpu >= len(machine.GPUs) {
			return &transfer.Refusal{Reason: fmt.Sprintf("there is no GPU %d", gpu)}
		}
		if machine.GPUs[gpu].Major < ptx.MinMajor {
			return &transfer.Refusal{Reason: fmt.Sprintf("GPU %d is older than compute capability %d.0", gpu, ptx.MinMajor)}
		}
	}
	if reason := r.Probe.refusal(&machine); reason != "" {
		return &transfer.Refusal{Reason: reason}
	}
	return nil
}
