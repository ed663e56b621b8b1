package shared

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/go-transferbench/transferbench/internal/machine/host"
	"github.com/go-transferbench/transferbench/internal/plural"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

// Devices returns the NUMA nodes that NumNodes asks for, and then the GPUs that NumGPUs does.
func Devices(r *runner.Runner) ([]result.Device, error) {
	shown, withoutCPUs := 0, 0
	for _, node := range r.Machine.Nodes {
		if !node.Hidden {
			shown++
		} else if !host.Barred(node) {
			withoutCPUs++
		}
	}
	if withoutCPUs > 0 && NumNodes.Or(r.Settings, shown) == shown {
		r.Warn(fmt.Sprintf("this leaves out %s without CPUs, which %s=1 includes", plural.Count(withoutCPUs, "NUMA node"), settings.AllNodes.Name))
	}
	NoteMissingGPUs(r)
	nodes, nodeErr := FirstDevices(r, NumNodes, shown, false)
	gpus, gpuErr := FirstDevices(r, NumGPUs, len(r.Machine.GPUs), true)
	return append(nodes, gpus...), errors.Join(nodeErr, gpuErr)
}

// WarnNotNearest says that a device has its host memory on a node that is not known to be its own.
func WarnNotNearest(r *runner.Runner, device string, node int) {
	r.Warn(fmt.Sprintf("the host memory of %s is on C%d, because its nearest node is unknown or has no usable memory", device, node))
}

// NoteMissingGPUs says that the machine has no GPU, for a preset that goes on without one, unless the user asked for none.
func NoteMissingGPUs(r *runner.Runner) {
	switch {
	case NumGPUs.Given(r.Settings) || len(r.Machine.GPUs) > 0:
	case r.Machine.DriverFailed:
		r.GPUsLeftOut()
	default:
		r.Warn("no GPU is tested" + Because(r.Machine.NoGPU))
	}
}

// RequireGPUs returns the GPUs that NumGPUs asks for, or an error if there are none.
func RequireGPUs(r *runner.Runner) ([]result.Device, error) {
	gpus, err := FirstDevices(r, NumGPUs, len(r.Machine.GPUs), true)
	if err == nil && len(gpus) == 0 {
		err = NoneToTest(r, "GPU")
	}
	return gpus, err
}

// ChosenGPU returns the GPU that a setting names, or an error unless it is among the first count.
func ChosenGPU(r *runner.Runner, s settings.Setting[int], count int) (int, error) {
	gpu := s.Get(r.Settings)
	switch {
	case count == 0:
		return 0, NoneToTest(r, "GPU")
	case gpu >= count:
		return 0, s.Reject(r.Settings, fmt.Sprintf("from 0 to %d, one of the GPUs in use", count-1))
	}
	return gpu, nil
}

// GPUExecutor returns the copy engine if USE_HIP_CALL or one of the preset's own switches asks
// for it, and otherwise a kernel. The engine would run a G so too, but under a kernel's name.
func GPUExecutor(r *runner.Runner, switches ...settings.Setting[bool]) transfer.ExeKind {
	if r.Options.UseCopyEngine || slices.ContainsFunc(switches, func(s settings.Setting[bool]) bool { return s.Get(r.Settings) }) {
		return transfer.CopyEngine
	}
	return transfer.Kernel
}

// IdleLinkReason returns the reason to skip a test in which USE_MEMSET leaves a link idle, or "".
// That is when some transfer has its source at the far end, and no destination there.
func IdleLinkReason(r *runner.Runner, test transfer.Test) string {
	for _, t := range test.Transfers {
		writesAway := slices.ContainsFunc(t.Dst, func(m transfer.Mem) bool { return m.Index != t.Exe.Index })
		if r.Options.WriteOnly && len(t.Src) > 0 && !ReadsLocalMemory(t) && !writesAway {
			return "nothing is read under " + settings.Memset.Name + ", so no data would cross the link"
		}
	}
	return ""
}

// NoneToTest returns the error for a machine that has no GPU or device, with the reason.
func NoneToTest(r *runner.Runner, noun string) error {
	return fmt.Errorf("there is no %s to test: %s", noun, cmp.Or(r.Machine.NoGPU, NumGPUs.Name+" is 0"))
}

// FirstDevices returns as many of the present GPUs or NUMA nodes as a setting asks for.
func FirstDevices(r *runner.Runner, count settings.Setting[int], present int, gpu bool) ([]result.Device, error) {
	wanted := count.Or(r.Settings, present)
	if wanted > present {
		return nil, count.Reject(r.Settings, fmt.Sprintf("from 0 to %d on this machine", present))
	}
	return Map(UpTo(wanted), func(i int) result.Device { return result.Device{GPU: gpu, Index: i} }), nil
}

// CPUThreads returns CPUSubExecutors. Its default gives each thread a CPU on every node that has some.
func CPUThreads(r *runner.Runner) int {
	threads := 4
	for _, node := range r.Machine.Nodes {
		if len(node.CPUs) > 0 {
			threads = min(threads, len(node.CPUs))
		}
	}
	return CPUSubExecutors.Or(r.Settings, threads)
}

// ListedGPUs returns the GPUs that GPUIndices asks for.
func ListedGPUs(r *runner.Runner) ([]int, error) {
	gpus, present := GPUIndices.Get(r.Settings), len(r.Machine.GPUs)
	switch {
	case present == 0:
		return nil, NoneToTest(r, "GPU")
	case len(gpus) == 0:
		return UpTo(present), nil
	case slices.Max(gpus) >= present:
		return nil, GPUIndices.Reject(r.Settings, fmt.Sprintf("a list of GPUs from 0 to %d on this machine", present-1))
	}
	return gpus, nil
}

// RequireTwoGPUs returns an error unless there are two or more.
func RequireTwoGPUs(r *runner.Runner, preset string, count int) error {
	switch count {
	case 0:
		return NoneToTest(r, "GPU")
	case 1:
		return fmt.Errorf("%s needs 2 GPUs, and has 1", preset)
	}
	return nil
}

// ReadsLocalMemory reports whether a transfer has a source on the device that executes it.
func ReadsLocalMemory(t transfer.Transfer) bool {
	return slices.ContainsFunc(t.Src, func(m transfer.Mem) bool {
		return m.Index == t.Exe.Index && m.Kind != transfer.PinnedNearGPU && m.Kind.IndexesGPU() == t.Exe.Kind.IndexesGPU()
	})
}
