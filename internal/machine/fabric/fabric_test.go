package fabric

import (
	"math"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/machine/telemetry"
	"github.com/go-transferbench/transferbench/parser"
	"github.com/go-transferbench/transferbench/transfer"
)

// These tests cover what no simulated machine shows. The command's scripts cover the rest.

// testModel has three PCIe 5 GPUs that are idle at PCIe 1. G0 and G1 share a switch with a PCIe 3 uplink.
func testModel() Model {
	gen := func(generation int) telemetry.PCIeLink { return telemetry.PCIeLink{Generation: generation, Width: 16} }
	m := Model{Topology: transfer.Topology{Nodes: []transfer.Node{{CPUs: []int{0, 1}, AllCPUs: 2, Distances: map[int]int{0: 10}}}}}
	for _, name := range []string{"a", "b", "c"} {
		m.GPUs = append(m.GPUs, transfer.GPU{
			UUID: name, SMs: 100, Peers: []bool{true, true, true}, Links: []transfer.Link{{PCIe: "PXB"}, {PCIe: "PXB"}, {PCIe: "PHB"}},
		})
		m.Attributes = append(m.Attributes, telemetry.GPU{
			MemoryMHz: 1000, MemoryBits: 4000, PCIe: gen(1), PCIeMax: gen(3), PCIeSlot: gen(5), Bridges: []string{"root", "up", name},
		})
	}
	m.Attributes[2].PCIeMax, m.Attributes[2].Bridges = gen(5), []string{"other root"}
	return m
}

// ran returns a transfer of a gigabyte.
func ran(t *testing.T, m Model, line string, gbps float64) transfer.TransferResult {
	t.Helper()
	config, err := parser.Read("test", strings.NewReader("1 2 "+line), m.Topology)
	if err != nil {
		t.Fatal(err)
	}
	result := transfer.TransferResult{Transfer: config.Entries[0].Test.Transfers[0], Timing: transfer.Timing{Bytes: 1e9, Mean: 1 / gbps}}
	for _, mem := range append(result.Transfer.Src, result.Transfer.Dst...) {
		result.Buffers = append(result.Buffers, transfer.Buffer{Mem: mem, At: mem})
	}
	return result
}

func TestPeak(t *testing.T) {
	type change = func(*Model, *transfer.TransferResult)
	none := func(*Model, *transfer.TransferResult) {}
	for name, c := range map[string]struct {
		line   string
		change change
		want   float64
	}{
		"not the idle generation":    {"C0 D2 G2", none, 63.02},
		"through the uplink":         {"C0 D0 G0", none, 15.75},
		"turning below the uplink":   {"G0 G0 G1", none, 63.02},
		"the narrower end, far":      {"G2 G2 G0", none, 15.75},
		"the narrower end, near":     {"G0 G0 G2", none, 15.75},
		"staged, through the uplink": {"G0 D0 G1", func(m *Model, r *transfer.TransferResult) { r.Staged, m.GPUs[0].Peers = true, nil }, 15.75},
		"a source that is not read":  {"C0 G0 G0", func(_ *Model, r *transfer.TransferResult) { r.Buffers[0].Unread = true }, 1000},
		"one card twice":             {"G0 G0 G1", func(m *Model, _ *transfer.TransferResult) { m.GPUs[1].UUID = "a" }, 500},
		"an unknown path":            {"G0 G0 G1", func(m *Model, _ *transfer.TransferResult) { m.GPUs[0].Links = nil }, 0},
		"NVLinks of unknown rate":    {"G0 G0 G1", func(m *Model, _ *transfer.TransferResult) { m.GPUs[0].Links[1].NVLinks = 4 }, 0},
		"C2C of unknown rate":        {"C0 G0 G0", func(m *Model, _ *transfer.TransferResult) { m.Attributes[0].C2C = true }, 0},
	} {
		m := testModel()
		result := ran(t, m, c.line, 1)
		c.change(&m, &result)
		if got := m.Peaks(together(result))[0]; math.Abs(got.GBps-c.want) > 0.01 || (got.Path == "") != (c.want == 0) {
			t.Errorf("%s: got %+v, want %g", name, got, c.want)
		}
	}
}

func TestExplain(t *testing.T) {
	type rates struct{ alone, together float64 }
	for name, c := range map[string]struct {
		routes [2]string
		rates  [2]rates
		change func(*Measurement)
		// want is the resource, or the reason why there is none.
		want string
	}{
		"taking turns on a link": {[2]string{"C0 D2 G2", "C0 D2 G2"}, [2]rates{{55, 55}, {55, 27.5}}, nil, "the host link of G2 (to G2)"},
		"taking turns on an engine": {[2]string{"G2 D2 C0", "G2 D2 G2"}, [2]rates{{55, 55}, {450, 49}}, nil,
			"the copy engines of G2"},
		"too many threads": {[2]string{"C0 C0 N", "N C0 C0"}, [2]rates{{20, 10}, {20, 10}},
			func(t *Measurement) { t.Together.Queued = true }, "the CPUs of C0"},
		"a small loss":   {[2]string{"C0 D2 G2", "C0 G2 G2"}, [2]rates{{20, 19}, {20, 19}}, nil, ""},
		"slower alone":   {[2]string{"G0 G0 G0", "N G0 G0"}, [2]rates{{25, 41}, {32, 53}}, nil, "much slower alone"},
		"nothing shared": {[2]string{"G0 G0 G0", "G1 G1 G1"}, [2]rates{{400, 200}, {400, 200}}, nil, "nothing that is known"},
		"noise": {[2]string{"C0 D2 G2", "C0 G2 G2"}, [2]rates{{33, 28}, {33, 28}},
			func(t *Measurement) { t.Together.Seconds = []float64{0.7 / 28, 1.3 / 28} }, "within the noise"},
		"in cache alone": {[2]string{"G0 G0 G0", "G0 G0 G0"}, [2]rates{{900, 220}, {900, 220}},
			func(t *Measurement) { t.Alone.Cached = true }, "fits in cache"},
		"tiny": {[2]string{"C0 D0 G0", "C0 D2 G2"}, [2]rates{{1, 0.5}, {1, 0.5}}, func(t *Measurement) {
			t.Alone.Timing, t.Together.Timing = transfer.Timing{Bytes: 4096, Mean: 4e-6}, transfer.Timing{Bytes: 4096, Mean: 8e-6}
		}, "too small"},
	} {
		m := testModel()
		var measurements []Measurement
		for i, line := range c.routes {
			measurements = append(measurements, Measurement{ran(t, m, line, c.rates[i].together), ran(t, m, line, c.rates[i].alone)})
			if c.change != nil {
				c.change(&measurements[i])
			}
		}
		causes := m.Explain(measurements)
		switch {
		case c.want == "" && len(causes) == 0:
		case len(causes) != 1 || c.want == "":
			t.Errorf("%s: got %+v", name, causes)
		case causes[0].Resource == Resource{} && strings.Contains(causes[0].Reason, c.want) && causes[0].Suspects == nil:
		case causes[0].Resource.String() != c.want:
			t.Errorf("%s: got %+v, want %s", name, causes[0], c.want)
		}
	}
}
