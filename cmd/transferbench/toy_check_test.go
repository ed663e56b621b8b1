package main

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/health"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/thresholds"
	"github.com/go-transferbench/transferbench/transfer"
)

// The test binary is also the command, so this registers a toy check for the one process that asks for it.
func init() {
	toys := map[string]health.Check{"telemetry": oddGPUCheck{}, "rate": largeUploadCheck{}}
	if toy, ok := toys[os.Getenv("TOY_CHECK")]; ok {
		health.Checks = append(health.Checks, toy)
	}
}

// oddGPUCheck reads telemetry and runs no transfer.
type oddGPUCheck struct{}

func (oddGPUCheck) Inspect(n *health.Node, d *health.Diagnosis) {
	for gpu, state := range n.After {
		if state.PCIeMax.Generation%2 == 1 && gpu%2 == 1 {
			f := n.GPUFinding(gpu, "odd", result.AreaHostLink, "its number and its PCIe generation are both odd")
			f.Advice = "Try an even one."
			d.Add(f)
		}
	}
}

// largeUploadCheck measures a rate, and asks more of it than PCIe gives, though less than NVLink-C2C does.
type largeUploadCheck struct{ health.NoTelemetry }

func (largeUploadCheck) Area() result.Area { return result.AreaHostLink }

func (largeUploadCheck) Plan(n *health.Node) health.Stage {
	return health.Stage{n.EachGPU("large upload", transfer.CopyEngine)[:1]}
}

func (largeUploadCheck) Transfers(n *health.Node, m health.Measurement) []transfer.Transfer {
	return []transfer.Transfer{n.Copy(m, transfer.Mem{Kind: transfer.PinnedNearGPU, Index: m.GPU}, n.Device(m.GPU), 1, 128<<20)}
}

func (largeUploadCheck) Threshold(*health.Node, health.Measurement) health.Rule {
	return health.Rule{Expected: 120, Threshold: 100, Basis: "the toy's wish"}
}

func (largeUploadCheck) Siblings(*health.Node, health.Measurement) (any, thresholds.Tolerance) {
	return nil, thresholds.Steady
}

func TestAToyCheckRunsThroughTheCommand(t *testing.T) {
	for _, c := range []struct {
		toy, machine, findings, says string
		code, attempts               int
	}{
		{"telemetry", "gh200", "", "", 0, 0},
		{"telemetry", "h100-pair", "G1 odd", "Try an even one.", 2, 0},
		{"rate", "gh200", "", "", 0, 1},
		{"rate", "h100-pair", "G0 slow", "expected from the toy's wish", 2, 1 + health.Retries},
	} {
		cmd := command(t, "", "healthcheck", "--format", "json", "--simulate", c.machine)
		cmd.Env = append(cmd.Env, "TOY_CHECK="+c.toy)
		stdout, err := cmd.Output()
		wantExit(t, err, c.code)
		var doc result.Document
		check(t, json.Unmarshal(stdout, &doc))
		attempts := 0
		if i := slices.IndexFunc(doc.Checks, func(each result.Check) bool { return each.Name == "G0 large upload by copy engine" }); i >= 0 {
			attempts = len(doc.Checks[i].Attempts)
		}
		if findingsOf(doc) != c.findings || attempts != c.attempts || !strings.Contains(string(stdout), c.says) {
			t.Errorf("%s on %s: the findings are %+v after %d attempts", c.toy, c.machine, doc.Findings, attempts)
		}
	}
}
