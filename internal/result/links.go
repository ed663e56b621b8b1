package result

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/internal/machine/fabric"
	"github.com/go-transferbench/transferbench/internal/machine/host"
	"github.com/go-transferbench/transferbench/transfer"
)

// A Device is a NUMA node or a GPU of some rank.
type Device = fabric.Device

var executorKinds = map[transfer.ExeKind]string{
	transfer.CPU: "CPU", transfer.Kernel: "GPU", transfer.CopyEngine: "DMA", transfer.Batch: "BMA",
	transfer.Bulk: "TDM", transfer.NIC: "NIC", transfer.NearestNIC: "NIC", transfer.TCP: "TCP",
}

// ExecutorName returns an executor as tables show it, such as "DMA 01".
func ExecutorName(exe transfer.Exe) string {
	return fmt.Sprintf("%s %02d", executorKinds[exe.Kind], exe.Index)
}

func memDevice(machine transfer.Topology, m transfer.Mem) Device {
	if m.Kind != transfer.PinnedNearGPU {
		return Device{GPU: !m.Kind.OnHost(), Index: m.Index, Rank: m.Rank}
	}
	node := Device{Rank: m.Rank}
	if gpu := fabric.FindGPU(&machine, Device{GPU: true, Index: m.Index, Rank: m.Rank}); gpu != nil {
		node.Index, _ = host.Nearest(machine.Rank(m.Rank).Nodes, gpu.Node)
	}
	return node
}

// A LinkName names the path between two devices, such as "NV18", "PIX" or "IB". A plus sign joins the names of several paths.
type LinkName string

// IsNVLink reports whether the path, or the first of several, consists of NVLinks.
func (n LinkName) IsNVLink() bool { return strings.HasPrefix(string(n), "NV") }

// Names of paths, beside those between GPUs that nvidia-smi uses and the protocols of adapters.
const (
	localLink   = "LOCAL"
	noLink      = "NONE"
	unknownLink = "????"
	podLink     = "POD"
)

// links names the paths between a transfer's executor and its sources, and its destinations.
func links(machine transfer.Topology, exe transfer.Exe, sources, destinations []transfer.Mem) (src, dst LinkName) {
	switch {
	case !exe.Kind.Networked():
		return endLink(machine, exe, sources), endLink(machine, exe, destinations)
	case len(sources) > 0 && sources[0].Rank != exe.Rank:
		return networkLink(machine, exe), localLink
	}
	return localLink, networkLink(machine, exe)
}

// networkLink names the protocol of a networked executor's own adapter.
func networkLink(machine transfer.Topology, exe transfer.Exe) LinkName {
	if exe.Kind == transfer.NearestNIC {
		gpu := fabric.FindGPU(&machine, fabric.ExeDevice(exe))
		if gpu == nil || exe.Slot >= len(gpu.NICs) {
			return unknownLink
		}
		exe.Index = gpu.NICs[exe.Slot]
	}
	protocol := fabric.FindAdapter(&machine, exe).Protocol
	if protocol == "InfiniBand" {
		return "IB"
	}
	return LinkName(cmp.Or(protocol, unknownLink))
}

// endLink names the paths between an executor and one end of its transfer.
func endLink(machine transfer.Topology, exe transfer.Exe, end []transfer.Mem) LinkName {
	var names []string
	for _, m := range end {
		if name := link(machine, fabric.ExeDevice(exe), memDevice(machine, m)); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return noLink
	}
	return LinkName(strings.Join(names, "+"))
}

func link(machine transfer.Topology, a, b Device) string {
	if !a.GPU {
		a, b = b, a
	}
	b = fabric.SeenFrom(&machine, a.Rank, b)
	gpu := fabric.FindGPU(&machine, a)
	switch {
	case a == b:
		return localLink
	case a.Rank != b.Rank && b.GPU && fabric.InOnePod(&machine, a.Rank, b.Rank):
		return podLink
	case a.Rank != b.Rank:
		return unknownLink
	case !a.GPU:
		return "NUMA"
	case gpu == nil:
		return unknownLink
	case !b.GPU && gpu.C2C:
		return "C2C"
	case !b.GPU:
		return "PCIE"
	case b.Index >= len(gpu.Links):
		return unknownLink
	case gpu.Links[b.Index].NVLinks > 0:
		return fmt.Sprintf("NV%d", gpu.Links[b.Index].NVLinks)
	}
	return cmp.Or(gpu.Links[b.Index].PCIe, unknownLink)
}
