//go:build cgo && !nonvml

package nvml

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/go-transferbench/transferbench/transfer"
)

const (
	typeSymbol    = "nvmlDeviceGetNvLinkRemoteDeviceType"
	addressSymbol = "nvmlDeviceGetHandleByPciBusId_v2"
	unknownKind   = nvml.NVLINK_DEVICE_TYPE_UNKNOWN
	outsideVM     = "ffffffff:ff:ff.0"
)

var toSwitch = stubLink{kind: nvml.NVLINK_DEVICE_TYPE_SWITCH, address: "0000:c4:00.0"}

// visible returns a topology in which CUDA shows the given cards, in that order.
func visible(cards ...int) transfer.Topology {
	machine := transfer.Topology{Nodes: []transfer.Node{{ID: 0, AllCPUs: 4}, {ID: 70, AllCPUs: 4}, {ID: 2, Hidden: true}}}
	for _, c := range cards {
		machine.GPUs = append(machine.GPUs, transfer.GPU{UUID: uuidOf(c), PCI: addressOf(c), Node: -1})
	}
	return machine
}

// alike returns three cards, the last on another node, with n such links each.
func alike(n int, link stubLink) []stubCard {
	var cards []stubCard
	for _, node := range []int{0, 0, 70} {
		cards = append(cards, stubCard{node: node, links: slices.Repeat([]stubLink{link}, n)})
	}
	return cards
}

// mesh returns four cards with two links from 0 to 1, one from 0 to 2, and one each from 1 and 2 to 3.
func mesh() []stubCard {
	cards := []stubCard{{}, {}, {node: 70}, {node: 70}}
	for _, pair := range [][2]int{{0, 1}, {0, 1}, {0, 2}, {1, 3}, {2, 3}} {
		for end, c := range pair {
			cards[c].links = append(cards[c].links, stubLink{kind: nvml.NVLINK_DEVICE_TYPE_GPU, address: addressOf(pair[1-end])})
		}
	}
	return cards
}

func with(cards []stubCard, change func([]stubCard)) []stubCard {
	change(cards)
	return cards
}

// matrix draws the links, with "|" between rows, "-" for a zero link and "?" for nil Links.
func matrix(machine transfer.Topology) string {
	var rows []string
	for _, gpu := range machine.GPUs {
		var cells []string
		for _, link := range gpu.Links {
			cell := link.PCIe
			if link.NVLinks > 0 {
				cell = fmt.Sprintf("NV%d/%s", link.NVLinks, cell)
			}
			cells = append(cells, cmp.Or(cell, "-"))
		}
		rows = append(rows, cmp.Or(strings.Join(cells, " "), "?"))
	}
	return strings.Join(rows, " | ")
}

func TestLinks(t *testing.T) {
	const switched = "- NV18/PXB NV18/SYS | NV18/PXB - NV18/SYS | NV18/SYS NV18/SYS -"
	migInstances := visible(0, 2)
	migInstances.GPUs[0].UUID, migInstances.GPUs[1].UUID = uuidOf(100), uuidOf(101)

	for _, c := range []struct {
		name      string
		stub      stub
		machine   transfer.Topology
		want, why string
	}{
		{name: "switches", stub: stub{cards: alike(18, toSwitch)}, machine: visible(0, 1, 2), want: switched},
		{name: "switches and no remote type", stub: stub{cards: alike(18, toSwitch), lacks: []string{typeSymbol}},
			machine: visible(0, 1, 2), want: switched},
		{name: "far ends outside the VM", stub: stub{cards: alike(18, stubLink{kind: unknownKind, address: outsideVM})},
			machine: visible(0, 1, 2), want: switched},
		{name: "far ends not supported", stub: stub{cards: alike(18, stubLink{kind: unknownKind, pciStatus: nvml.ERROR_NOT_SUPPORTED})},
			machine: visible(0, 1, 2), want: switched},
		{name: "a link down", stub: stub{cards: with(alike(18, toSwitch), func(c []stubCard) { c[1].links[3].down = true })},
			machine: visible(0, 1, 2), want: "- NV17/PXB NV18/SYS | NV17/PXB - NV17/SYS | NV18/SYS NV17/SYS -"},
		{name: "links to the CPU", stub: stub{cards: alike(3, stubLink{kind: nvml.NVLINK_DEVICE_TYPE_IBMNPU, address: "0006:00:00.0"})},
			machine: visible(0, 1), want: "- PXB | PXB -"},
		{name: "links to GPUs of another VM", stub: stub{cards: alike(6, stubLink{kind: nvml.NVLINK_DEVICE_TYPE_GPU, address: outsideVM})},
			machine: visible(0, 1), want: "- PXB | PXB -"},
		{name: "no NVLink", stub: stub{cards: alike(0, stubLink{})}, machine: visible(0, 1, 2),
			want: "- PXB SYS | PXB - SYS | SYS SYS -"},
		{name: "nothing supported", stub: stub{cards: []stubCard{{node: -1}, {node: -1}}}, machine: visible(0, 1), want: "- - | - -"},
		{name: "mesh", stub: stub{cards: mesh()}, machine: visible(0, 1, 2, 3),
			want: "- NV2/PXB NV1/SYS SYS | NV2/PXB - SYS NV1/SYS | NV1/SYS SYS - NV1/PXB | SYS NV1/SYS NV1/PXB -"},
		{name: "reordered and partly hidden", stub: stub{cards: mesh()}, machine: visible(3, 1, 0),
			want: "- NV1/SYS SYS | NV1/SYS - NV2/PXB | SYS NV2/PXB -"},
		{name: "hidden GPUs are no switch", stub: stub{cards: mesh(), lacks: []string{typeSymbol}}, machine: visible(0, 3),
			want: "- SYS | SYS -"},
		{name: "nor are unknown ends in a mesh", stub: stub{cards: mesh(), lacks: []string{typeSymbol, addressSymbol}},
			machine: visible(0, 1, 2), want: "- NV2/PXB NV1/SYS | NV2/PXB - SYS | NV1/SYS SYS -"},
		{name: "two devices on one card", stub: stub{cards: alike(18, toSwitch)}, machine: visible(0, 0, 1),
			want: "- - NV18/PXB | - - NV18/PXB | NV18/PXB NV18/PXB -"},
		{name: "found by address", stub: stub{cards: mesh()}, machine: migInstances, want: "- NV1/SYS | NV1/SYS -"},

		{name: "a GPU that NVML lacks", stub: stub{cards: mesh()}, machine: visible(0, 9, 1),
			want: "- - NV2/PXB | ? | NV2/PXB - -", why: "NVML could not open G1 at 0001:1f:00.0 (Not Found)"},
		{name: "a lost GPU", stub: stub{cards: with(mesh(), func(c []stubCard) { c[1].links[1].stateStatus = nvml.ERROR_GPU_IS_LOST })},
			machine: visible(0, 1), want: "- - | ?", why: "NVML could not read NVLink 1 of G1 (GPU is lost)"},
		{name: "a link to some GPU", stub: stub{cards: alike(2, stubLink{kind: nvml.NVLINK_DEVICE_TYPE_GPU, pciStatus: nvml.ERROR_NOT_SUPPORTED})},
			machine: visible(0, 1), want: "? | ?", why: "NVML could not read NVLink 0 of G0 (Not Supported)"},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := c.stub.annotate(t, c.machine)
			if matrix(got.Machine) != c.want {
				t.Errorf("got  %s\nwant %s", matrix(got.Machine), c.want)
			}
			if got.Error != c.why {
				t.Errorf("got error %q, want %q", got.Error, c.why)
			}
			if !got.ShutDown {
				t.Error("NVML was left running")
			}
		})
	}
}

func TestNearestNode(t *testing.T) {
	cards := []stubCard{
		{node: 70},                   // past the first word of the mask, and not its own position
		{node: 0, extraNodes: 0b100}, // with a node that has no CPUs
		{node: 70, extraNodes: 0b1},  // as near to one as to the other
		{node: 5},                    // a node that this process may not use
		{node: -1},                   // not supported
		{node: 70},                   // the kernel has already said otherwise
	}
	machine := visible(0, 1, 2, 3, 4, 5)
	machine.GPUs[5].Node = 0
	var got []int
	for _, gpu := range (stub{cards: cards}).annotate(t, machine).Machine.GPUs {
		got = append(got, gpu.Node)
	}
	if want := []int{1, 0, -1, -1, -1, 0}; !slices.Equal(got, want) {
		t.Errorf("got nodes %v, want %v", got, want)
	}
}

func TestInitFails(t *testing.T) {
	got := stub{cards: mesh(), initStatus: nvml.ERROR_LIB_RM_VERSION_MISMATCH}.annotate(t, visible(0, 1))
	const want = "NVML did not start (Driver/library version mismatch)"
	if got.Error != want || matrix(got.Machine) != "? | ?" {
		t.Errorf("got links %s and error %q", matrix(got.Machine), got.Error)
	}
}

// Calling a symbol that the library lacks would end the process with status 127.
func TestMissingSymbols(t *testing.T) {
	const whole, unknown = "- NV2/PXB | NV2/PXB -", "? | ?"
	for _, c := range []struct {
		lacks []string
		want  string
		node  int
	}{
		{[]string{"nvmlInit_v2"}, unknown, -1},
		{[]string{"nvmlShutdown"}, unknown, -1},
		{[]string{"nvmlErrorString"}, unknown, -1},
		{[]string{addressSymbol, "nvmlDeviceGetHandleByUUID"}, unknown, -1},
		{[]string{"nvmlDeviceGetNvLinkState"}, unknown, 0},
		{[]string{"nvmlDeviceGetNvLinkRemotePciInfo_v2"}, unknown, 0},
		{[]string{"nvmlDeviceGetHandleByUUID"}, whole, 0},
		{[]string{addressSymbol}, whole, 0},
		{[]string{typeSymbol}, whole, 0},
		{[]string{"nvmlDeviceGetMemoryAffinity"}, whole, -1},
		{[]string{"nvmlDeviceGetTopologyCommonAncestor"}, "- NV2/ | NV2/ -", 0},
	} {
		t.Run(strings.Join(c.lacks, "+"), func(t *testing.T) {
			got := stub{cards: mesh(), lacks: c.lacks}.annotate(t, visible(0, 1))
			if matrix(got.Machine) != c.want || got.Machine.GPUs[0].Node != c.node {
				t.Errorf("got links %s on node %d, want %s on node %d", matrix(got.Machine), got.Machine.GPUs[0].Node, c.want, c.node)
			}
			if c.want == unknown && !strings.Contains(got.Error, "lacks "+c.lacks[0]) || c.want != unknown && got.Error != "" {
				t.Errorf("got error %q", got.Error)
			}
		})
	}
}
