package main

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/go-transferbench/transferbench/internal/cli"
	"github.com/go-transferbench/transferbench/internal/guest"
)

// onRealCPUs lists the presets that measure something on a real machine with no GPU and no NIC.
var onRealCPUs = []string{"cmdline", "p2p", "p2p_rr", "sweep", "rsweep", "relu", "avgpool", "bgemm"}

func wantPrinted(t *testing.T, output, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(output) {
		t.Errorf("nothing matches %q:\n%.4000s", pattern, output)
	}
}

// everyPresetOnThisHost runs each with no home folder. It must pass with every warning, or say which device it lacks.
func everyPresetOnThisHost(t *testing.T, run func(t *testing.T, variables, arguments []string) (output string, code int), warnings ...string) {
	for _, p := range cli.Commands() {
		if p.Offline != nil || p.Name == "dryrun" {
			continue
		}
		t.Run(p.Name, func(t *testing.T) {
			arguments, special := presetArguments[p.Name]
			if !special && !p.Listing {
				arguments = "16K"
			}
			output, code := run(t, strings.Fields(smallSettings+" TB_NIC_FILTER=^$ SWEEP_FILE=/dev/null"), strings.Fields(p.Name+" "+arguments))
			wantCode, wanted := 1, []string{"no (GPU|device|RDMA NIC)"}
			switch {
			case p.Listing:
				wantCode, wanted = 0, nil
			case slices.Contains(onRealCPUs, p.Name):
				wantCode, wanted = 0, append([]string{"Verdict: pass"}, warnings...)
			}
			if code != wantCode {
				t.Errorf("the exit code is %d, want %d:\n%s", code, wantCode, output)
			}
			for _, pattern := range wanted {
				wantPrinted(t, output, pattern)
			}
		})
	}
}

// A container's seccomp filter denies the calls that place memory, and it may lock none.
func TestEveryPresetInAContainer(t *testing.T) {
	t.Parallel()
	if !guest.InChild(t, nil) {
		return
	}
	guest.DenyNUMA(t, unix.EPERM)
	check(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{}))
	everyPresetOnThisHost(t, func(t *testing.T, variables, arguments []string) (string, int) {
		output, _, code := runLine(t, strings.Join(slices.Concat(variables, arguments), " "), true)
		return output, code
	}, `the placement of .0 is unverified: .*move_pages: operation not permitted`)

	stdout, _, _ := runLine(t, "cmdline 16K 1 1 C0 C0 C0 --format json", false)
	wantJSON(t, stdout, "tests.0.transfers.0.buffers.*.verified", "false false")
	wantJSON(t, stdout, "tests.0.transfers.0.validated", "true")
}
