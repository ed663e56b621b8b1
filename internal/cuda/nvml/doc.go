// Package nvml reads what only NVML knows of GPUs: the links between them,
// their nearest NUMA node where the kernel does not say, and their telemetry. Transfers
// never depend on it.
//
// It is the only importer of go-nvml, whose calls the dynamic linker binds on first
// use. A call that the library lacks therefore ends the process, so each symbol is
// looked up first. For the same reason, a binary that binds every symbol as it
// starts (LD_BIND_NOW, or a linker that defaults to -z now) cannot start at all:
// link with -ldflags=-extldflags=-Wl,-z,lazy, or leave NVML out with -tags nonvml.
package nvml
