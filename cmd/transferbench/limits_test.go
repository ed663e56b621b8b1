package main

import (
	"encoding/json"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/cli"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/settings"
)

// A sweep that has stopped does not go through the rest of its table.
func TestAHugeSweepEndsWithItsRun(t *testing.T) {
	counts := strings.Repeat("4096,", 1999) + "4096"
	for _, args := range [][]string{
		{"scaling", "--sweep-max=2000"},
		{"gfxsweep", "--num-sub-execs=1", "--blocksizes=" + strings.ReplaceAll(counts, "4096", "256")},
		{"a2asweep", "--num-sub-execs=" + counts},
		{"hbm", "--num-sub-execs=" + counts},
		{"relu", "--relu-elements=" + counts},
	} {
		out, err := command(t, "", append(args, "--simulate=h100-pair", "--fault=fail:G0=0", "--continue-on-error=0", "--format=json")...).Output()
		wantExit(t, err, 1)
		var doc result.Document
		check(t, json.Unmarshal(out, &doc))
		if len(doc.Tests) == 0 || len(doc.Tests) > 100 {
			t.Errorf("%s stopped at its first test, and lists %d", args[0], len(doc.Tests))
		}
	}
}

// The Go runtime ends a process that is refused a thread, with the exit code of a failed check.
func TestThreadsBeyondAUlimitAreRefused(t *testing.T) {
	if build, _ := debug.ReadBuildInfo(); slices.ContainsFunc(build.Settings, func(s debug.BuildSetting) bool {
		return s.Key == "-race" || s.Key == "CGO_ENABLED" && s.Value == "0"
	}) {
		t.Skip("the race detector cannot run under these limits, and without cgo the stacks are small")
	}
	for _, limit := range []string{"-d", "-v"} {
		for threads, want := range map[int]int{2: 0, 4000: 1} {
			cmd := command(t, "")
			line := fmt.Sprintf(`ulimit -s 8192 && ulimit %s 16000000 && exec "$0" cmdline 1M 1 %d C0 C0 C0`, limit, threads)
			cmd.Path, cmd.Args = "/bin/sh", []string{"sh", "-c", line, cmd.Path}
			out, err := cmd.CombinedOutput()
			wantExit(t, err, want)
			if want != 0 {
				wantPrinted(t, string(out), `the test needs 4000 CPU threads, and ulimit `+limit+` leaves room for \d+`)
			}
		}
	}
}

// Each setting whose range has no upper end is tried once at its largest, with the first preset that lists it.
func TestTheLargestSettingsArePlannedOrRefused(t *testing.T) {
	// The limit on a sweep's tests is what ends the sweeps here.
	tried := map[string]bool{"SWEEP_TEST_LIMIT": true}
	for _, p := range cli.Commands() {
		args, groups := []string{p.Name, "--dry-run", "--simulate=h100-pair"}, []settings.Group{p.Group()}
		switch {
		case p.Name == "cmdline":
			args, groups = append(args, "1 4 G0 G0 G1"), settings.Common()
		case strings.HasPrefix(p.Name, "nic"):
			args = []string{p.Name, "--dry-run", "--simulate=hgx-h100", "--ranks=2"}
		}
		for _, group := range groups {
			for _, d := range group.Describe() {
				if !strings.Contains(d.Range, " or more") || d.Flag() == "" || tried[d.Name] || tried[d.Name+d.Help] {
					continue
				}
				tried[d.Name+d.Help] = true
				flag := fmt.Sprintf("--%s=%d", d.Flag(), settings.Unbounded&^3)
				cmd := command(t, "", append(args, flag)...)
				cmd.Env = append(cmd.Env, "SWEEP_TEST_LIMIT=2")
				out, err := cmd.CombinedOutput()
				if refused := exitCode(err) == 1 && strings.Contains(string(out), "[ERROR] "); err != nil && !refused {
					t.Errorf("%s %s: %v\n%.2000s", p.Name, flag, err, out)
				}
			}
		}
	}
	if len(tried) < 20 {
		t.Errorf("only %d settings were found to have no upper end", len(tried))
	}
}
