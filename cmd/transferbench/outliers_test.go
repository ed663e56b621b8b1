package main

import (
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/sim/profile"
)

func lastLineOfRun(t *testing.T, line string) string {
	t.Helper()
	stdout, stderr, code := runLine(t, "SWEEP_FILE=/dev/null SWEEP_SEED=1 SWEEP_TEST_LIMIT=100 NUM_WARMUPS=0 "+line, false)
	if code != 0 {
		t.Fatalf("%s: exit code %d: %s", line, code, stderr)
	}
	lines := strings.Split(strings.TrimSpace(stdout), "\n")
	return lines[len(lines)-1]
}

func TestAMeasuringPresetNamesAClearOutlier(t *testing.T) {
	for line, want := range map[string]string{
		"p2p --fault slow-peer:G5=0.5":                 "G5 (peer links)",
		"p2p --fault slow-pair:G1-G2=0.5":              "G1-G2 (link)",
		"p2p --fault slow-host:G3=0.3":                 "G3 (host link)",
		"a2a --fault slow-peer:G5=0.5":                 "G5 (peer links)",
		"hbm --unrolls 4 --fault slow-mem:G2=0.4":      "G2 (memory)",
		"gemm --fault slow-compute:G2=0.4":             "G2 (GPU)",
		"nicrings --ranks 3 --fault slow-nic:R1I2=0.3": "R1I2 (NIC)",
	} {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			got := lastLineOfRun(t, "NUM_ITERATIONS=2 "+line+" --simulate hgx-h100")
			if !strings.HasPrefix(got, "Verdict: pass (") || !strings.HasSuffix(got, "speed was not judged; clearly slower than comparable parts: "+want) {
				t.Errorf("the last line is %q, want it to name only %s", got, want)
			}
		})
	}
}

func TestAHealthyMachineHasNoOutlier(t *testing.T) {
	lines := []string{
		"p2p --simulate hgx-h100 --fault noise=0.2 --num-iterations 10",
		"scaling --simulate dgx1-v100",
		"nica2a --simulate pcie-a100 --ranks 3",
		// G0's link is shared with a large transfer, and G1's with a small one.
		"cmdline -4 (P0 D0 G0 1 64M) (P0 G0 G0 8 64M) (P1 D1 G1 1 64M) (P1 G1 G1 8 4K) --simulate hgx-h100",
	}
	for _, machine := range profile.Names() {
		lines = append(lines, "p2p --simulate "+machine, "rsweep --simulate "+machine)
		if machine != "gh200" && machine != "rtx-pair" && machine != "sparse-numa" {
			lines = append(lines, "a2a --simulate "+machine, "rings --simulate "+machine)
		}
	}
	for _, line := range lines {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			if got := lastLineOfRun(t, "NUM_ITERATIONS=1 "+line); !strings.HasSuffix(got, "speed was not judged") {
				t.Errorf("the last line is %q", got)
			}
		})
	}
}
