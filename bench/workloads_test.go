package main

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/workload"
	"github.com/go-transferbench/transferbench/transfer"
)

// everyWorkload is a passing run of the shapes of all presets, on a memory whose peak is 4,000 GB/s.
func everyWorkload() (d result.Document) {
	add := func(work workload.Work, rate float64, method string) {
		test := result.NotComputed(transfer.Topology{}, []workload.Task{{Exe: transfer.Exe{Kind: transfer.Kernel}, Work: work}}, result.OK, "")
		w := &test.Workloads[0]
		w.Rate, w.Peak, w.Method, w.Validated = result.Known(rate), result.Known(4000), result.ParseMethod(method), true
		w.Seconds = result.Times{w.Amount / (rate - 14), w.Amount / (rate + 14)}
		d.Tests = append(d.Tests, test)
	}
	add(workload.Gemm{M: 16384, N: 16384, K: 16384}, 693, "cuBLASLt 12.9")
	add(workload.BGemm{M: 8192, K: 8192, Bits: 8192}, 2900, "one-bit tensor cores")
	for i, rate := range []float64{2000, 3300, 2500} {
		add(workload.Relu{Elements: 1 << 30, ThreadBytes: 4 << i, BlockThreads: 64}, rate, "")
		add(workload.Relu{Elements: 16 << 20, ThreadBytes: 4 << i, BlockThreads: 64}, 2*rate, "")
	}
	for i := range 8 {
		window, stride := 2+i%2, 2-i%2
		add(workload.AvgPool{
			Batch: 32, Channels: 64, Height: 224, Width: 224, WindowH: window, WindowW: window, StrideH: stride, StrideW: stride,
			Element: []workload.Element{workload.Float32, workload.BFloat16}[i/4], Backward: i/2%2 == 1,
		}, 2800, "")
	}
	return d
}

// torchText is what torch_baseline.py prints.
func torchText() string {
	text := "NVIDIA H200 torch 2.11.0\n"
	show := func(name string, rate float64, unit string) {
		text += fmt.Sprintf("%-34s %10.1f us %9.1f %s\n", name, 10.8, rate, unit)
	}
	show("relu int8 16M", 3300, "GB/s")
	show("relu int8 1G", 3000, "GB/s")
	for _, pooling := range []string{"float32 2x2/2", "float32 3x3/1", "bfloat16 2x2/2", "bfloat16 3x3/1"} {
		show("avgpool "+pooling+" forward", 1400, "GB/s")
		show("avgpool "+pooling+" backward", 280, "GB/s")
	}
	show("int8 product 8192", 1000, "TOP/s")
	show("bf16 product 16384", 700, "TFLOP/s")
	return text
}

func TestWorkloadsGroup(t *testing.T) {
	python := script(t, `grep -q 'import torch' "$1" && printf '%s' '`+torchText()+"'")
	ceiling := script(t, `echo 'copy  256M blk  32 reg 9000.0 x bulk 9000.0 x
copy 1024M blk 132 reg 1500.0 x bulk 9000.0 x WRONG
copy 1024M blk 528 reg 1600.0 x bulk 1650.0 x
read 1024M blk 132 reg 9000.0 x bulk 9000.0 x'`)
	for _, c := range []struct {
		change func(*result.Document)
		python string
		want   []string
	}{
		{func(*result.Document) {}, python, []string{
			"16M, against PyTorch | 6600.0 GB/s | 3300.0 GB/s | 2.000 | > 1 | met |",
			"best copy | 3300.0 GB/s | 3300.0 GB/s | 1.000 | ≥ 0.97 | met |",
			"backward, float32, 3x3 stride 1, against the memory's peak | 2800.0 GB/s | 4000.0 GB/s | 0.700 | ≥ 0.75 | **missed** |",
			"forward, bfloat16, 2x2 stride 2, against the memory's peak | 2800.0 GB/s | 4000.0 GB/s | 0.700 | ≥ 0.6 | met |",
			"backward, bfloat16, 3x3 stride 1, against PyTorch | 2800.0 GB/s | 280.0 GB/s | 10.000 | none | measured |",
			"| 2.900 | ≥ 3 | **missed** |", "| 0.990 | ≥ 0.98 | met |", "| 1.010 | ≥ 0.98 | met |", "| 0.990 | ≥ 0.5 | met |",
			"PyTorch is version 2.11.0", "`bgemm` ran as: one-bit tensor cores", "10 met, 5 missed, 0 skipped, 0 failed",
		}},
		{func(*result.Document) {}, "", []string{"skipped, because -python was not given", "5 met, 4 missed, 14 skipped, 0 failed"}},
		{func(d *result.Document) { d.Tests[0].Workloads[0].Method = result.ParseMethod("our own kernel") }, python, []string{"≥ 0.98 | skipped, because ours did not run through cuBLASLt"}},
		{func(d *result.Document) { d.Tests[2].Workloads[0].Validated = false }, python, []string{"≥ 0.97 | **failed**, because our data was not validated"}},
		{func(d *result.Document) { d.Tests[2].Workloads[0].Status = result.Failed }, python, []string{"≥ 0.97 | **failed**, because our test failed"}},
		{func(d *result.Document) { d.Tests[1].Workloads[0].Shape += "0" }, python, []string{"≥ 3 | **failed**, because our run has no figure"}},
		{func(d *result.Document) { d.Tests[8].Workloads[0].Peak = result.Number{} }, python, []string{"**failed**, because the memory's peak is unknown"}},
		{func(d *result.Document) { d.Simulated = true }, python, []string{"**failed**, because the machine is simulated", "0 met, 0 missed, 0 skipped, 23 failed"}},
	} {
		d := everyWorkload()
		c.change(&d)
		ours := script(t, "[ $# = 2 ] && echo '"+encode(t, document())+"' && exit\necho '"+encode(t, d)+"'")
		var out strings.Builder
		err := run([]string{"-transferbench", ours, "-ceiling", ceiling, "-python", c.python, "-only", "workloads", "-rounds", "1"}, &out, io.Discard)
		if (err != nil) != strings.Contains(c.want[0], "**failed**") {
			t.Errorf("%q: got error %v", c.want[0], err)
		}
		for _, want := range c.want {
			if !strings.Contains(out.String(), want) {
				t.Errorf("want %q in\n%s", want, &out)
			}
		}
	}
}
