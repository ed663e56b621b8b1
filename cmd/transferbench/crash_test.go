package main

import (
	"bufio"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// crashingMain is a program with the command's start-up that crashes as its argument says.
func crashingMain() {
	switch os.Args[1] {
	case "panic":
		panic("on the main goroutine")
	case "goroutine":
		go func() { panic("on another goroutine") }()
	case "fatal":
		new(sync.Mutex).Unlock()
	}
	_, _ = os.Stdin.Read(make([]byte, 1))
}

// allowingCores makes a command start in an empty folder, with the highest limit on core files that it can have.
func allowingCores(t *testing.T, cmd *exec.Cmd) *exec.Cmd {
	shell, err := exec.LookPath("sh")
	check(t, err)
	cmd.Args = append([]string{"sh", "-c", `ulimit -c "$(ulimit -H -c)" && exec "$@"`, "sh", cmd.Path}, cmd.Args[1:]...)
	cmd.Path, cmd.Dir = shell, t.TempDir()
	return cmd
}

// wantCrash checks the code that a shell would give for a command that has ended, and that it dumped no core.
func wantCrash(t *testing.T, cmd *exec.Cmd, signal syscall.Signal) {
	t.Helper()
	status := cmd.ProcessState.Sys().(syscall.WaitStatus)
	if status.Signal() != signal && status.ExitStatus() != 128+int(signal) || status.CoreDump() {
		t.Errorf("%q ended with %v, want the signal %q and no core dump", cmd.Args, cmd.ProcessState, signal)
	}
}

func TestACrashIsNoVerdict(t *testing.T) {
	t.Parallel()
	for way, says := range map[string]string{"panic": "on the main goroutine", "goroutine": "on another goroutine", "fatal": "fatal error"} {
		cmd := allowingCores(t, exec.Command("crashing", way))
		cmd.Stdin, _ = pipe(t)
		output, _ := cmd.CombinedOutput()
		wantCrash(t, cmd, syscall.SIGABRT)
		if !strings.Contains(string(output), says) {
			t.Errorf("%s: the output lacks %q:\n%s", way, says, output)
		}
	}
}

func TestSIGQUITIsNoVerdict(t *testing.T) {
	t.Parallel()
	cmd := allowingCores(t, command(t, "", "rsweep", "4K", "--simulate", "gh200", "--sweep-file", "/dev/null"))
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	readUntil(t, bufio.NewReader(stdout), "Test 1:")
	check(t, cmd.Process.Signal(syscall.SIGQUIT))
	_ = cmd.Wait() // the status is in ProcessState
	wantCrash(t, cmd, syscall.SIGABRT)
}
