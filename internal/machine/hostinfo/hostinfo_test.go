package hostinfo

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/shirou/gopsutil/v3/cpu"
)

func TestWhichHostsAreVirtual(t *testing.T) {
	for name, c := range map[string]struct {
		cpuinfo string
		want    bool
	}{
		"bare metal": {"stepping\t: 8\nflags\t\t: fpu vmx\n", false},
		"KVM":        {"stepping\t: 8\nflags\t\t: fpu hypervisor lahf_lm\n", true},
		"gVisor":     {"stepping\t: unknown\nflags\t\t: fpu hypervisor\n", true},
		"Grace":      {"Features\t: fp asimd\nCPU implementer\t: 0x41\nCPU part\t: 0xd4f\nCPU revision\t: 0\n", false},
	} {
		proc := t.TempDir()
		if err := os.WriteFile(filepath.Join(proc, "cpuinfo"), []byte("processor\t: 0\n"+c.cpuinfo), 0o600); err != nil {
			t.Fatal(err)
		}
		t.Setenv("HOST_PROC", proc)
		if got := underHypervisor(cpu.Info()); got != c.want {
			t.Errorf("%s: virtual is %v, want %v", name, got, c.want)
		}
	}
}
