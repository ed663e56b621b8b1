//go:build cgo && !nonvml

package nvml

import (
	"cmp"
	"fmt"
	"math/bits"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/go-transferbench/transferbench/transfer"
)

// survey asks about every GPU, and returns the first reason why the links of one are unknown.
func (l *library) survey(topology *transfer.Topology) error {
	var first error
	linked := make([]*linkedGPU, len(topology.GPUs))
	for i := range topology.GPUs {
		gpu := &topology.GPUs[i]
		device, err := l.find(i, gpu)
		if err == nil {
			if gpu.Node < 0 {
				gpu.Node = l.nearestNode(device, topology.Nodes)
			}
			linked[i], err = l.readLinks(i, device, gpu.PCI)
		}
		first = cmp.Or(first, err)
	}
	l.connect(linked, topology.GPUs)
	return first
}

const byUUID, byAddress = "nvmlDeviceGetHandleByUUID", "nvmlDeviceGetHandleByPciBusId_v2"

func (l *library) deviceByUUID(uuid string) (nvml.Device, nvml.Return) {
	return query(l, byUUID, func() (nvml.Device, nvml.Return) { return l.DeviceGetHandleByUUID(uuid) })
}

func (l *library) deviceByAddress(address string) (nvml.Device, nvml.Return) {
	return query(l, byAddress, func() (nvml.Device, nvml.Return) { return l.DeviceGetHandleByPciBusId(address) })
}

// find returns NVML's handle of the card that a CUDA device is on. Their indices need not agree.
// Only the whole card answers for its links, so a MIG slice is looked up by its address.
// The GPU becomes the one that the watchdog names for the calls that follow.
func (l *library) find(index int, gpu *transfer.GPU) (nvml.Device, error) {
	l.currentGPU = gpu.UUID
	var device nvml.Device
	status := nvml.ERROR_FUNCTION_NOT_FOUND
	if l.has(byUUID) && !isSlice(gpu) {
		device, status = l.deviceByUUID(gpu.UUID)
	} else if err := l.need(byAddress); err != nil {
		return nil, err
	}
	if status != nvml.SUCCESS && l.has(byAddress) {
		device, status = l.deviceByAddress(gpu.PCI)
	}
	if status != nvml.SUCCESS {
		return nil, fmt.Errorf("NVML could not open G%d at %s (%s)", index, gpu.PCI, status.String())
	}
	return device, nil
}

// nearestNode returns the position of the one node with CPUs that the device is
// nearest to, or -1. nvmlDeviceGetNumaNodeId would not do: it gives the node that
// holds the GPU's own memory.
func (l *library) nearestNode(device nvml.Device, nodes []transfer.Node) int {
	const mostNodes = 1024 // the kernel's own limit
	mask, ok := ask(l, "nvmlDeviceGetMemoryAffinity", func() ([]uint, nvml.Return) {
		return device.GetMemoryAffinity(mostNodes, nvml.AFFINITY_SCOPE_NODE)
	})
	if !ok {
		return -1
	}
	nearest := -1
	for i, node := range nodes {
		if node.AllCPUs == 0 || mask[node.ID/bits.UintSize]>>(node.ID%bits.UintSize)&1 == 0 {
			continue
		}
		if nearest >= 0 {
			return -1
		}
		nearest = i
	}
	return nearest
}
