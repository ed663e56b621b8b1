package fabric

import (
	"fmt"
	"slices"

	"github.com/go-transferbench/transferbench/transfer"
)

// A Device is a NUMA node or a GPU: where memory lies and executors run.
type Device struct {
	GPU   bool
	Index int
	Rank  int
}

// ExeDevice returns where an executor runs that is not networked.
func ExeDevice(exe transfer.Exe) Device {
	return Device{GPU: exe.Kind.IndexesGPU(), Index: exe.Index, Rank: exe.Rank}
}

// String returns the device as a location in a run with one rank, such as "G1".
func (d Device) String() string { return d.In(transfer.OneRank) }

// In returns the device as a location, such as "R0G1".
func (d Device) In(notation transfer.Notation) string {
	kind := transfer.Pinned
	if d.GPU {
		kind = transfer.Device
	}
	return notation.Mem(transfer.Mem{Rank: d.Rank, Kind: kind, Index: d.Index})
}

// Name returns the device as the tables of its rank show it, such as "GPU 01".
func (d Device) Name() string {
	if d.GPU {
		return fmt.Sprintf("GPU %02d", d.Index)
	}
	return fmt.Sprintf("CPU %02d", d.Index)
}

// FindGPU returns nil if the device is not a GPU that the machine has.
func FindGPU(machine *transfer.Topology, d Device) *transfer.GPU {
	if own := machine.Rank(d.Rank); d.GPU && own != nil && d.Index < len(own.GPUs) {
		return &own.GPUs[d.Index]
	}
	return nil
}

// SeenFrom returns a GPU as another rank on its host numbers it. Any other device stays as it is.
func SeenFrom(machine *transfer.Topology, rank int, d Device) Device {
	if gpu := FindGPU(machine, d); gpu != nil && gpu.UUID != "" && rank != d.Rank && onOneHost(machine, rank, d.Rank) {
		if i := slices.IndexFunc(machine.Rank(rank).GPUs, func(g transfer.GPU) bool { return g.UUID == gpu.UUID }); i >= 0 {
			return Device{GPU: true, Index: i, Rank: rank}
		}
	}
	return d
}

// onOneHost reports whether two ranks are known to run under one kernel.
func onOneHost(machine *transfer.Topology, a, b int) bool {
	x, y := machine.Rank(a), machine.Rank(b)
	return x != nil && y != nil && x.Boot != "" && x.Boot == y.Boot
}

// InOnePod reports whether the GPUs of two ranks are known to share an NVLink domain.
func InOnePod(machine *transfer.Topology, a, b int) bool {
	x, y := machine.Rank(a), machine.Rank(b)
	return x != nil && y != nil && x.Pod != "" && x.Pod == y.Pod
}
