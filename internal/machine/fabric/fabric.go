// Package fabric finds which parts of a machine a transfer's data passes through, and from
// that its physical peak and what it competes for with other transfers. It is pure: it sees only
// a topology, what the GPUs say of themselves, and results. docs/peaks.md gives the rules.
package fabric

import (
	"fmt"
	"slices"

	"github.com/go-transferbench/transferbench/internal/machine/host"
	"github.com/go-transferbench/transferbench/internal/machine/telemetry"
	"github.com/go-transferbench/transferbench/transfer"
)

// A Model is a topology with the attributes of its GPUs. Attributes has rank 0's, RankAttributes has those of
// each of several ranks, and either may be nil.
type Model struct {
	transfer.Topology
	Attributes     []telemetry.GPU
	RankAttributes [][]telemetry.GPU

	// byHardware names each device by its host and identity instead of its location, so that
	// ranks on one host have one name for a GPU or an adapter that they share.
	byHardware bool
}

// Kind is a kind of resource.
type Kind string

// The kinds.
const (
	HostLink    Kind = "host-link"
	PCIeSwitch  Kind = "pcie-switch"
	SocketLink  Kind = "socket-link"
	NVLinks     Kind = "nvlinks"
	NodeMemory  Kind = "node-memory"
	GPUMemory   Kind = "gpu-memory"
	SMs         Kind = "sms"
	CopyEngines Kind = "copy-engines"
	Queues      Kind = "queues"
	CPUs        Kind = "cpus"
	Adapter     Kind = "adapter"
)

// A Resource is something that transfers may have to share.
type Resource struct {
	Kind Kind `json:"kind"`
	// Part is a location, a pair such as G1-G2, or the GPUs behind a switch, such as G0+G1.
	Part string `json:"part"`
	// Direction is set for a link: such as "to G1", "from G1", or "both ways".
	Direction string `json:"direction,omitempty"`
}

const bothWays = "both ways"

var resourceNames = map[Kind]string{
	HostLink: "the host link of %s", PCIeSwitch: "the uplink of the PCIe switch of %s", SocketLink: "the socket link %s",
	NVLinks: "the NVLinks of %s", NodeMemory: "the memory of %s", GPUMemory: "the memory of %s",
	SMs: "the SMs of %s", CopyEngines: "the copy engines of %s", Queues: "the hardware queues of %s", CPUs: "the CPUs of %s",
	Adapter: "the adapter %s",
}

func (r Resource) String() string {
	name := fmt.Sprintf(resourceNames[r.Kind], r.Part)
	if r.Direction == "" {
		return name
	}
	return fmt.Sprintf("%s (%s)", name, r.Direction)
}

func (m Model) name(d Device) string {
	if gpu := FindGPU(&m.Topology, d); gpu != nil {
		return m.hardwareName(d.Rank, gpu.UUID, d.In(m.Notation()))
	}
	return m.hardwareName(d.Rank, Device{Index: d.Index}.String(), d.In(m.Notation()))
}

// hardwareName returns the location, unless devices are named by hardware and this one's host and identity are known.
func (m Model) hardwareName(rank int, identity, location string) string {
	if own := m.Rank(rank); m.byHardware && own != nil && own.Boot != "" && identity != "" {
		return own.Boot + "/" + identity
	}
	return location
}

// physical returns a node as it is, and a GPU as the first logical GPU on the same card.
func (m Model) physical(d Device) Device {
	if gpu := FindGPU(&m.Topology, d); gpu != nil && gpu.UUID != "" {
		d.Index = slices.IndexFunc(m.Rank(d.Rank).GPUs, func(g transfer.GPU) bool { return g.UUID == gpu.UUID })
	}
	return d
}

func (m Model) executor(exe transfer.Exe) Device { return m.physical(ExeDevice(exe)) }

func (m Model) rankAttributes(rank int) []telemetry.GPU {
	switch {
	case rank == 0 && m.Attributes != nil:
		return m.Attributes
	case rank < len(m.RankAttributes):
		return m.RankAttributes[rank]
	}
	return nil
}

// attributes are zero for a NUMA node.
func (m Model) attributes(d Device) telemetry.GPU {
	if all := m.rankAttributes(d.Rank); d.GPU && d.Index < len(all) {
		return all[d.Index]
	}
	return telemetry.GPU{}
}

// nodeOf returns the index of the NUMA node nearest a device, or -1 if that is unknown.
func (m Model) nodeOf(d Device) int {
	if d.GPU {
		return m.Rank(d.Rank).GPUs[d.Index].Node
	}
	return d.Index
}

// socketOf returns the first node on the same socket as a device. Its index is -1 if that is unknown.
func (m Model) socketOf(d Device) Device {
	own, node := m.Rank(d.Rank), m.nodeOf(d)
	if node < 0 || own.Nodes[node].AllCPUs == 0 {
		return Device{Index: -1}
	}
	return Device{Rank: d.Rank, Index: slices.IndexFunc(own.Nodes, func(other transfer.Node) bool {
		return host.OnOneSocket(own.Nodes[node], other) && other.AllCPUs > 0
	})}
}
