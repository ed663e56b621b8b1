package nvml

import (
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/transfer"
)

// These tests hold with and without NVML in the build.

func TestWithoutLibrary(t *testing.T) {
	gpu := transfer.GPU{UUID: "GPU-0", PCI: "0000:1b:00.0", Node: -1}
	machine := transfer.Topology{GPUs: []transfer.GPU{gpu}}
	m := start(filepath.Join(t.TempDir(), libraryName))
	if id, whyNot := m.Pod(machine.GPUs); id != "" || !strings.Contains(whyNot, "NVML") {
		t.Errorf("got pod %q, because %q", id, whyNot)
	}
	err := m.Annotate(&machine)
	if err == nil || !strings.Contains(err.Error(), "NVML") || strings.Contains(err.Error(), "\n") {
		t.Errorf("got error %q, want one sentence that names NVML", err)
	}
	if !reflect.DeepEqual(machine.GPUs[0], gpu) {
		t.Errorf("the GPU became %+v", machine.GPUs[0])
	}
}
