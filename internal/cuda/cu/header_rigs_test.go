//go:build rigs && cgo

package cu_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// headerFolder is in CUDA_HOME, a toolkit of version 12.8 or 12.9.
func headerFolder(t *testing.T) string {
	headers, _ := filepath.Glob(filepath.Join(os.Getenv("CUDA_HOME"), "targets/*/include/cuda.h"))
	if len(headers) == 0 {
		t.Fatal("set CUDA_HOME to a toolkit that has cuda.h, as .ci/run does")
	}
	return filepath.Dir(headers[0])
}

// TestSharingAgainstTheRealHeader builds the stub on NVIDIA's own prototypes, layouts and constants.
func TestSharingAgainstTheRealHeader(t *testing.T) {
	onStub(t, func(t *testing.T, g stubbed) {
		sharing(t, g)
		sharingFails(t, g)
	}, "-DHEADER=<cuda.h>", "-isystem", headerFolder(t))
}

// constant matches a number of ours and, in the comment after it, what cuda.h calls it.
var constant = regexp.MustCompile(`(?m)(?:= |^\t)(0x\w+|\d+)\b.*// (CU(?:DA)?_[A-Z0-9_ |]+)$`)

func TestBindingAgainstTheRealHeader(t *testing.T) {
	source := `#include "testdata/prototypes.cc"` + "\n"
	for _, file := range []string{"binding.c", "context.go", "device.go", "errors.go", "fabric.go", "ipc.go"} {
		text, err := os.ReadFile(file)
		found := constant.FindAllSubmatch(text, -1)
		if len(found) == 0 {
			t.Fatalf("%s has no constants (%v)", file, err)
		}
		for _, match := range found {
			source += fmt.Sprintf("static_assert(%s == (%s));\n", match[1], match[2])
		}
	}
	compiler := exec.Command("g++", "-std=c++17", "-fsyntax-only", "-isystem", headerFolder(t), "-x", "c++", "-")
	compiler.Stdin = strings.NewReader(source)
	if output, err := compiler.CombinedOutput(); err != nil {
		t.Errorf("g++: %v\n%s", err, output)
	}
}
