package cli

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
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

// unusable counts the NVIDIA GPUs on the PCI bus, unless they were hidden from this process on purpose.
func (a gpuAccess) unusable() int {
	gpus, driven := a.onBus()
	if a.hiddenByUser(gpus) || driven > 0 && a.withheld() {
		return 0
	}
	return gpus
}

// onBus counts the GPUs, and those of them that NVIDIA's kernel module drives.
func (a gpuAccess) onBus() (gpus, driven int) {
	const devices, nvidia, displayClass = "sys/bus/pci/devices", "0x10de", "0x03"
	entries, _ := fs.ReadDir(a.root, devices) // A sandbox may show no bus.
	for _, entry := range entries {
		read := func(name string) string {
			text, _ := fs.ReadFile(a.root, path.Join(devices, entry.Name(), name))
			return strings.TrimSpace(string(text))
		}
		// NVSwitches, bridges and sound functions have the same vendor.
		if read("vendor") != nvidia || !strings.HasPrefix(read("class"), displayClass) {
			continue
		}
		switch driver, _ := fs.ReadLink(a.root, path.Join(devices, entry.Name(), "driver")); {
		case strings.Contains(path.Base(driver), "vfio"):
			// It is set aside for a virtual machine.
		case path.Base(driver) == "nvidia":
			gpus, driven = gpus+1, driven+1
		default:
			gpus++
		}
	}
	return gpus, driven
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
	exists := func(file string) bool {
		_, err := fs.Stat(a.root, file)
		return err == nil
	}
	return slices.ContainsFunc([]string{".dockerenv", "run/.containerenv", ".singularity.d", "run/systemd/container"}, exists) ||
		slices.ContainsFunc([]string{"KUBERNETES_SERVICE_HOST", "container"}, a.has)
}
