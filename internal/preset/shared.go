package preset

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/go-transferbench/transferbench/internal/engine/probe"
	"github.com/go-transferbench/transferbench/internal/machine/host"
	"github.com/go-transferbench/transferbench/internal/plural"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

// Settings that suit several presets.
var (
	numNodes = settings.Setting[int]{
		Name: "NUM_CPU_DEVICES", Type: settings.Int(0, settings.Unbounded), Unset: "all",
		Help: "Use this many NUMA nodes, from the first",
	}
	numGPUs = settings.Setting[int]{
		Name: "NUM_GPU_DEVICES", Type: settings.Int(0, settings.Unbounded), Unset: "all",
		Help: "Use this many GPUs, from the first",
	}
	cpuSubExecutors = settings.Setting[int]{
		Name: "NUM_CPU_SE", Type: settings.Threads, Unset: "up to 4",
		Help:   "Threads for a CPU transfer",
		Detail: "Unset, it is 4, or fewer if a node has fewer CPUs. NUM_CPU_PER_TRANSFER overrides it.",
	}
	gpuSubExecutors = settings.Setting[int]{
		Name: "NUM_GPU_SE", Type: settings.SubExecutors, Unset: "all SMs",
		Help:   "Thread blocks for a GPU transfer",
		Detail: "Unset, it is the number of SMs of GPU 0, or 1 for the copy engine.",
	}
	useGPUDMA = settings.Setting[bool]{
		Name: "USE_GPU_DMA", Type: settings.Switch, Default: "0",
		Help: "GPUs copy with the copy engine, not a kernel",
	}
	remoteRead = settings.Setting[bool]{
		Name: "USE_REMOTE_READ", Type: settings.Switch, Default: "0",
		Help: "The destination device executes, not the source",
	}
	hostMemType = settings.Setting[int]{
		Name: "CPU_MEM_TYPE", Type: settings.Int(0, len(hostKinds)-1), Default: "0",
		Help: "Host memory: 0 C, 1 B, 2 D, 3 K, 4 H",
	}
	gpuMemType = settings.Setting[int]{
		Name: "GPU_MEM_TYPE", Type: settings.Int(0, len(gpuKinds)-1), Default: "0",
		Help: "GPU memory: 0 G, 1 F, 2 U, 3 M",
	}
	memType   = settings.Setting[int]{Name: "MEM_TYPE", Type: gpuMemType.Type, Default: "0", Help: gpuMemType.Help}
	fineGrain = settings.Setting[bool]{
		Name: "USE_FINE_GRAIN", Type: settings.Switch, Default: "0",
		Help: "Memory B and F, where no memory type is given",
	}
	executingGPU = settings.Setting[int]{
		Name: "EXE_INDEX", Type: settings.Int(0, settings.Unbounded), Default: "0",
		Help: "The GPU that executes",
	}
	showDetails = settings.Setting[bool]{
		Name: "SHOW_DETAILS", Type: settings.Switch, Default: "0",
		Help: "Also show every test",
	}
)

// Lists of values to try. Each preset gives them defaults of its own.
var (
	subExecutorCounts = settings.Setting[[]int]{
		Name: "NUM_SUB_EXECS", Type: settings.List(settings.SubExecutors), Unset: "all SMs",
		Help: "Counts of sub-executors to try",
	}
	blockSizes = settings.Setting[[]int]{
		Name: "BLOCKSIZES", Type: settings.List(settings.BlockSize.Type),
		Help: "Threads in a block to try",
	}
	unrolls = settings.Setting[[]int]{
		Name: "UNROLLS", Type: settings.List(settings.Int(1, 32)),
		Help: "Values of GFX_UNROLL to try",
	}
)

// kernelsOnly keeps executor G a kernel, for a preset that would mislead if it were not.
var kernelsOnly = settings.CopyEngine.Fixed("0")

// probeIterations is NUM_ITERATIONS for a preset of probes, which run a set number of times.
func probeIterations(count string) settings.Any {
	iterations := settings.Iterations.WithDefault(count)
	iterations.Type, iterations.Detail = settings.Int(1, probe.MaxIterations), ""
	return iterations
}

// The kinds of memory that the numbers of a memory type stand for.
var (
	hostKinds = []transfer.MemKind{transfer.Pinned, transfer.PinnedCoherent, transfer.PinnedNonCoherent, transfer.PinnedUncached, transfer.Pageable}
	gpuKinds  = []transfer.MemKind{transfer.Device, transfer.DeviceFineGrained, transfer.DeviceUncached, transfer.Managed}
)

// memKind returns the kind that a memory type picks. The preset must list fineGrain too.
func memKind(r *runner.Runner, choice settings.Setting[int], kinds []transfer.MemKind) transfer.MemKind {
	if fineGrain.Get(r.Settings) && !choice.Given(r.Settings) {
		return kinds[1]
	}
	return kinds[choice.Get(r.Settings)]
}

// devices returns the NUMA nodes that numNodes asks for, and then the GPUs that numGPUs does.
func devices(r *runner.Runner) ([]result.Device, error) {
	shown, withoutCPUs := 0, 0
	for _, node := range r.Machine.Nodes {
		if !node.Hidden {
			shown++
		} else if !host.Barred(node) {
			withoutCPUs++
		}
	}
	if withoutCPUs > 0 && numNodes.Or(r.Settings, shown) == shown {
		r.Warn(fmt.Sprintf("this leaves out %s without CPUs, which %s=1 includes", plural.Count(withoutCPUs, "NUMA node"), settings.AllNodes.Name))
	}
	wantGPUs(r)
	nodes, nodeErr := firstDevices(r, numNodes, shown, false)
	gpus, gpuErr := firstDevices(r, numGPUs, len(r.Machine.GPUs), true)
	return append(nodes, gpus...), errors.Join(nodeErr, gpuErr)
}

// warnNotNearest says that a device has its host memory on a node that is not known to be its own.
func warnNotNearest(r *runner.Runner, device string, node int) {
	r.Warn(fmt.Sprintf("the host memory of %s is on C%d, because its nearest node is unknown or has no usable memory", device, node))
}

// wantGPUs is for a preset that goes on without them, unless it was asked for none.
func wantGPUs(r *runner.Runner) {
	switch {
	case numGPUs.Given(r.Settings) || len(r.Machine.GPUs) > 0:
	case r.Machine.DriverFailed:
		r.LeftOut(r.Machine.NoGPU)
	default:
		r.Warn("no GPU is tested" + because(r.Machine.NoGPU))
	}
}

// someGPUs returns the GPUs that numGPUs asks for, or an error if there are none.
func someGPUs(r *runner.Runner) ([]result.Device, error) {
	gpus, err := firstDevices(r, numGPUs, len(r.Machine.GPUs), true)
	if err == nil && len(gpus) == 0 {
		err = noneToTest(r, "GPU")
	}
	return gpus, err
}

// chosenGPU returns the GPU that a setting names, or an error unless it is among the first count.
func chosenGPU(r *runner.Runner, s settings.Setting[int], count int) (int, error) {
	gpu := s.Get(r.Settings)
	switch {
	case count == 0:
		return 0, noneToTest(r, "GPU")
	case gpu >= count:
		return 0, s.Reject(r.Settings, fmt.Sprintf("from 0 to %d, one of the GPUs in use", count-1))
	}
	return gpu, nil
}

// gpuExecutor returns the copy engine if USE_HIP_CALL or one of the preset's own switches asks
// for it, and otherwise a kernel. The engine would run a G so too, but under a kernel's name.
func gpuExecutor(r *runner.Runner, switches ...settings.Setting[bool]) transfer.ExeKind {
	if r.Options.UseCopyEngine || slices.ContainsFunc(switches, func(s settings.Setting[bool]) bool { return s.Get(r.Settings) }) {
		return transfer.CopyEngine
	}
	return transfer.Kernel
}

// unreadLink returns the reason to skip a test in which USE_MEMSET leaves a link idle, or "".
// That is when some transfer has its source at the far end, and no destination there.
func unreadLink(r *runner.Runner, test transfer.Test) string {
	for _, t := range test.Transfers {
		writesAway := slices.ContainsFunc(t.Dst, func(m transfer.Mem) bool { return m.Index != t.Exe.Index })
		if r.Options.WriteOnly && len(t.Src) > 0 && !readsAtHome(t) && !writesAway {
			return "nothing is read under " + settings.Memset.Name + ", so no data would cross the link"
		}
	}
	return ""
}

func noneToTest(r *runner.Runner, noun string) error {
	return fmt.Errorf("there is no %s to test: %s", noun, cmp.Or(r.Machine.NoGPU, numGPUs.Name+" is 0"))
}

func firstDevices(r *runner.Runner, count settings.Setting[int], present int, gpu bool) ([]result.Device, error) {
	wanted := count.Or(r.Settings, present)
	if wanted > present {
		return nil, count.Reject(r.Settings, fmt.Sprintf("from 0 to %d on this machine", present))
	}
	list := make([]result.Device, wanted)
	for i := range list {
		list[i] = result.Device{GPU: gpu, Index: i}
	}
	return list, nil
}

// cpuThreads returns cpuSubExecutors. Its default gives each thread a CPU on every node that has some.
func cpuThreads(r *runner.Runner) int {
	threads := 4
	for _, node := range r.Machine.Nodes {
		if len(node.CPUs) > 0 {
			threads = min(threads, len(node.CPUs))
		}
	}
	return cpuSubExecutors.Or(r.Settings, threads)
}

// warnIfSwept says that a common setting gives way to the values that the preset tries.
func warnIfSwept(r *runner.Runner, s settings.Setting[int]) {
	if s.Given(r.Settings) {
		r.Warn(s.Name + " is ignored: this preset tries values of its own")
	}
}
