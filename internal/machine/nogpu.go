package machine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/machine/pci"
	"github.com/go-transferbench/transferbench/internal/plural"
	"github.com/go-transferbench/transferbench/internal/sysfs"
	"github.com/go-transferbench/transferbench/transfer"
)

// gpuAccess finds out, where the driver shows no GPU, whether the machine has some that were meant to be used.
type gpuAccess struct {
	root   fs.FS
	getenv func(name string) (value string, set bool)
	// denied reports whether a device cgroup keeps the process from a file below root.
	denied func(file string) bool
}

func realGPUAccess(getenv func(string) string) gpuAccess {
	return gpuAccess{
		root: os.DirFS("/"),
		getenv: func(name string) (string, bool) {
			_, set := os.LookupEnv(name)
			value := strings.TrimSpace(getenv(name))
			return value, set || value != ""
		},
		// File permissions give EACCES instead. Opening the device would start the GPU.
		denied: func(file string) bool { return errors.Is(unix.Access("/"+file, unix.R_OK), unix.EPERM) },
	}
}

// explainNoGPU completes a topology's reason for having no GPU. It returns why a run cannot pass, if it cannot.
func (a gpuAccess) explainNoGPU(t *transfer.Topology) (unusableGPUs string) {
	const variable = "CUDA_VISIBLE_DEVICES"
	value, set := os.LookupEnv(variable)
	// The driver is loaded by now. It answers a list with one GPU twice as an invalid device.
	if _, err := cu.Load(); set && (errors.Is(err, cu.ErrNoDevice) || errors.Is(err, cu.ErrInvalidDevice)) {
		t.NoGPU += fmt.Sprintf("; %s is %q", variable, value)
	}
	if gpus := a.unusable(); gpus > 0 {
		t.NoGPU += "; the PCI bus has " + plural.Count(gpus, "NVIDIA GPU")
		return "the GPUs were not tested, because " + t.NoGPU
	}
	// A driver that does not work takes nothing from a user who wants no GPU.
	t.DriverFailed = t.DriverFailed && !a.hiddenByUser(0)
	return ""
}

// unusable counts the NVIDIA GPUs on the PCI bus, unless they were hidden from this process on purpose.
func (a gpuAccess) unusable() int {
	gpus, driven := pci.CountGPUs(a.root)
	if a.hiddenByUser(gpus) || driven > 0 && a.withheld() {
		return 0
	}
	return gpus
}

// hiddenByUser reports whether a variable or a flag asks for none of so many GPUs.
func (a gpuAccess) hiddenByUser(gpus int) bool {
	for _, name := range []string{"NUM_GPU_DEVICES", "EXPECT_GPUS"} {
		text, _ := a.getenv(name)
		if count, err := strconv.Atoi(text); err == nil && count == 0 {
			return true
		}
	}
	list, set := a.getenv("CUDA_VISIBLE_DEVICES")
	// The driver ends the list at the first entry that names no GPU, such as -1.
	first, _, _ := strings.Cut(list, ",")
	if index, err := strconv.Atoi(strings.TrimSpace(first)); err == nil {
		return index < 0 || index >= gpus && gpus > 0
	}
	return set && !strings.HasPrefix(first, "GPU-") && !strings.HasPrefix(first, "MIG-")
}

// withheld reports whether this is a container or a job that asked for no GPU and was given none.
func (a gpuAccess) withheld() bool {
	if slices.ContainsFunc([]string{"CUDA_VISIBLE_DEVICES", "SLURM_JOB_GPUS", "SLURM_STEP_GPUS"}, a.has) {
		return false
	}
	nodes, _ := fs.Glob(a.root, "dev/nvidia[0-9]*") // The pattern is sound.
	if len(nodes) == 0 {
		// CUDA's images ask for all GPUs, which a container gets only if it is started with them.
		asked, _ := a.getenv("NVIDIA_VISIBLE_DEVICES")
		return a.inContainer() && slices.Contains([]string{"", "none", "void"}, asked)
	}
	// A container that has a GPU's device and is denied it has lost the GPU. Under Slurm, it sees the whole node's.
	allDenied := !slices.ContainsFunc(nodes, func(node string) bool { return !a.denied(node) })
	return allDenied && (!a.inContainer() || a.has("SLURM_JOB_ID"))
}

func (a gpuAccess) has(variable string) bool {
	value, _ := a.getenv(variable)
	return value != ""
}

func (a gpuAccess) inContainer() bool {
	exists := func(file string) bool { return sysfs.Exists(a.root, file) }
	return slices.ContainsFunc([]string{".dockerenv", "run/.containerenv", ".singularity.d", "run/systemd/container"}, exists) ||
		slices.ContainsFunc([]string{"KUBERNETES_SERVICE_HOST", "container"}, a.has)
}
