package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/result"
)

func TestGrowthIsThatOfTheFloor(t *testing.T) {
	for want, parts := range map[float64][soakParts][]float64{
		0:  {{1}, {50, 90}, {50}, {50}, {50, 200}},
		30: {{}, {50, 200}, {60}, {70}, {90, 80}},
	} {
		if got, err := (&gauge{parts: parts}).growth(); got != want || err != nil {
			t.Errorf("%v grows by %v, %v", parts, got, err)
		}
	}
	if _, err := (&gauge{parts: [soakParts][]float64{{1}, {1}, {}, {1}, {1}}}).growth(); err == nil {
		t.Error("a soak with a gap was judged")
	}
}

func TestSoakRunsOnlyOnRequest(t *testing.T) {
	for args, want := range map[string]bool{"-rounds 1": false, "-only soak": true} {
		chosen, err := (&bench{progress: io.Discard}).parseFlags(strings.Fields(args))
		if got := slices.ContainsFunc(chosen, func(g group) bool { return g.name == soakGroup }); got != want || err != nil {
			t.Errorf("%s: soak is chosen: %t, %v", args, got, err)
		}
	}
}

func TestDeviceMemoryIsThatOfOurProcess(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	const smi = `case "$*" in "--id=GPU-a --query-compute-apps"*) printf '170, 9000\n17, 520\n18, [N/A]\n19, 0\n';; "--id=GPU-a --query-gpu"*) echo 9520;; *) exit 6;; esac`
	if err := os.Rename(script(t, smi), filepath.Join(dir, "nvidia-smi")); err != nil {
		t.Fatal(err)
	}
	b := &bench{ctx: t.Context(), limit: buildLimit}
	for got, want := range map[string]string{
		fmt.Sprint(b.processDeviceBytes("GPU-a", 17)): fmt.Sprint(520*mib, nil),
		fmt.Sprint(b.processDeviceBytes("GPU-a", 18)): `0 nvidia-smi gives the memory in use as "[N/A]"`,
		fmt.Sprint(b.processDeviceBytes("GPU-a", 19)): `0 nvidia-smi gives the memory in use as "0"`,
		fmt.Sprint(b.processDeviceBytes("GPU-a", 1)):  "0 nvidia-smi does not list our process",
		fmt.Sprint(b.deviceBytes("GPU-a")):            fmt.Sprint(9520*mib, nil),
		fmt.Sprint(b.deviceBytes("GPU-b")):            "0 nvidia-smi: exit status 6",
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestASoakThatFailsHasNoFigures(t *testing.T) {
	for ending, want := range map[string]string{
		"echo wrong data >&2; exit 3":                              "exit status 3: wrong data",
		"echo 'Verdict: pass (9 tests ok) on a simulated machine'": "the sweep ended with",
	} {
		b := &bench{ctx: t.Context(), progress: io.Discard, limit: buildLimit, soakFor: buildLimit / 100, machine: &result.Machine{}}
		b.ours.path = script(t, ending)
		for _, r := range b.soak() {
			if r.outcome() != failed || !strings.Contains(r.String(), want) {
				t.Errorf("got %s, want %s", r, want)
			}
		}
	}
}
