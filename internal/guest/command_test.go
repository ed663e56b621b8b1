//go:build rigs

package guest_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/go-transferbench/transferbench/internal/guest"
	"github.com/go-transferbench/transferbench/internal/machine/host"
)

// document is the part of the command's JSON that these tests read.
type document struct {
	Verdict          string
	Errors, Warnings []string
	Tests            []struct {
		Transfers []struct {
			Validated bool
			CPUs      []int
			Buffers   []struct {
				Address  string
				Node     int
				Verified bool
			}
		}
	}
}

// observation is what the command said of a run, and what the kernel showed during it.
type observation struct {
	document
	exit     int
	mappings []mapping
	// pinned lists the CPU of each thread that is confined to one, but for those that only fill and check buffers.
	pinned []int
}

// observe runs a line through the real binary, and looks at the process while
// USE_INTERACTIVE holds it between the transfers and their validation.
func observe(t *testing.T, size, line string) (seen observation) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "/mnt/transferbench", "cmdline", size, line, "--format", "json")
	cmd.Env = append(os.Environ(), "USE_INTERACTIVE=1", "NUM_ITERATIONS=2", "NUM_WARMUPS=1")
	var stdout bytes.Buffer
	cmd.Stdout = &stdout
	stdin, err := cmd.StdinPipe()
	must(t, err)
	stderr, err := cmd.StderrPipe()
	must(t, err)
	must(t, cmd.Start())
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		if strings.Contains(lines.Text(), "Press Enter") {
			seen.mappings, seen.pinned = mappings(t, cmd.Process.Pid), pinnedThreads(t, cmd.Process.Pid)
			_, err := io.WriteString(stdin, "\n")
			must(t, err)
		}
	}
	err = cmd.Wait()
	seen.exit = cmd.ProcessState.ExitCode()
	if jsonErr := json.Unmarshal(stdout.Bytes(), &seen.document); jsonErr != nil {
		t.Fatalf("%s: %v, after %v:\n%s", line, jsonErr, err, &stdout)
	}
	return seen
}

func pinnedThreads(t *testing.T, pid int) (cpus []int) {
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid))
	must(t, err)
	for _, thread := range threads {
		status, _ := os.ReadFile(thread) // the thread may have ended
		if cpu, err := strconv.Atoi(allowedCPUs(string(status))); err == nil && !bytes.Contains(status, []byte(host.UntimedThread)) {
			cpus = append(cpus, cpu)
		}
	}
	slices.Sort(cpus)
	return cpus
}

// place is where one transfer belongs: the CPUs of its threads, and the nodes of its buffers.
type place struct{ cpus, nodes []int }

// wantRun fails unless a line passes with its transfers in their places, by the
// command's account and by the kernel's. Where memory is not bound, the command
// must not claim to have verified it.
func wantRun(t *testing.T, line string, bound bool, places ...place) observation {
	t.Helper()
	seen := observe(t, "4M", line)
	if seen.exit != 0 || seen.Verdict != "pass" || len(seen.Tests) != 1 || len(seen.Tests[0].Transfers) != len(places) {
		t.Fatalf("%s: exit %d, %+v", line, seen.exit, seen.document)
	}
	var cpus []int
	for i, got := range seen.Tests[0].Transfers {
		want := places[i]
		cpus = append(cpus, want.cpus...)
		if !got.Validated || !slices.Equal(got.CPUs, want.cpus) || len(got.Buffers) != len(want.nodes) {
			t.Fatalf("%s: transfer %d is %+v, want %+v", line, i, got, want)
		}
		for end, buffer := range got.Buffers {
			node, policy := want.nodes[end], "default"
			if buffer.Node != node || buffer.Verified != bound {
				t.Errorf("%s: transfer %d has the buffer %+v, want node %d", line, i, buffer, node)
			}
			if bound {
				policy = fmt.Sprint("bind:", node)
			}
			addr, err := strconv.ParseUint(buffer.Address, 0, 64)
			must(t, err)
			wantPagesAmong(t, seen.mappings, addr, 4*mib, policy, node)
		}
	}
	slices.Sort(cpus)
	if !slices.Equal(seen.pinned, cpus) {
		t.Errorf("%s: the kernel shows threads pinned to CPUs %v, want %v", line, seen.pinned, cpus)
	}
	return seen
}

// wantRefusal fails unless a line ends in exit code 1 and an error with the text.
func wantRefusal(t *testing.T, size, line, text string) {
	t.Helper()
	if seen := observe(t, size, line); seen.exit != 1 || !strings.Contains(strings.Join(seen.Errors, "\n"), text) {
		t.Errorf("%s: exit %d with errors %q, want 1 with %q", line, seen.exit, seen.Errors, text)
	}
}

func wantWarning(t *testing.T, seen observation, text string) {
	t.Helper()
	if !strings.Contains(strings.Join(seen.Warnings, "\n"), text) {
		t.Errorf("no warning has %q: %q", text, seen.Warnings)
	}
}

func testCommand(t *testing.T) {
	wantRun(t, "1 1 (C1 C1 C3)", true, place{[]int{2}, []int{1, 3}})
	wantRun(t, "-3 (C0C1 C0 C3 2 4M) (N C2 H1 1 4M) (C3 C1 N 1 4M)", true,
		place{[]int{0, 1}, []int{0, 1, 3}}, place{[]int{3}, []int{1}}, place{[]int{2}, []int{3}})
	wantRefusal(t, "4M", "1 1 (C0 C0 C2)", "node 2 has no memory")
	wantRefusal(t, "4M", "1 1 (C0 C3 C0)", "node 3 has no CPUs")
	wantRefusal(t, "600M", "1 1 (N C0 C3)", "the free memory of NUMA node 3")
}

// Without node 0, a location's index differs from the kernel's number: C0 is node 1.
func testCommandInCgroup(t *testing.T) {
	if !guest.InChild(t, inCgroup(t, map[string]string{"cpuset.cpus": "2-3", "cpuset.mems": "1,3", "memory.max": "192M"})) {
		return
	}
	wantWarning(t, wantRun(t, "1 1 (C0 C1 C2)", true, place{[]int{3}, []int{1, 3}}), "NUMA nodes [0], so they are left out, and C0 is node 1")
	wantRefusal(t, "4M", "1 1 (C0 C0 C3)", "node 0 has no memory that this process may use")
	wantRefusal(t, "4M", "1 1 (C0 C0 C4)", "there is no C4")
	wantRefusal(t, "128M", "1 1 (C0 C0 C2)", "the cgroup's memory limit")
}

func testCommandInContainer(t *testing.T) {
	if !guest.InChild(t, nil) {
		return
	}
	guest.DenyNUMA(t, unix.EPERM)
	wantWarning(t, wantRun(t, "1 1 (C1 C2 C0)", false, place{[]int{3}, []int{1, 0}}), "move_pages")
}
