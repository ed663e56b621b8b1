//go:build rigs

package launch

import (
	"os/exec"
	"path/filepath"
	"testing"
)

func TestPMIxABIAgainstItsHeaders(t *testing.T) {
	headers, _ := filepath.Glob("/usr/lib/*/pmix2/include")
	if len(headers) == 0 {
		t.Fatal("Debian's libpmix-dev is not installed")
	}
	if output, err := exec.CommandContext(t.Context(), "gcc", "-fsyntax-only", "-I", headers[0], "testdata/abi.c").CombinedOutput(); err != nil {
		t.Errorf("%v:\n%s", err, output)
	}
}
