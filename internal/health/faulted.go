package health

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/transfer"
)

// MayHaveFaulted reports whether a test's error calls for a [Cluster.RollCall].
func MayHaveFaulted(cause error) bool { return cu.Faulted(cause) || errors.Is(cause, cu.ErrUnknown) }

// RollCall returns a check of each GPU alone. A call on one GPU can fail for another that
// it was working with, so only a copy within a GPU tells whether that one still works.
func (c *Cluster) RollCall(rank int) (batches [][]Task) {
	e := c.exams[rank]
	for _, check := range e.eachGPU(Memory, transfer.Kernel) {
		if e.available(check.GPU) {
			batches = append(batches, []Task{e.task(check)})
		}
	}
	return batches
}

// noteFault takes the error of a copy within a GPU. The driver's software too fails without
// a reason, so that counts only if the same check has worked before.
func (e *Exam) noteFault(c Check, cause error) {
	if cu.Faulted(cause) || errors.Is(cause, cu.ErrUnknown) && len(e.attempts[c]) > 0 {
		e.faulted[c.GPU] = cause.Error()
	}
}

// faultedGPUs gives one finding at most, since a fault can end the work of every GPU in the process.
func (e *Exam) faultedGPUs() []Finding {
	gpus := slices.Sorted(maps.Keys(e.faulted))
	if len(gpus) == 0 {
		return nil
	}
	f := e.ofGPU(gpus[0], Faulted, WholeGPU, "it has stopped working: "+e.faulted[gpus[0]])
	if len(gpus) > 1 {
		f.Part, f.GPUs = e.rankName()+"G*", gpus
		f.Message = fmt.Sprintf("%d GPUs have stopped working, though the fault of one may have spread to the others: %s", len(gpus), e.faulted[gpus[0]])
	}
	return []Finding{f}
}
