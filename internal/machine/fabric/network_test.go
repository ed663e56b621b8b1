package fabric

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/transfer"
)

// testJob has three of testModel, on hosts of their own. Each has a NIC of 50 GB/s and an interface of 12.5.
func testJob() Model {
	var job Model
	for rank := range 3 {
		m := testModel()
		m.Boot = fmt.Sprint("boot", rank)
		m.NICs = []transfer.Adapter{{PCI: "nic", Protocol: "RoCE", LineGBps: 50}}
		m.Interfaces = []transfer.Adapter{{PCI: "eth", Protocol: "TCP", LineGBps: 12.5}}
		for i := range m.GPUs {
			m.GPUs[i].UUID += m.Boot
		}
		job.Ranks, job.RankAttributes = append(job.Ranks, m.Topology), append(job.RankAttributes, m.Attributes)
	}
	return job
}

func TestPeakAcrossRanks(t *testing.T) {
	none := func(*Model) {}
	linked := func(pods ...string) func(*Model) {
		return func(m *Model) {
			for rank, pod := range pods {
				m.Ranks[rank].Pod, m.RankAttributes[rank][0].NVLinks, m.RankAttributes[rank][0].NVLinkGBps = pod, 18-2*rank, 50
			}
		}
	}
	for name, c := range map[string]struct {
		line   string
		change func(*Model)
		want   float64
	}{
		"the rank's own attributes":   {"R1C0 R1D2 R1G2", func(m *Model) { m.RankAttributes[1][2].PCIeMax.Width = 8 }, 31.51},
		"a rank without attributes":   {"R1C0 R1D2 R1G2", func(m *Model) { m.RankAttributes[1] = nil }, 0},
		"the slower adapter":          {"R0C0 R0I0.0 R1C0", func(m *Model) { m.Ranks[1].NICs[0].LineGBps = 25 }, 25},
		"adapters need no attributes": {"R0G0 R1I0.0 R1G0", func(m *Model) { m.RankAttributes = nil }, 50},
		"TCP":                         {"R0C0 R0E0 R1C0", none, 12.5},
		"not a switch's uplink":       {"R0G0 R0I0.0 R1G0", none, 50},
		"the GPU's own link":          {"R0G0 R0I0.0 R1G0", func(m *Model) { m.RankAttributes[1][0].PCIeSlot.Width = 8 }, 31.51},
		"an unknown line rate":        {"R0G0 R0I0.0 R1G0", func(m *Model) { m.Ranks[0].NICs[0].LineGBps = 0 }, 0},
		"a virtual adapter":           {"R0C0 R0E0 R1C0", func(m *Model) { m.Ranks[1].Interfaces[0].PCI = "" }, 0},
		"a loopback":                  {"R1C0 R1I0.0 R1C0", none, 0},
		"two ranks of a host":         {"R0C0 R0E0 R1C0", func(m *Model) { m.Ranks[1].Boot = "boot0" }, 0},
		"perhaps of one host":         {"R0C0 R0E0 R1C0", func(m *Model) { m.Ranks[1].Boot = "" }, 0},
		"the fewer NVLinks in a pod":  {"R0G0 R0G0 R1G0", linked("p", "p"), 800},
		"no pod":                      {"R0G0 R0G0 R1G0", linked("", ""), 0},
		"a pod without NVLinks":       {"R0G0 R0G0 R1G0", func(m *Model) { m.Ranks[0].Pod, m.Ranks[1].Pod = "p", "p" }, 0},
		"one card of two ranks": {"R0G2 R0G2 R1G0", func(m *Model) {
			m.Ranks[1].Boot, m.Ranks[1].GPUs[0].UUID = "boot0", m.Ranks[0].GPUs[2].UUID
		}, 500},
	} {
		m := testJob()
		c.change(&m)
		if got := m.Peaks(together(ran(t, m, c.line, 1)))[0]; math.Abs(got.GBps-c.want) > 0.01 || (got.Path == "") != (c.want == 0) {
			t.Errorf("%s: got %+v, want %g", name, got, c.want)
		}
	}
}

func TestExplainAcrossRanks(t *testing.T) {
	const cannotTell = "not all that they share"
	type measurement struct {
		line            string
		alone, together float64
	}
	for name, c := range map[string]struct {
		measurements []measurement
		want         string
	}{
		"one NIC sends twice":    {[]measurement{{"R0C0 R0I0.0 R1C0", 48, 24}, {"R0C0 R2I0.0 R2C0", 48, 24}}, "the adapter R0I0 (from R0I0)"},
		"one NIC receives twice": {[]measurement{{"R0C0 R0I0.0 R2C0", 48, 24}, {"R1C0 R1I0.0 R2C0", 48, 24}}, "the adapter R2I0 (to R2I0)"},
		"a GPU's link is busy both ways too": {
			[]measurement{{"R0G2 R0I0.0 R1G2", 48, 24}, {"R0G2 R0I0.0 R2G2", 48, 24}, {"R0C0 R0D2 R0G2", 50, 50}}, "the adapter R0I0 (from R0I0)"},
		"the switches between":      {[]measurement{{"R0C0 R0I0.0 R1C0", 48, 10}, {"R0C0 R0I0.0 R2C0", 48, 10}}, cannotTell},
		"a NIC beside a copy":       {[]measurement{{"R0C0 R0I0.0 R1C0", 48, 48}, {"R0C0 R0D2 R0G2", 55, 30}}, cannotTell},
		"namesakes share nothing":   {[]measurement{{"R0C0 R0D2 R0G2", 55, 28}, {"R1C0 R1D2 R1G2", 55, 28}}, "is near its limit"},
		"a link of the second rank": {[]measurement{{"R1C0 R1D2 R1G2", 55, 28}, {"R1C0 R1G2 R1G2", 55, 28}}, "the host link of R1G2 (to R1G2)"},
	} {
		m := testJob()
		var measurements []Measurement
		for _, each := range c.measurements {
			measurements = append(measurements, Measurement{ran(t, m, each.line, each.together), ran(t, m, each.line, each.alone)})
		}
		switch causes := m.Explain(measurements); {
		case len(causes) != 1:
			t.Errorf("%s: got %+v", name, causes)
		case causes[0].Resource == Resource{} && strings.Contains(causes[0].Reason, c.want):
		case causes[0].Resource.String() != c.want:
			t.Errorf("%s: got %+v, want %s", name, causes[0], c.want)
		}
	}
}
