package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const jobToken = "4f1c9b7e2d8a40369e5b1c7f3a2d6e80"

// A testJob is ranks that are real processes.
type testJob struct {
	t    *testing.T
	port int
	// env is what every rank has. Later entries win.
	env []string
	// limit is how long a rank may live.
	limit time.Duration
	// enter, if set, gives the words before a rank's command, such as those that put it in a namespace.
	enter func(rank int) []string
}

func newTestJob(t *testing.T, size int, env ...string) *testJob {
	// A socket that is bound but does not listen keeps the port for rank 0, which can share it.
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	check(t, err)
	t.Cleanup(func() { _ = unix.Close(fd) })
	check(t, unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	check(t, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
	bound, err := unix.Getsockname(fd)
	check(t, err)
	port := bound.(*unix.SockaddrInet4).Port
	return &testJob{t: t, port: port, limit: time.Minute, env: append([]string{
		fmt.Sprint("TB_NUM_RANKS=", size), "TB_MASTER_ADDR=127.0.0.1", fmt.Sprint("TB_MASTER_PORT=", port), "TB_TOKEN=" + jobToken,
	}, env...)}
}

func (j *testJob) address() string { return fmt.Sprint("127.0.0.1:", j.port) }

// A testRank is one process, with a folder of its own.
type testRank struct {
	*exec.Cmd
	t              *testing.T
	number         int
	keys           io.Writer
	stdout, stderr transcript
	ended          chan struct{}
}

// start starts a rank. The line may begin with variables, as in a shell. Each file is a name and then its content.
func (j *testJob) start(rank int, line string, files ...string) *testRank {
	t, args := j.t, strings.Fields(line)
	env := append([]string{noGPU, quickExit, fmt.Sprint("TB_RANK=", rank)}, j.env...)
	for len(args) > 0 && regexp.MustCompile(`^[A-Z_]+=`).MatchString(args[0]) {
		env, args = append(env, args[0]), args[1:]
	}
	program, err := exec.LookPath("transferbench")
	check(t, err)
	args = append([]string{program}, args...)
	if j.enter != nil {
		args = append(j.enter(rank), args...)
	}
	ctx, cancel := context.WithTimeout(t.Context(), j.limit)
	t.Cleanup(cancel)
	r := &testRank{Cmd: exec.CommandContext(ctx, args[0], args[1:]...), t: t, number: rank, ended: make(chan struct{})}
	r.Env, r.Dir, r.Stdout, r.Stderr = env, t.TempDir(), &r.stdout, &r.stderr
	r.Stdin, r.keys = pipe(t)
	for ; len(files) > 0; files = files[2:] {
		check(t, os.WriteFile(filepath.Join(r.Dir, files[0]), []byte(files[1]), 0o666))
	}
	check(t, r.Start())
	go func() {
		_ = r.Wait() // the exit code is in ProcessState
		close(r.ended)
	}()
	t.Cleanup(func() { <-r.ended })
	return r
}

// startAll starts so many ranks alike.
func (j *testJob) startAll(count int, line string, files ...string) (ranks []*testRank) {
	for rank := range count {
		ranks = append(ranks, j.start(rank, line, files...))
	}
	return ranks
}

// A transcript is output that can be read while it grows.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (w *transcript) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.text.Write(data)
}

func (w *transcript) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.text.String()
}

// await returns once the rank has said something on stderr so many times.
func (r *testRank) await(times int, text string) {
	r.t.Helper()
	for ended := false; strings.Count(r.stderr.String(), text) < times; {
		if ended {
			r.t.Fatalf("R%d never said %q:\n%s", r.number, text, &r.stderr)
		}
		select {
		case <-r.ended:
			ended = true
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func (r *testRank) press(times int) {
	_, err := io.WriteString(r.keys, strings.Repeat("\n", times))
	check(r.t, err)
}

func (r *testRank) result() string { return readFile(r.t, filepath.Join(r.Dir, "out.json")) }

// wantEnd waits for ranks, which must all exit with the code and have the pattern on stderr.
// None may show the secret, and none but rank 0 may write results.
func wantEnd(t *testing.T, code int, pattern string, ranks ...*testRank) {
	t.Helper()
	for _, r := range ranks {
		<-r.ended
		stdout, stderr := r.stdout.String(), r.stderr.String()
		if got := r.ProcessState.ExitCode(); got != code || !regexp.MustCompile(pattern).MatchString(stderr) {
			t.Errorf("R%d exited with %d, want %d and %q on stderr:\n%s", r.number, got, code, pattern, stderr)
		}
		files, _ := filepath.Glob(filepath.Join(r.Dir, "out.*"))
		if r.number > 0 && (stdout != "" || files != nil) {
			t.Errorf("R%d wrote %q and %v", r.number, stdout, files)
		}
		for _, file := range files {
			stdout += readFile(t, file)
		}
		if strings.Contains(stdout+stderr, jobToken) {
			t.Errorf("R%d showed the secret", r.number)
		}
	}
}

// Two tests, of which the second has no part for rank 2 or the whole of it.
const (
	withoutRank2 = "1 2 R1C0 R1E0 R2C0\n1 2 R0C0 R0E0 R1C0\n"
	withRank2    = "1 2 R0C0 R0E0 R1C0\n2 2 R1C0 R1E0 R2C0 R2C0 R2E0 R0C0\n"
)

// startPaused returns three ranks that have finished the first test of a config, and wait to start the second.
func (j *testJob) startPaused(config, flags string) []*testRank {
	ranks := j.startAll(3, "two.cfg 64K --use-interactive --output out.json "+flags, "two.cfg", config)
	ranks[0].press(2)
	ranks[0].await(2, "Enter to start")
	return ranks
}

// wantLost checks that rank 0 has kept the first of two tests, and blames these ranks and nothing else.
func wantLost(t *testing.T, leader *testRank, parts string) {
	t.Helper()
	result := leader.result()
	wantJSON(t, result, "verdict", "stuck")
	wantJSON(t, result, "findings.*.part", parts)
	wantJSON(t, result, "findings.0.kind", "stuck")
	wantJSON(t, result, "tests.0.transfers.0.validated", "true")
}
