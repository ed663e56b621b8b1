//go:build cgo && !nonvml

package nvml

import (
	"cmp"
	"fmt"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/go-transferbench/transferbench/internal/machine/telemetry"
	"github.com/go-transferbench/transferbench/transfer"
)

// The major compute capabilities of two architectures.
const (
	hopper    = 9
	blackwell = 10
)

// read fills in a reading for each GPU, and returns the first reason why one has none.
func (l *library) read(gpus []transfer.GPU, readings []telemetry.GPU, depth telemetry.Depth, by observer) error {
	var first error
	l.subject = ""
	security, _ := ask(l, "nvmlSystemGetConfComputeState", l.SystemGetConfComputeState)
	for i, gpu := range gpus {
		card, err := l.find(i, &gpu)
		if err != nil {
			first = cmp.Or(first, err)
			continue
		}
		v := &readings[i]
		if depth == telemetry.Clocks {
			l.readClocks(card, v)
			continue
		}
		l.readFacts(card, gpu, v)
		v.Confidential = security.CcFeature == nvml.CC_SYSTEM_FEATURE_ENABLED
		active, status := l.readNVLinks(card, gpu, v)
		if status != nvml.SUCCESS {
			first = cmp.Or(first, fmt.Errorf("NVML could not read the NVLinks of G%d (%s)", i, status.String()))
		}
		if depth != telemetry.State {
			continue
		}
		v.Counters, v.Throttles = l.counters(card, active), l.throttles(card)
		if !v.MIG {
			v.InUse, v.UseKnown = l.use(card, by)
		} else if slice, status := l.deviceByUUID(gpu.UUID); status == nvml.SUCCESS && isSlice(&gpu) {
			// The card would answer for the processes of the other slices too.
			v.InUse, v.UseKnown = l.use(slice, by)
		}
	}
	return first
}

func (l *library) readFacts(card nvml.Device, gpu transfer.GPU, v *telemetry.GPU) {
	mhz, _ := ask(l, "nvmlDeviceGetMaxClockInfo", func() (uint32, nvml.Return) { return card.GetMaxClockInfo(nvml.CLOCK_MEM) })
	bits, _ := ask(l, "nvmlDeviceGetMemoryBusWidth", card.GetMemoryBusWidth)
	v.MemoryMHz, v.MemoryBits = int(mhz), int(bits)

	v.PCIe.Generation, _ = ask(l, "nvmlDeviceGetCurrPcieLinkGeneration", card.GetCurrPcieLinkGeneration)
	v.PCIe.Width, _ = ask(l, "nvmlDeviceGetCurrPcieLinkWidth", card.GetCurrPcieLinkWidth)
	v.PCIeMax.Generation, _ = ask(l, "nvmlDeviceGetMaxPcieLinkGeneration", card.GetMaxPcieLinkGeneration)
	v.PCIeMax.Width, _ = ask(l, "nvmlDeviceGetMaxPcieLinkWidth", card.GetMaxPcieLinkWidth)
	v.PCIeSlot = v.PCIeMax

	mode, _ := ask(l, "nvmlDeviceGetMigMode", func() (int, nvml.Return) {
		current, _, status := card.GetMigMode()
		return current, status
	})
	v.MIG = v.MIG || mode == nvml.DEVICE_MIG_ENABLE

	c2c, answered := ask(l, "nvmlDeviceGetC2cModeInfoV", card.GetC2cModeInfoV().V1)
	links := sum(l.fields(card, nvml.FI_DEV_C2C_LINK_COUNT, 0))
	v.C2C = c2c.IsC2cEnabled != 0 || !answered && links > 0
	// From Blackwell on, two GPUs may share a processor's links, and nothing says how.
	if v.C2C && gpu.Major == hopper {
		v.C2CGBps = float64(links*sum(l.fields(card, nvml.FI_DEV_C2C_LINK_GET_MAX_BW, 0))) / 1e3
	}
}

// readNVLinks returns the active links. After a failure it leaves them all unknown.
func (l *library) readNVLinks(card nvml.Device, gpu transfer.GPU, v *telemetry.GPU) (active []int, _ nvml.Return) {
	if !l.has(linkStateSymbol) {
		return nil, nvml.SUCCESS
	}
	var inactive []int
	for link := range nvml.NVLINK_MAX_LINKS {
		switch state, status := l.linkState(card, link); {
		case isAbsent(status):
		case status != nvml.SUCCESS:
			return nil, status
		case state == nvml.FEATURE_ENABLED:
			active = append(active, link)
		default:
			inactive = append(inactive, link)
		}
	}
	v.NVLinks, v.InactiveNVLinks, v.NoNVLinks = len(active), inactive, len(active)+len(inactive) == 0
	if len(active) > 0 {
		version, _ := ask(l, "nvmlDeviceGetNvLinkVersion", func() (uint32, nvml.Return) { return card.GetNvLinkVersion(active[0]) })
		signalling := float64(sum(l.fields(card, nvml.FI_DEV_NVLINK_SPEED_MBPS_COMMON, 0))) / 1e3
		v.NVLinkGBps = nvlinkRate(nvml.NvlinkVersion(version), gpu.Major, signalling)
	}
	return active, nvml.SUCCESS
}

// nvlinkGBps is the rated peak of a link in one direction.
var nvlinkGBps = map[nvml.NvlinkVersion]float64{
	nvml.NVLINK_VERSION_1_0: 20, nvml.NVLINK_VERSION_2_0: 25, nvml.NVLINK_VERSION_2_2: 25, nvml.NVLINK_VERSION_3_0: 25,
	nvml.NVLINK_VERSION_3_1: 25, nvml.NVLINK_VERSION_4_0: 25, nvml.NVLINK_VERSION_5_0: 50,
}

// nvlinkRate returns the rate of a version, or the signalling rate where that is lower,
// as on workstation cards, or all that is known.
func nvlinkRate(version nvml.NvlinkVersion, major int, signalling float64) float64 {
	// A driver that numbers the versions another way must not double what is expected of a link.
	if major < blackwell {
		version = min(version, nvml.NVLINK_VERSION_4_0)
	}
	rated := nvlinkGBps[version]
	return min(cmp.Or(rated, signalling), cmp.Or(signalling, rated))
}

func sum(values []uint64) (total uint64) {
	for _, v := range values {
		total += v
	}
	return total
}
