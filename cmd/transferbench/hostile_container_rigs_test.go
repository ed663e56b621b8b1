//go:build rigs

package main

import (
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/go-transferbench/transferbench/internal/guest"
)

// inSandbox runs a command where /sys is empty and no file system can be written.
func inSandbox(cmd *exec.Cmd) (output []byte, err error) {
	// The mounts are those of one thread and its children, and end with it.
	var thread sync.WaitGroup
	thread.Go(func() {
		runtime.LockOSThread()
		if err = unix.Unshare(unix.CLONE_NEWNS); err != nil {
			return
		}
		if err = unix.MountSetattr(unix.AT_FDCWD, "/", unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY, Propagation: unix.MS_PRIVATE}); err != nil {
			return
		}
		if err = unix.Mount("none", "/sys", "tmpfs", unix.MS_RDONLY, ""); err == nil {
			output, err = cmd.CombinedOutput()
		}
	})
	thread.Wait()
	return output, err
}

// The user is not root, has no name and no home, and can lock no memory.
func TestEveryPresetInASandbox(t *testing.T) {
	if !guest.InChild(t, nil) {
		return
	}
	check(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{}))
	run := func(t *testing.T, variables, arguments []string) (string, int) {
		const stranger = 54321
		cmd := command(t, "", arguments...)
		// The folder of the program is closed to others.
		cmd.Path, cmd.Dir, cmd.Env = "/proc/self/exe", "/", append(cmd.Env, variables...)
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: stranger, Gid: stranger}}
		output, err := inSandbox(cmd)
		if exitCode(err) < 0 {
			t.Fatal(err)
		}
		return string(output), exitCode(err)
	}
	everyPresetOnThisHost(t, run)

	for _, c := range []struct {
		arguments []string
		code      int
		says      string
	}{
		{[]string{"sweep", "16K", "--sweep-test-limit", "1"}, 0, "the sweep has no log, because /tmp/lastSweep.cfg cannot be written: .*SWEEP_FILE can name another file"},
		// For JSON, checkedMain would add an output of its own, in a folder that this user cannot enter.
		{[]string{"p2p", "16K", "--output", "/tmp/out.csv"}, 1, "out.csv.*read-only file system"},
		{[]string{"healthcheck", "--simulate", "h100-pair"}, 0, "Verdict: pass"},
	} {
		output, code := run(t, nil, c.arguments)
		wantPrinted(t, output, c.says)
		if code != c.code {
			t.Errorf("%q has the exit code %d, want %d", c.arguments, code, c.code)
		}
	}
}

// The first process of a PID namespace is immune to the signal that ends any other process that has crashed.
func TestACrashOfAContainersFirstProcessIsNoVerdict(t *testing.T) {
	cmd := allowingCores(t, exec.Command("crashing", "panic"))
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}
	wantExit(t, cmd.Run(), 134)
}
