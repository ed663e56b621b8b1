//go:build rigs

package ptx

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// These tests need clang-19 and ptxas on the PATH.

// architectures runs from Volta to Blackwell.
var architectures = []int{70, 75, 80, 86, 89, 90, 100, 120}

func TestPTXMatchesItsSource(t *testing.T) {
	folder := t.TempDir()
	if output, err := exec.Command("./generate.sh", folder).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	generated, err := filepath.Glob(filepath.Join(folder, "*.ptx"))
	if err != nil || len(generated) != len(modules) {
		t.Fatalf("generated %v for %d modules: %v", generated, len(modules), err)
	}
	for i, name := range generated {
		if fresh, err := os.ReadFile(name); err != nil || string(fresh) != modules[i] {
			t.Errorf("%s is out of date; run go generate ./internal/cuda/ptx (%v)", filepath.Base(name), err)
		}
	}
}

// newestFor bounds the GPUs that are given a kernel. On later ones, ptxas only imitates the one-bit instructions.
func newestFor(entry string, oldest int) int {
	if newest, ok := map[int]int{75: 75, 80: 90}[oldest]; ok && strings.HasPrefix(entry, "bgemm") {
		return newest
	}
	return slices.Max(architectures)
}

func TestKernelsAssembleForEveryArchitecture(t *testing.T) {
	var variants []Variant
	for _, entry := range entries() {
		v := Variant{Entry: entry}
		if strings.HasPrefix(entry, "move") && !strings.HasSuffix(entry, "_d8") {
			v.MaxThreads = 256
		}
		variants = append(variants, v)
	}
	variants = append(variants, Variant{Entry: "move_w4_d8", Loads: Plain}, Variant{Entry: "move_w4_d8", Loads: Uncached, Stores: Plain})
	variants = append(variants, Variant{Entry: "relu_w4", Loads: Plain, Stores: Plain}, Variant{Entry: "avgpool_bf16_forward_k3_s1_r4", Loads: Plain})
	for _, v := range variants {
		t.Run(v.Entry, func(t *testing.T) {
			t.Parallel()
			m, err := Module(v)
			if err != nil {
				t.Fatal(err)
			}
			source := filepath.Join(t.TempDir(), "kernel.ptx")
			if err := os.WriteFile(source, []byte(m.PTX), 0o600); err != nil {
				t.Fatal(err)
			}
			oldest, err := strconv.Atoi(regexp.MustCompile(`\.target sm_(\d+)`).FindStringSubmatch(m.PTX)[1])
			if err != nil {
				t.Fatal(err)
			}
			for _, arch := range architectures {
				if arch < oldest || arch > newestFor(v.Entry, oldest) {
					continue
				}
				output, err := exec.Command("ptxas", fmt.Sprint("-arch=sm_", arch), "-v", "-o", source+".cubin", source).CombinedOutput()
				// A spill in the data path would be a silent loss of bandwidth.
				if err != nil || !strings.Contains(string(output), " 0 bytes spill stores") {
					t.Errorf("sm_%d: %v\n%s", arch, err, output)
				}
			}
		})
	}
}
