package result

import (
	"context"
	"runtime"
	"strings"

	"github.com/shirou/gopsutil/v3/cpu"
	"github.com/shirou/gopsutil/v3/host"
	"github.com/shirou/gopsutil/v3/mem"
)

// System describes the real host. What could not be read is left out.
type System struct {
	CPU         string `json:"cpu,omitempty"`
	Arch        string `json:"arch,omitempty"`
	MemoryBytes uint64 `json:"memory_bytes,omitempty"`
	OS          string `json:"os,omitempty"`
	Kernel      string `json:"kernel,omitempty"`
}

// ReadSystem describes this host. It can take tens of milliseconds.
func ReadSystem(ctx context.Context) System {
	system := System{Arch: runtime.GOARCH}
	// gopsutil calls an Arm core that it does not know "Undefined".
	if cpus, err := cpu.InfoWithContext(ctx); err == nil && len(cpus) > 0 && cpus[0].ModelName != "Undefined" {
		system.CPU = cpus[0].ModelName
	}
	if memory, err := mem.VirtualMemoryWithContext(ctx); err == nil {
		system.MemoryBytes = memory.Total
	}
	if platform, _, version, err := host.PlatformInformationWithContext(ctx); err == nil {
		system.OS = strings.TrimSpace(platform + " " + version)
	}
	if kernel, err := host.KernelVersionWithContext(ctx); err == nil {
		system.Kernel = kernel
	}
	return system
}
