package fabric

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/go-transferbench/transferbench/transfer"
)

// A Peak says how near its physical limit a transfer's path was. The zero Peak is unknown.
type Peak struct {
	// GBps is the most that the fullest hardware on its way allows one transfer.
	GBps float64
	// Path names that hardware, such as "PCIe 5 x16".
	Path string
	// Utilization is how much of its peak the hardware carried, for all the Transfers that used it.
	// It is 0 for a transfer that was not measured.
	Utilization float64
	Transfers   int
	// Cached reports that the data of one of those transfers fits in a cache, which can lift Utilization above 1.
	Cached bool
}

// Peaks returns the peak of each transfer of a test, among the links, the adapters and the GPU memory that
// it used. Nothing gives a peak for host memory or the socket link, so they are left out.
func (m Model) Peaks(result transfer.Result) []Peak {
	m.byHardware = true
	hops := make([][]hop, len(result.Transfers))
	traffics := map[Resource]*traffic{}
	for i, t := range result.Transfers {
		if t.Transfer.Pong != nil {
			continue
		}
		r := m.trace(t)
		if r.isRated(t.Transfer.Exe) {
			hops[i] = slices.DeleteFunc(slices.Clone(r.hops), func(h hop) bool { return h.peak == 0 })
		}
		for _, h := range r.hops {
			if h.peak > 0 && !r.unsure && t.Measured() {
				traffics[h.Resource] = traffics[h.Resource].add(t, h.passes)
			}
		}
	}
	for _, each := range traffics {
		each.measure()
	}
	peaks := make([]Peak, len(hops))
	for i, t := range result.Transfers {
		if len(hops[i]) > 0 {
			peaks[i] = fullestPeak(t, hops[i], traffics, result.Aggregate)
		}
	}
	return peaks
}

// isRated reports whether the path is certain, and the peak of each link on it is known.
func (r dataPath) isRated(exe transfer.Exe) bool {
	return !r.unsure && (exe.Kind.Networked() || r.model.rankAttributes(exe.Rank) != nil) && !slices.ContainsFunc(r.hops, func(h hop) bool {
		return h.peak == 0 && (h.Kind == HostLink || h.Kind == NVLinks || h.Kind == Adapter)
	})
}

// peakOfOne is the most that one transfer can reach through the hop.
func (h hop) peakOfOne() float64 { return h.peak / float64(h.passes) }

// fullestPeak returns the peak of the fullest hop. For a transfer that shares nothing, that is the narrowest.
func fullestPeak(t transfer.TransferResult, hops []hop, traffics map[Resource]*traffic, whole transfer.Timing) Peak {
	narrowest := slices.MinFunc(hops, func(a, b hop) int { return cmp.Compare(a.peakOfOne(), b.peakOfOne()) })
	fullest := Peak{GBps: narrowest.peakOfOne(), Path: narrowest.path(), Utilization: t.GBps() / narrowest.peakOfOne(), Transfers: 1, Cached: t.Cached}
	for _, h := range hops {
		all := traffics[h.Resource]
		// Memory that a local copy keeps full would hide a slow link beside it.
		if !t.Measured() || len(all.flows) == 1 || h.Kind == GPUMemory && h.Resource != narrowest.Resource {
			continue
		}
		utilization := all.carriedThrough(t) / h.peak
		switch {
		case utilization <= 1:
		case h.Kind == PCIeSwitch:
			// The uplink is wider than it was taken to be.
			continue
		case whole.Measured():
			// Executors may have started one after another. Only the time of the whole test is sure to cover them all.
			utilization = all.gigabytes / whole.Mean / h.peak
		}
		if utilization > fullest.Utilization {
			fullest = Peak{GBps: h.peakOfOne(), Path: h.path(), Utilization: utilization, Transfers: len(all.flows), Cached: all.cached}
		}
	}
	return fullest
}

func (h hop) path() string {
	if h.passes > 1 {
		return fmt.Sprintf("%d passes of %s", h.passes, h.what)
	}
	return h.what
}

// MemoryGBps returns the peak of a GPU's memory, for reads and writes together, or 0 if it is unknown.
func (m Model) MemoryGBps(gpu Device) float64 {
	// A slice has a share of the bus that NVML does not give.
	if attributes := m.attributes(gpu); !attributes.MIG {
		return attributes.MemoryGBps()
	}
	return 0
}
