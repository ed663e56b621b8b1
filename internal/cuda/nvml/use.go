//go:build cgo && !nonvml

package nvml

import (
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/go-transferbench/transferbench/internal/machine/telemetry"
)

const (
	// contextBytes is less than any CUDA context takes.
	contextBytes = 64 << 20
	// unknownBytes is NVML_VALUE_NOT_AVAILABLE.
	unknownBytes = math.MaxUint64
	// loadPercent is the share of the time with a kernel running that counts as a load.
	loadPercent  = 20
	pollInterval = 10 * time.Millisecond
)

// otherUse says how another process is seen to use a GPU, and whether that could be found out.
//
// Another compute process counts as it is. A display server, and a process that a PID
// namespace hides, count only if the GPU stays loaded while this process runs nothing.
func (l *library) otherUse(device nvml.Device, by observer) (how string, known bool) {
	jobs, listed := l.computeJobs(device)
	others, ours := l.separateOwn(jobs, by.own)
	if len(others) > 0 {
		return l.describe(others, ours), true
	}
	// Memory that nobody else holds shows that nobody else is there, with no need to wait.
	if memory, ok := ask(l, "nvmlDeviceGetMemoryInfo_v2", device.GetMemoryInfo_v2); ok {
		if memory.Used < contextBytes || ours != nil && ours.UsedGpuMemory != unknownBytes && memory.Used < ours.UsedGpuMemory+contextBytes {
			return "", true
		}
	}
	if by.own == telemetry.Working {
		return "", listed
	}
	for {
		rates, ok := ask(l, "nvmlDeviceGetUtilizationRates", device.GetUtilizationRates)
		switch {
		case !ok:
			return "", listed
		case rates.Gpu < loadPercent:
			return "", true
		case time.Now().After(by.settled):
			return fmt.Sprintf("it is %d%% busy while this process runs nothing", rates.Gpu), true
		}
		time.Sleep(pollInterval)
	}
}

// computeJobs lists each process with a CUDA context once, unless it also draws.
func (l *library) computeJobs(device nvml.Device) (jobs []nvml.ProcessInfo, listed bool) {
	compute, listed := l.processes("nvmlDeviceGetComputeRunningProcesses", device.GetComputeRunningProcesses)
	graphics, _ := l.processes("nvmlDeviceGetGraphicsRunningProcesses", device.GetGraphicsRunningProcesses)
	for _, p := range compute {
		same := func(other nvml.ProcessInfo) bool { return other.Pid == p.Pid }
		if p.UsedGpuMemory >= contextBytes && !slices.ContainsFunc(graphics, same) && !slices.ContainsFunc(jobs, same) {
			jobs = append(jobs, p)
		}
	}
	return jobs, listed
}

// processes makes a call of which go-nvml takes the newest version that the library has.
func (l *library) processes(symbol string, call func() ([]nvml.ProcessInfo, nvml.Return)) ([]nvml.ProcessInfo, bool) {
	for _, version := range []string{"_v3", "_v2", ""} {
		if l.has(symbol + version) {
			return ask(l, symbol+version, call)
		}
	}
	return nil, false
}

// separateOwn separates this process from the others. In a PID namespace it is listed under a number
// that it cannot know, so once it has a context, one process that was not there before is taken for it.
func (l *library) separateOwn(jobs []nvml.ProcessInfo, own telemetry.Activity) (others []nvml.ProcessInfo, ours *nvml.ProcessInfo) {
	at := slices.IndexFunc(jobs, func(p nvml.ProcessInfo) bool { return int(p.Pid) == os.Getpid() })
	if at < 0 && own != telemetry.Unused {
		at = slices.IndexFunc(jobs, func(p nvml.ProcessInfo) bool { return !l.foreignPIDs[p.Pid] })
	}
	for i, p := range jobs {
		if i == at {
			ours = &p
			continue
		}
		others = append(others, p)
		l.foreignPIDs[p.Pid] = l.foreignPIDs[p.Pid] || own == telemetry.Unused
	}
	return others, ours
}

// describe names one of the other processes, unless it may have been mixed up with ours.
func (l *library) describe(others []nvml.ProcessInfo, ours *nvml.ProcessInfo) string {
	p := others[0]
	switch {
	case ours != nil && int(ours.Pid) != os.Getpid() && !l.foreignPIDs[p.Pid]:
		return "another process has a context on it"
	case p.UsedGpuMemory == unknownBytes:
		return fmt.Sprintf("process %d has a context on it", p.Pid)
	}
	return fmt.Sprintf("process %d holds %d MiB", p.Pid, p.UsedGpuMemory>>20)
}
