package render

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/render/csv"
	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/parser"
	"github.com/go-transferbench/transferbench/transfer"
)

var testMachine = transfer.Topology{
	Nodes: []transfer.Node{{ID: 0, MemoryBytes: 1 << 30}, {ID: 8, MemoryBytes: 1 << 30}},
	GPUs: []transfer.GPU{
		{Node: 0, Links: []transfer.Link{{}, {NVLinks: 18, PCIe: "SYS"}, {PCIe: "PXB"}}},
		{Node: 1},
		{Node: 1, Name: "NVIDIA GH200 480GB", C2C: true},
	},
}

func parse(t *testing.T, line string) transfer.Test {
	t.Helper()
	test, err := parser.Line(line, testMachine)
	if err != nil {
		t.Fatal(err)
	}
	return test
}

// sample returns a test of one transfer and an invented result for it.
func sample(t *testing.T) (transfer.Test, transfer.Result) {
	const size = 256 << 20
	test := parse(t, "-1 (G0 G0 G1 8 256M)")
	return test, transfer.Result{
		Iterations: 3,
		Transfers: []transfer.TransferResult{{
			Transfer: test.Transfers[0], Validated: true,
			Timing:  transfer.Timing{Bytes: size, Mean: 0.00199, Seconds: []float64{0.00199, 0.00209, 0.00189}},
			Buffers: []transfer.Buffer{{At: test.Transfers[0].Src[0], Address: 0xa000, Node: -1}, {At: test.Transfers[0].Dst[0], Address: 0xb000, Node: -1}},
		}},
		Executors: []transfer.ExecutorResult{{Exe: test.Transfers[0].Exe, Transfers: []int{0}, Timing: transfer.Timing{Bytes: size, Mean: 0.002}}},
		Aggregate: transfer.Timing{Bytes: size, Mean: 0.00205},
	}
}

func sampleRecord(t *testing.T) result.Test {
	test, measured := sample(t)
	record := result.Ran(testMachine, test, measured, "")
	record.Number = 1
	return record
}

func equalText(t *testing.T, got, want string) {
	t.Helper()
	if want = strings.TrimPrefix(want, "\n"); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestDetailHasUpstreamsLayout(t *testing.T) {
	equalText(t, text.Detail(sampleRecord(t), text.Style{Borders: text.Box}), `
Test 1:
-------------------┬--------------┬------------┬-------------------┬--------------------
  Executor: GPU 00 │ 134.218 GB/s │   2.000 ms │   268435456 bytes │ 134.892 GB/s (sum)
-------------------┼--------------┼------------┼-------------------┼--------------------
     Transfer 0    │ 134.892 GB/s │   1.990 ms │   268435456 bytes │ G0 -> G0:8 -> G1   │ NV18, spread 4.1%
-------------------┼--------------┼------------┼-------------------┼--------------------
   Aggregate (CPU) │ 130.944 GB/s │   2.050 ms │   268435456 bytes │ Overhead 0.050 ms
-------------------┴--------------┴------------┴-------------------┴--------------------
`)
}

func TestDetailShowsIterations(t *testing.T) {
	equalText(t, text.Detail(sampleRecord(t), text.Style{Iterations: true, Percentiles: []int{0, 75, 100}, Count: true}), `
Test 1:
  Executor: GPU 00   134.218 GB/s     2.000 ms     268435456 bytes   134.892 GB/s (sum)
     Transfer 0      134.892 GB/s     1.990 ms     268435456 bytes   G0 -> G0:8 -> G1     NV18, spread 4.1%
       Iter 003      142.029 GB/s     1.890 ms
       Iter 001      134.892 GB/s     1.990 ms
       Iter 002      128.438 GB/s     2.090 ms
       StandardDev     5.551 GB/s     0.082 ms
       p0            142.029 GB/s     1.890 ms
       p75           131.586 GB/s     2.040 ms
       p100          128.438 GB/s     2.090 ms
   Aggregate (CPU)   130.944 GB/s     2.050 ms     268435456 bytes   Overhead 0.050 ms
      # Iters Run:              3
`)
}

func TestWrongDataHasNoBandwidthInAnyFormat(t *testing.T) {
	test, measured := sample(t)
	// The transfer keeps its timing, which the report must not trust.
	measured.Transfers[0].Mismatch = &transfer.Mismatch{Mem: test.Transfers[0].Dst[0], Damage: transfer.Unwritten, Words: 2}
	measured.Executors[0].Timing, measured.Aggregate = transfer.Timing{}, transfer.Timing{}
	record := result.Ran(testMachine, test, measured, "wrong data")

	out := text.Detail(record, text.Style{Iterations: true, Percentiles: []int{50}})
	if strings.Contains(out, "GB/s") || strings.Contains(out, " ms") || !strings.Contains(out, "FAILED") {
		t.Errorf("text:\n%s", out)
	}
	for _, row := range csv.TransferRows(record, transfer.Options{}) {
		if row[6] != "" || row[7] != "" || !strings.HasPrefix(row[8], "failed: ") {
			t.Errorf("CSV: %q", row)
		}
	}
	encoded, err := json.Marshal(record)
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{`"aggregate_gbps":null`, `"gbps":null,"executor_gbps":null`, `"seconds":[],"validated":false`, `"damage":"unwritten"`} {
		if !bytes.Contains(encoded, []byte(want)) {
			t.Errorf("JSON lacks %s: %s", want, encoded)
		}
	}
}

func TestCSVHasTheColumnsOf102(t *testing.T) {
	rows := csv.TransferRows(sampleRecord(t), transfer.Options{ByteOffset: 8, Warmups: -1})
	equalText(t, string(csv.Encode(append([][]string{csv.TransferColumns()}, rows...), "")), `
Test,NumBytes,SrcMem,Executor,DstMem,CUs,BW(GB/s),Time(ms),TransferDesc,SrcAddr,DstAddr,ByteOffset,numWarmups,numIters
1,268435456,G00,G00,G01,8,134.892,1.990,LOCAL-NV18,0xa000,0xb000,8,0,3
1,268435456,ALL,ALL,ALL,ALL,130.944,2.050,ALL,ALL,ALL,8,0,3
`)
}

func TestLinks(t *testing.T) {
	for route, want := range map[string]string{
		"G0 G0 G2": "LOCAL-PXB", "C1 G0 N": "PCIE-NONE", "C0 C0 C1": "LOCAL-NUMA", "P1 C1 M0": "LOCAL-PCIE",
		"G1 D1 G0": "LOCAL-????", "G0G1G1 G0 G9": "LOCAL+NV18-????", "C0 G2 G2": "C2C-LOCAL",
	} {
		each := result.NotRun(testMachine, parse(t, "1 1 "+route), 0, result.Skipped, "").Transfers[0]
		if got := string(each.SrcLink + "-" + each.DstLink); got != want {
			t.Errorf("%s: got %s, want %s", route, got, want)
		}
	}
}
