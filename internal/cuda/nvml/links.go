//go:build cgo && !nonvml

package nvml

import (
	"fmt"
	"slices"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/go-transferbench/transferbench/transfer"
)

// A card is a GPU and the far ends of its active NVLinks.
type card struct {
	device  nvml.Device
	address string
	ends    []farEnd
}

type farEnd struct {
	kind nvml.IntNvLinkDeviceType
	// address is "" for a device that this machine cannot see.
	address string
}

// pcieLevels has nvidia-smi's name for each common ancestor of two devices.
var pcieLevels = map[nvml.GpuTopologyLevel]string{
	nvml.TOPOLOGY_INTERNAL:   "PIX", // the switch on a board with two GPUs
	nvml.TOPOLOGY_SINGLE:     "PIX",
	nvml.TOPOLOGY_MULTIPLE:   "PXB",
	nvml.TOPOLOGY_HOSTBRIDGE: "PHB",
	nvml.TOPOLOGY_NODE:       "NODE",
	nvml.TOPOLOGY_SYSTEM:     "SYS",
}

const linkStateSymbol, farEndSymbol = "nvmlDeviceGetNvLinkState", "nvmlDeviceGetNvLinkRemotePciInfo_v2"

func (l *library) linkState(device nvml.Device, link int) (nvml.EnableState, nvml.Return) {
	return query(l, linkStateSymbol, func() (nvml.EnableState, nvml.Return) { return device.GetNvLinkState(link) })
}

// isAbsent reports that there is no such link. "Not supported" is a GPU without
// NVLink, and "invalid argument" a link past its last.
func isAbsent(status nvml.Return) bool {
	return status == nvml.ERROR_NOT_SUPPORTED || status == nvml.ERROR_INVALID_ARGUMENT
}

func (l *library) readCard(index int, device nvml.Device, address string) (*card, error) {
	if err := l.need(linkStateSymbol, farEndSymbol); err != nil {
		return nil, err
	}
	c := &card{device: device, address: strings.ToLower(address)}
	for link := range nvml.NVLINK_MAX_LINKS {
		state, status := l.linkState(device, link)
		if isAbsent(status) || status == nvml.SUCCESS && state != nvml.FEATURE_ENABLED {
			continue
		}
		var end farEnd
		if status == nvml.SUCCESS {
			end, status = l.readFarEnd(device, link)
		}
		if status != nvml.SUCCESS {
			return nil, fmt.Errorf("NVML could not read NVLink %d of G%d (%s)", link, index, status.String())
		}
		c.ends = append(c.ends, end)
	}
	return c, nil
}

func (l *library) readFarEnd(device nvml.Device, link int) (farEnd, nvml.Return) {
	end := farEnd{kind: nvml.NVLINK_DEVICE_TYPE_UNKNOWN}
	kind, ok := ask(l, "nvmlDeviceGetNvLinkRemoteDeviceType", func() (nvml.IntNvLinkDeviceType, nvml.Return) {
		return device.GetNvLinkRemoteDeviceType(link)
	})
	if ok {
		end.kind = kind
	}
	pci, status := query(l, farEndSymbol, func() (nvml.PciInfo, nvml.Return) { return device.GetNvLinkRemotePciInfo(link) })
	if status != nvml.SUCCESS {
		// A link to a GPU is of no use without knowing which.
		if status == nvml.ERROR_NOT_SUPPORTED && end.kind != nvml.NVLINK_DEVICE_TYPE_GPU {
			status = nvml.SUCCESS
		}
		return end, status
	}
	// A device outside the virtual machine has an address of all ones, or none.
	const lastSlot = 31
	if pci.BusId[0] != 0 && pci.Device <= lastSlot {
		end.address = fmt.Sprintf("%04x:%02x:%02x.0", pci.Domain, pci.Bus, pci.Device)
	}
	if end.kind == nvml.NVLINK_DEVICE_TYPE_UNKNOWN && l.isGPU(end.address) {
		end.kind = nvml.NVLINK_DEVICE_TYPE_GPU
	}
	return end, nvml.SUCCESS
}

// isGPU reports whether NVML knows a GPU at the address, which CUDA may be hiding.
func (l *library) isGPU(address string) bool {
	if address == "" {
		return false
	}
	_, status := l.deviceByAddress(address)
	return status == nvml.SUCCESS || status == nvml.ERROR_NO_PERMISSION
}

// connect sets the Links of each GPU that has a card.
func (l *library) connect(cards []*card, gpus []transfer.GPU) {
	meshed := isMesh(cards)
	for i, from := range cards {
		if from == nil {
			continue
		}
		l.subject = gpus[i].UUID
		gpus[i].Links = make([]transfer.Link, len(gpus))
		for j, to := range cards {
			if to == nil || to.device == from.device {
				continue
			}
			direct := min(from.linksTo(to), to.linksTo(from))
			switched := min(from.switchLinks(meshed), to.switchLinks(meshed))
			gpus[i].Links[j] = transfer.Link{NVLinks: direct + switched, PCIe: l.pcieLevel(from, to)}
		}
	}
}

// isMesh reports whether any NVLink runs straight from one GPU to another.
func isMesh(cards []*card) bool {
	return slices.ContainsFunc(cards, func(from *card) bool {
		return from != nil && from.count(func(end farEnd) bool {
			return end.kind == nvml.NVLINK_DEVICE_TYPE_GPU ||
				slices.ContainsFunc(cards, func(to *card) bool { return to != nil && end.is(to) })
		}) > 0
	})
}

func (e farEnd) is(c *card) bool { return e.address != "" && e.address == c.address }

func (c *card) linksTo(other *card) int {
	return c.count(func(end farEnd) bool { return end.is(other) })
}

// switchLinks counts the links to an NVSwitch. A virtual machine is often given the
// GPUs and not the switches, so an end that cannot be identified counts too. In a
// mesh it does not: there it is a GPU that someone else was given.
func (c *card) switchLinks(meshed bool) int {
	return c.count(func(end farEnd) bool {
		return end.kind == nvml.NVLINK_DEVICE_TYPE_SWITCH || end.kind == nvml.NVLINK_DEVICE_TYPE_UNKNOWN && !meshed
	})
}

func (c *card) count(matches func(farEnd) bool) int {
	n := 0
	for _, end := range c.ends {
		if matches(end) {
			n++
		}
	}
	return n
}

// pcieLevel returns "" where NVML does not say.
func (l *library) pcieLevel(a, b *card) string {
	level, ok := ask(l, "nvmlDeviceGetTopologyCommonAncestor", func() (nvml.GpuTopologyLevel, nvml.Return) {
		return a.device.GetTopologyCommonAncestor(b.device)
	})
	if !ok {
		return ""
	}
	return pcieLevels[level]
}
