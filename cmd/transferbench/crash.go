package main

import (
	"os"
	"runtime/debug"

	"golang.org/x/sys/unix"
)

// A Go program that crashes exits with 2, which here is the code of the verdict degraded.
// With the traceback level "crash", the runtime raises SIGABRT instead.
func init() {
	debug.SetTraceback("crash")
	if os.Getenv("GOTRACEBACK") != "crash" {
		disableCoreDumps()
	}
}

// disableCoreDumps keeps a crash from writing gigabytes of buffers to disk. It ignores
// failures, since a sandbox may refuse either step and the run is none the worse for it.
func disableCoreDumps() {
	// Linux pipes a dump to a handler such as apport under any limit but 1, which is also too small for a file.
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_CORE, &limit) == nil {
		limit.Cur = min(1, limit.Max)
		_ = unix.Setrlimit(unix.RLIMIT_CORE, &limit)
	}
	// Under a hard limit of 0 the handler is still called, so the dump must hold no memory.
	_ = os.WriteFile("/proc/self/coredump_filter", []byte("0"), 0)
}
