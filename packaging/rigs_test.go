//go:build rigs

package packaging_test

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const (
	module = "github.com/go-transferbench/transferbench"
	// A prerelease has the dash that each kind of package spells differently.
	tag = "v1.2.3-rc.1"
)

// A release is a clone of the working tree as it would be tagged.
type release struct {
	clone, packages string
	// version is what --version must print.
	version string
}

func TestRelease(t *testing.T) {
	r := newRelease(t)
	t.Run("packages", func(t *testing.T) {
		shell(t, r.clone, `packaging/build -o "$1"`, r.packages)
		t.Run("checksums", r.testChecksums)
		for _, a := range architectures {
			t.Run("tar_"+a.name, func(t *testing.T) { r.testTar(t, a) })
			t.Run("same_files_"+a.name, func(t *testing.T) { r.testSameFiles(t, a) })
		}
		t.Run("deb_installed", r.testDeb)
		t.Run("rpm_installed", r.testRPM)
		t.Run("built_again", r.testBuiltAgain)
	})
	t.Run("go_install", func(t *testing.T) { r.testGoInstall(t, "CGO_ENABLED=1") })
	t.Run("go_install_without_cgo", func(t *testing.T) { r.testGoInstall(t, "CGO_ENABLED=0") })
	t.Run("library", r.testLibrary)
}

func newRelease(t *testing.T) release {
	// The go command repeats a cached pass unless something that the test itself looked at has changed.
	var files []string
	for name := range strings.SplitSeq(shell(t, "..", "git ls-files -z --cached --others --exclude-standard"), "\x00") {
		if info, err := os.Lstat(filepath.Join("..", name)); err == nil && info.Mode().IsRegular() {
			files = append(files, name)
		}
	}
	origin, work := t.TempDir(), t.TempDir()
	shell(t, "..", `cp --parents -t "$@"`, append([]string{origin}, files...)...)
	commit := shell(t, origin, `export GIT_CONFIG_GLOBAL=/dev/null
		git init -q; git add -A; git -c user.name=test -c user.email=test@example.com commit -qm Release
		git tag "$1"; git clone -q "file://$PWD" "$2/clone"; git rev-parse HEAD`, tag, work)
	return release{
		clone: filepath.Join(work, "clone"), packages: filepath.Join(work, "packages"),
		version: "transferbench " + tag + "\ncommit " + commit,
	}
}

func (r release) testGoInstall(t *testing.T, cgo string) {
	bin := t.TempDir()
	// The flag is Go's default, which a machine's GOFLAGS may have changed.
	shell(t, r.clone, `env "$1" GOBIN="$2" go install -buildvcs=auto ./cmd/transferbench`, cgo, bin)
	r.checkRuns(t, filepath.Join(r.clone, "examples"), filepath.Join(bin, "transferbench"))
}

// testLibrary builds the example of docs/library.md as a module of its own, with every public package.
func (r release) testLibrary(t *testing.T) {
	output := shell(t, t.TempDir(), `cp "$1/examples/measure/main.go" .
		{
			echo 'package main'
			for name in transfer parser executor numa cudaops; do echo "import _ \"$2/$name\""; done
		} >all.go
		go mod init example.com/user && go mod edit -replace "$2=$1" && go mod tidy && go run .`, r.clone, module)
	if !strings.Contains(output, "GB/s, validated: true") {
		t.Errorf("the program measured nothing:\n%s", output)
	}
}

// checkRuns gives a program its main jobs, in an empty folder and with nothing in its environment.
func (r release) checkRuns(t *testing.T, examples string, program ...string) {
	t.Helper()
	run := func(args string) string {
		t.Helper()
		return shell(t, t.TempDir(), `examples=$1; shift; env -i PATH=/usr/sbin:/usr/bin CUDA_VISIBLE_DEVICES= "$@" `+args, append([]string{examples}, program...)...)
	}
	if got := run("--version"); got != r.version {
		t.Errorf("--version printed %q, want %q", got, r.version)
	}
	for args, simulated := range map[string]bool{
		`"$examples/quickstart.cfg" 1M`:                    false,
		`"$examples/gpu-pair.cfg" 1M --simulate h100-pair`: true,
	} {
		var result struct {
			Verdict, Version string
			Simulated        bool
			Tests            []struct {
				Transfers []struct {
					GBps      float64
					Validated bool
				}
			}
		}
		if err := json.Unmarshal([]byte(run(args+" --format json")), &result); err != nil {
			t.Fatalf("%s: %v", args, err)
		}
		if result.Verdict != "pass" || result.Version != tag || result.Simulated != simulated || len(result.Tests) == 0 {
			t.Fatalf("%s gave %+v", args, result)
		}
		if first := result.Tests[0].Transfers[0]; first.GBps <= 0 || !first.Validated {
			t.Errorf("%s: the first transfer is %+v", args, first)
		}
	}
	run(`cmdline 1M "1 4 G0 G0 G1" --simulate h100-pair --fault corrupt:G0-G1 || code=$?; [ "${code-}" = 3 ]`)
}

// shell runs a script that must succeed, with args as $1 and so on, and returns its stdout.
func shell(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 9*time.Minute)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, "bash", append([]string{"-euo", "pipefail", "-c", script, "script"}, args...)...)
	cmd.Dir, cmd.Stderr, cmd.WaitDelay = dir, &stderr, time.Second
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s\n%v\n%s%s", script, err, stdout, &stderr)
	}
	return string(stdout)
}
