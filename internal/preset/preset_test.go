package preset

import (
	"bytes"
	"context"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/render"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

var update = flag.Bool("update", false, "rewrite the golden files and docs/settings.md")

// Golden compares text with a file.
func Golden(t *testing.T, path, got string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	if want, err := os.ReadFile(path); err != nil || got != string(want) {
		t.Errorf("%s is not current (%v); go test ./internal/preset -update would write:\n%s", path, err, got)
	}
}

var testMachine = transfer.Topology{
	Host: "test",
	Nodes: []transfer.Node{
		{ID: 0, CPUs: []int{0, 1, 2, 3, 4}, MemoryBytes: 8 << 30, Distances: map[int]int{0: 10, 8: 21}},
		{ID: 8, CPUs: []int{5, 6, 7}, MemoryBytes: 8 << 30, Distances: map[int]int{0: 21, 8: 10}},
		{ID: 3, Hidden: true},
	},
	GPUs: []transfer.GPU{
		{Name: "Test GPU", PCI: "0000:1a:00.0", Major: 9, SMs: 20, MemoryBytes: 4 << 30, Peers: []bool{true, true}, Links: []transfer.Link{{}, {NVLinks: 12}}},
		{Name: "Test GPU", PCI: "0000:3d:00.0", Major: 9, SMs: 20, MemoryBytes: 4 << 30, Node: 1},
	},
}

// labelling is an engine whose figures spell out their route, so that a golden file
// shows every cell to be in its place. The hundreds are the source, the tens the
// executor and the units the destination, with 1 and 2 for C0 and C1 and 3 and 4 for G0 and G1.
type labelling struct {
	runner.Engine
	ran []string
}

func (*labelling) Check(transfer.Test, transfer.Options) error { return nil }

func (e *labelling) Run(_ context.Context, test transfer.Test, options transfer.Options) (transfer.Result, error) {
	e.ran = append(e.ran, test.String())
	digit := func(gpu bool, index int) int {
		if gpu {
			return index + 3
		}
		return index + 1
	}
	var result transfer.Result
	for _, t := range test.Transfers {
		t.Bytes = options.Bytes
		src, dst := t.Src[0], t.Dst[0]
		rate := 100*digit(src.Kind.IndexesGPU(), src.Index) + 10*digit(t.Exe.Kind.IndexesGPU(), t.Exe.Index) + digit(dst.Kind.IndexesGPU(), dst.Index)
		mean := float64(t.Bytes) / 1e9 / float64(rate)
		timing := transfer.Timing{Bytes: t.Bytes, Mean: mean, Seconds: []float64{mean / 2, mean * 3 / 2}}
		result.Transfers = append(result.Transfers, transfer.TransferResult{Transfer: t, Timing: timing, Validated: true})
	}
	return result, nil
}

// play runs a command line such as "NAME=1 p2p 4M", and returns its output and its tests.
func play(t *testing.T, command string, format *render.Format) (output string, tests []string) {
	t.Helper()
	engine := &labelling{}
	return playOn(t, engine, command, format), engine.ran
}

func playOn(t *testing.T, engine runner.Engine, command string, format *render.Format) string {
	t.Helper()
	output, err := tryOn(t, engine, command, format)
	if err != nil {
		t.Fatal(err)
	}
	return output
}

// tryOn returns the error of a preset that cannot run. Flags may be among the variables, as in "--transport=tcp".
func tryOn(t *testing.T, engine runner.Engine, command string, format *render.Format) (string, error) {
	t.Helper()
	env, flags := map[string]string{"HIDE_ENV": "1"}, map[string]string{}
	words := strings.Fields(command)
	for ; strings.Contains(words[0], "="); words = words[1:] {
		name, value, _ := strings.Cut(words[0], "=")
		if flag, isFlag := strings.CutPrefix(name, "--"); isFlag {
			flags[flag] = value
		} else {
			env[name] = value
		}
	}
	p := Topology("Usage\n")
	for _, each := range All() {
		if each.Name == words[0] {
			p = each
		}
	}
	values, operands, err := p.Resolve(words[1:], settings.Input{Flags: flags, Getenv: func(name string) string { return env[name] }})
	if err != nil {
		t.Fatal(err)
	}
	var text bytes.Buffer
	out := &render.Output{Format: format, To: &text}
	w := render.NewWriter(result.Document{Host: testMachine.Host, Version: "v0", Machine: result.NewMachine(testMachine)},
		render.Layout{Title: p.Title, Bare: p.Listing, Columns: p.Columns}, values, render.NewConsole(&text, 0), []*render.Output{out})
	err = p.Run(runner.New(t.Context(), runner.Config{
		Engine: engine, Machine: testMachine, Settings: values, Operands: operands, Program: []string{"transferbench"}, Report: w, OwnCSV: p.OwnCSV,
	}))
	w.Close(out)
	return text.String(), err
}

func TestLayouts(t *testing.T) {
	for file, command := range map[string]string{
		"p2p.txt":            "p2p",
		"p2p.csv":            "NUM_CPU_DEVICES=1 p2p 1M",
		"p2p_rr.txt":         "HIDE_ENV=0 P2P_MODE=1 USE_GPU_DMA=1 p2p_rr",
		"g2g_iterations.txt": "SHOW_ITERATIONS=1 g2g",
		"topology.txt":       "topology",
		"topology.csv":       "topology",
	} {
		format, err := render.FormatOfFile(file)
		if err != nil {
			t.Fatal(err)
		}
		output, _ := play(t, command, format)
		Golden(t, filepath.Join("testdata", file), output)
	}
}

func TestPeerTransfers(t *testing.T) {
	const oneOfEach = "P2P_MODE=1 NUM_CPU_DEVICES=1 NUM_GPU_DEVICES=1 "
	for command, want := range map[string]string{
		oneOfEach + "p2p": "1 3 (C0->C0->C0); 1 20 (C0->G0->G0); 1 20 (G0->G0->C0); 1 20 (G0->G0->G0)",
		oneOfEach + "NUM_CPU_SE=9 NUM_GPU_SE=5 p2p 1M 7":  "1 9 (C0->C0->C0); 1 7 (C0->G0->G0); 1 7 (G0->G0->C0); 1 7 (G0->G0->G0)",
		oneOfEach + "USE_FINE_GRAIN=1 CPU_MEM_TYPE=4 p2p": "1 3 (H0->C0->H0); 1 20 (H0->G0->F0); 1 20 (F0->G0->H0); 1 20 (F0->G0->F0)",
		"P2P_MODE=2 NUM_GPU_DEVICES=0 p2p_rr":             "2 3 (C0->C1->C1) (C1->C0->C0); 2 3 (C1->C0->C0) (C0->C1->C1)",
		"P2P_MODE=2 GPU_MEM_TYPE=3 USE_HIP_CALL=1 g2g":    "2 1 (M0->D0->M1) (M1->D1->M0); 2 1 (M1->D1->M0) (M0->D0->M1)",
		"P2P_MODE=1 USE_REMOTE_READ=0 g2g_rr 1M 2":        "1 2 (G0->G0->G0); 1 2 (G0->G1->G1); 1 2 (G1->G0->G0); 1 2 (G1->G1->G1)",
	} {
		if _, tests := play(t, command, render.Text); strings.Join(tests, "; ") != want {
			t.Errorf("%s:\n got %s\nwant %s", command, strings.Join(tests, "; "), want)
		}
	}
}
