//go:build cgo && !nonvml && !gpu

package main

import (
	"syscall"
	"testing"
	"time"
)

// stubbedJob is a job whose ranks each have one GPU of the stub libraries.
func stubbedJob(t *testing.T, stubs []string, size int, env ...string) *testJob {
	libraries := "LD_LIBRARY_PATH=" + folderOf(stubs, "CUDA") + ":" + folderOf(stubs, "NVML")
	return newTestJob(t, size, append(env, libraries, "CUDA_VISIBLE_DEVICES=0")...)
}

func TestHungCallsOfRanks(t *testing.T) {
	t.Parallel()
	stubs := stubDrivers(t)
	const config = "1 1 R0C0 R0E0 R1C0\n1 1 R1G0 R1D0 R1G0\n"
	for _, c := range []struct{ name, hang, limits, operands, part, statuses string }{
		{"opening", "cuInit", "TB_DRIVER_TIMEOUT=500ms", "two.cfg 4K", "R1", ""},
		{"about to be lost", "cuInit", "TB_JOIN_TIMEOUT=6s", "two.cfg 4K", "R1", ""},
		{"in a test", "cuDevicePrimaryCtxRetain", "TB_DRIVER_TIMEOUT=500ms", "two.cfg 4K", "R1G0", "ok failed"},
		{"closing", "nvmlShutdown", "TB_DRIVER_TIMEOUT=500ms", "cmdline 4K 1 1 R0C0 R0E0 R1C0", "R1", "ok"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			j, line := stubbedJob(t, stubs, 2, c.limits), c.operands+" --output out.json"
			zero, one := j.start(0, line, "two.cfg", config), j.start(1, "STUB_HANG="+c.hang+" "+line, "two.cfg", config)
			wantEnd(t, 4, c.hang+`( for G0)? did not return within \S+ on rank R1`, zero)
			wantEnd(t, 4, "on rank R1, "+c.hang, one)
			wantJSON(t, zero.result(), "verdict", "stuck")
			wantJSON(t, zero.result(), "findings.*.part", c.part)
			wantJSON(t, zero.result(), "tests.*.status", c.statuses)
		})
	}
}

func TestAProcessThatIsSuspendedInADriverCallIsNotStuck(t *testing.T) {
	t.Parallel()
	// The call takes 1 s of the 2 s that it has, and the process is stopped for 3 s.
	j := stubbedJob(t, stubDrivers(t), 1, "TB_DRIVER_TIMEOUT=500ms", "STUB_HANG=cuInit", "STUB_HANG_SECONDS=1")
	process := j.start(0, "cmdline 4K 1 1 C0 C0 C0")
	process.await(1, "the stub blocks")
	check(t, process.Process.Signal(syscall.SIGSTOP))
	time.Sleep(3 * time.Second)
	check(t, process.Process.Signal(syscall.SIGCONT))
	wantEnd(t, 0, "", process)
}
