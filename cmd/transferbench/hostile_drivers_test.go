//go:build cgo && !nonvml && !gpu

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// TestHostileDrivers runs the command, unsimulated, on stubs of libcuda and NVML.
func TestHostileDrivers(t *testing.T) { runScripts(t, "testdata/drivers", stubDrivers(t)...) }

// folderOf returns the folder of one of the builds of stubDrivers.
func folderOf(stubs []string, name string) string {
	i := slices.IndexFunc(stubs, func(variable string) bool { return strings.HasPrefix(variable, name+"=") })
	return strings.TrimPrefix(stubs[i], name+"=")
}

func TestACrashInTheDriverIsNoVerdict(t *testing.T) {
	t.Parallel()
	libraries := "LD_LIBRARY_PATH=" + folderOf(stubDrivers(t), "CUDA")
	for way, signal := range map[string]syscall.Signal{
		"fault": syscall.SIGABRT, "abort": syscall.SIGABRT, "fault on a thread": syscall.SIGSEGV, "abort on a thread": syscall.SIGABRT,
	} {
		cmd := allowingCores(t, command(t, "", "p2p", "4K"))
		cmd.Env = append(cmd.Env, libraries, "STUB_CRASH="+way)
		_ = cmd.Run() // the status is in ProcessState
		wantCrash(t, cmd, signal)
	}
}

// stubDrivers builds the stubs, and returns a variable with the folder of each build, for a script's LD_LIBRARY_PATH.
func stubDrivers(t *testing.T) []string {
	headers, err := exec.Command("go", "list", "-f", "{{.Dir}}", "github.com/NVIDIA/go-nvml/pkg/nvml").Output()
	check(t, err)
	cuda := []string{"libcuda.so.1", "testdata/drivers/libcuda.c", "../../internal/cuda/cu/testdata/required.c"}
	nvml := []string{"libnvidia-ml.so.1", "../../internal/cuda/nvml/testdata/stub.c", "-Itestdata/drivers", "-I" + strings.TrimSpace(string(headers))}
	without := func(build []string, symbols ...string) []string {
		for _, symbol := range symbols {
			build = append(slices.Clip(build), "-D"+symbol+"=lacking_"+symbol)
		}
		return build
	}
	var env []string
	for name, build := range map[string][]string{
		"CUDA":      cuda,
		"CUDA_11_0": without(cuda, "cuDeviceGetUuid_v2"),
		"CUDA_10":   without(cuda, "cuDeviceGetUuid_v2", "cuDevicePrimaryCtxRelease_v2"),
		"NVML":      nvml,
		"NVML_OLD":  without(nvml, "nvmlDeviceGetNvLinkState", "nvmlDeviceGetMemoryBusWidth", "nvmlDeviceGetFieldValues", "nvmlDeviceGetMigMode"),
		"NVML_BARE": without(nvml, "nvmlInit_v2"),
	} {
		folder := t.TempDir()
		gcc := exec.Command("gcc", slices.Concat([]string{"-shared", "-fPIC", "-pthread", "-finstrument-functions", "../../internal/cuda/cu/testdata/hang.c", "-o", filepath.Join(folder, build[0])}, build[1:], []string{"-ldl"})...)
		if output, err := gcc.CombinedOutput(); err != nil {
			t.Fatalf("gcc: %v\n%s", err, output)
		}
		env = append(env, name+"="+folder)
	}
	// An empty file cannot be loaded, and unlike a missing one it hides any that this machine has.
	broken := t.TempDir()
	check(t, os.WriteFile(filepath.Join(broken, cuda[0]), nil, 0o666))
	check(t, os.WriteFile(filepath.Join(broken, nvml[0]), nil, 0o666))
	return append(env, "BROKEN="+broken)
}
