package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode/utf16"

	"golang.org/x/sys/unix"
)

// command returns transferbench with no settings in its environment. It is killed if it hangs.
func command(t *testing.T, stdin string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "transferbench", args...)
	cmd.Env, cmd.Stdin = []string{noGPU, quickExit}, strings.NewReader(stdin)
	return cmd
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantExit(t *testing.T, err error, want int) {
	t.Helper()
	if got := exitCode(err); got != want {
		t.Errorf("the exit code is %d (%v), want %d", got, err, want)
	}
}

func pipe(t *testing.T) (reader, writer *os.File) {
	reader, writer, err := os.Pipe()
	check(t, err)
	t.Cleanup(func() { _, _ = reader.Close(), writer.Close() })
	return reader, writer
}

func readUntil(t *testing.T, lines *bufio.Reader, wanted string) {
	t.Helper()
	for {
		line, err := lines.ReadString('\n')
		if strings.Contains(line, wanted) {
			return
		}
		if err != nil {
			t.Fatalf("%q never came: %v", wanted, err)
		}
	}
}

func TestSignalsKeepTheFinishedResults(t *testing.T) {
	for signal, code := range map[syscall.Signal]int{syscall.SIGINT: 130, syscall.SIGTERM: 143} {
		dir := t.TempDir()
		config, saved := filepath.Join(dir, "three.cfg"), filepath.Join(dir, "out.json")
		check(t, os.WriteFile(config, []byte(strings.Repeat("1 1 C0 C0 C0\n", 3)), 0o666))
		// The pauses hold the run at a known place: the start of the second test.
		cmd := command(t, "", config, "64K", "--use-interactive", "--output", saved)
		stdin, keys := pipe(t)
		var stdout bytes.Buffer
		cmd.Stdin, cmd.Stdout = stdin, &stdout
		stderr, err := cmd.StderrPipe()
		check(t, err)
		check(t, cmd.Start())
		_, err = keys.WriteString("\n\n")
		check(t, err)
		prompts := bufio.NewReader(stderr)
		readUntil(t, prompts, "Enter to validate")
		readUntil(t, prompts, "Enter to start")
		check(t, cmd.Process.Signal(signal))
		readUntil(t, prompts, "[ERROR] The run was interrupted by SIG")
		wantExit(t, cmd.Wait(), code)

		wantJSON(t, readFile(t, saved), "tests.*.status", "ok skipped skipped")
		wantJSON(t, readFile(t, saved), "verdict", "incomplete")
		if text := stdout.String(); !strings.Contains(text, "Aggregate (CPU)") || !strings.Contains(text, "Verdict: incomplete (1 test ok, 2 skipped)") {
			t.Errorf("stdout:\n%s", text)
		}
	}
}

func TestStopsWhileBlockedOnStdin(t *testing.T) {
	for _, c := range []struct {
		timeout, verdict string
		code             int
	}{{"200ms", "stuck", 4}, {"1h", "incomplete", 143}} {
		// The warning shows that the signals are being handled.
		cmd := command(t, "", "-", "--format", "json", "--timeout", c.timeout, "--cu-mask", "1")
		var stdout bytes.Buffer
		cmd.Stdin, _ = pipe(t)
		cmd.Stdout = &stdout
		stderr, err := cmd.StderrPipe()
		check(t, err)
		check(t, cmd.Start())
		readUntil(t, bufio.NewReader(stderr), "[WARN]")
		if c.code == 143 {
			check(t, cmd.Process.Signal(syscall.SIGTERM))
		}
		wantExit(t, cmd.Wait(), c.code)
		wantJSON(t, stdout.String(), "verdict", c.verdict)
	}
}

// stalled starts a run whose first test prints more than a pipe holds, and stops reading it.
func stalled(t *testing.T, saved string) *exec.Cmd {
	cmd := command(t, "1 1 C0 C0 C0\n1 1 C0 C0 C0\n", "-", "4K", "--simulate", "gh200",
		"--num-iterations", "5000", "--show-iterations", "--output", saved)
	reader, writer := pipe(t)
	cmd.Stdout = writer
	check(t, cmd.Start())
	check(t, writer.Close())
	readUntil(t, bufio.NewReader(reader), "Test 1:")
	return cmd
}

func TestStopsWhileBlockedOnStdout(t *testing.T) {
	t.Parallel()
	saved := filepath.Join(t.TempDir(), "out.json")
	cmd := stalled(t, saved)
	check(t, cmd.Process.Signal(syscall.SIGTERM))
	wantExit(t, cmd.Wait(), 143)
	wantJSON(t, readFile(t, saved), "tests.*.status", "ok skipped")
}

func TestSecondSignalEndsAtOnce(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	cmd := stalled(t, filepath.Join(dir, "out.json"))
	check(t, cmd.Process.Signal(syscall.SIGTERM))
	time.Sleep(500 * time.Millisecond)
	check(t, cmd.Process.Signal(syscall.SIGINT))
	wantExit(t, cmd.Wait(), 130)
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}

// fullDisk returns a file to which every write fails.
func fullDisk(t *testing.T) *os.File {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	check(t, err)
	t.Cleanup(func() { _ = full.Close() })
	return full
}

// closedPipe returns a pipe whose reader has left.
func closedPipe(t *testing.T) *os.File {
	reader, writer := pipe(t)
	check(t, reader.Close())
	return writer
}

// runInto runs a command with that stdout, and returns its exit code and its stderr.
func runInto(cmd *exec.Cmd, stdout *os.File) (int, string) {
	var stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = stdout, &stderr
	return exitCode(cmd.Run()), stderr.String()
}

func TestFilesAreWrittenWhenStdoutFails(t *testing.T) {
	for _, c := range []struct {
		stdout          *os.File
		code            int
		verdict, stderr string
	}{
		{fullDisk(t), 1, "incomplete", "[ERROR] The results could not be written to stdout: no space left on device\n"},
		{closedPipe(t), 0, "pass", ""},
	} {
		for _, format := range []string{"text", "csv", "json"} {
			saved := filepath.Join(t.TempDir(), "out")
			cmd := command(t, "1 1 C0 C0 C0\n1 1 N C0 C0\n", "-", "4K", "--simulate", "gh200", "--format", format, "--output", saved+".json", "--output", saved+".txt")
			if code, stderr := runInto(cmd, c.stdout); code != c.code || stderr != c.stderr {
				t.Errorf("%s: the exit code is %d, want %d, and stderr is %q", format, code, c.code, stderr)
			}
			wantJSON(t, readFile(t, saved+".json"), "tests.*.status", "ok ok")
			wantJSON(t, readFile(t, saved+".json"), "verdict", c.verdict)
			if text := readFile(t, saved+".txt"); strings.Count(text, "Verdict: ") != 1 || !strings.Contains(text, "Verdict: "+c.verdict) {
				t.Errorf("%s: the saved text is\n%s", format, text)
			}
		}
	}
}

func TestNoOutputSaysPassWhenAFileIsLost(t *testing.T) {
	kept, gone := t.TempDir(), filepath.Join(t.TempDir(), "gone")
	check(t, os.Mkdir(gone, 0o777))
	process := newTestJob(t, 1).start(0, fmt.Sprintf(
		"cmdline 4K 1 1 C0 C0 C0 --use-interactive --output %[1]s/a.json --output %[2]s/b.csv --output %[1]s/c.txt", kept, gone))
	process.await(1, "Enter to start")
	check(t, os.Remove(gone))
	process.press(2)
	wantEnd(t, 1, "could not be written to .*b.csv: no such file", process)
	wantJSON(t, readFile(t, kept+"/a.json"), "verdict", "incomplete")
	for _, text := range []string{process.stdout.String(), readFile(t, kept+"/c.txt")} {
		if !strings.Contains(text, "Verdict: incomplete: the results could not be written to") {
			t.Errorf("an output is\n%s", text)
		}
	}
	if files, _ := os.ReadDir(kept); len(files) != 2 {
		t.Errorf("the folder has %v", files)
	}
}

func TestARunEndsQuietlyWithItsReader(t *testing.T) {
	saved := filepath.Join(t.TempDir(), "out.json")
	for line, want := range map[string]int{
		"- 0 --sampling-factor 1000000000": 141,
		"healthcheck":                      141,
		"rsweep 4K --sweep-seed 1 --sweep-exe G --sweep-file /dev/null --output " + saved: 141,
		// These lose nothing but their text.
		"- 4K": 0, "presets": 0, "--help": 0,
	} {
		cmd := command(t, "1 1 C0 C0 C0\n", append(strings.Fields(line), "--simulate", "hgx-h100")...)
		if code, stderr := runInto(cmd, closedPipe(t)); code != want || stderr != "" {
			t.Errorf("%s: the exit code is %d, want %d, and stderr is %q", line, code, want, stderr)
		}
	}
	wantJSON(t, readFile(t, saved), "verdict", "incomplete")
}

func TestStatusLineOnATerminal(t *testing.T) {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Skipf("this machine has no pseudo-terminals: %v", err)
	}
	t.Cleanup(func() { _ = master.Close() })
	check(t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN)
	check(t, err)
	terminal, err := os.OpenFile(fmt.Sprintf("/dev/pts/%d", number), os.O_RDWR|unix.O_NOCTTY, 0)
	check(t, err)

	cmd := command(t, "1 4 G0 G0 G0\n1 4 N G0 G0\n", "-", "1M", "--simulate", "gh200", "--format", "json")
	cmd.Stderr = terminal
	wantExit(t, cmd.Run(), 0)
	check(t, terminal.Close())
	// Reading ends with EIO once the other side is closed.
	shown, _ := io.ReadAll(master)
	if want := `^Test 1 of 2: G0->G0->G0\r\x1b\[KTest 2 of 2.*: N->G0->G0\r\x1b\[K$`; !regexp.MustCompile(want).Match(shown) {
		t.Errorf("the terminal got %q", shown)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "1 4 (G0->G0->G1)\n-2 (C0 G0 G0 2 1M) (G1 D1 C0 1 2M)\n"
	windows := []byte{0xFF, 0xFE}
	for _, unit := range utf16.Encode([]rune(strings.ReplaceAll(clean, "\n", "\r\n"))) {
		windows = binary.LittleEndian.AppendUint16(windows, unit)
	}
	for name, config := range map[string]string{
		"clean":                    clean,
		"CRLF and byte-order mark": "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"lone CR, no final one":    strings.TrimSpace(strings.ReplaceAll(clean, "\n", "\r")),
		"UTF-16":                   string(windows),
		"tabs and indents":         "\t" + strings.NewReplacer(" ", "\t", "\n", "\n  ").Replace(clean),
		"word processor":           strings.NewReplacer("->", "→", "-2", "–2", " ", "\u00a0").Replace(clean),
		"lower case, two digits":   strings.ToLower(strings.ReplaceAll(clean, "G1", "G01")),
		"title and comments":       "Nightly bandwidth tests\n" + strings.ReplaceAll(clean, "\n", " # why\n"),
	} {
		path := filepath.Join(t.TempDir(), "saved.cfg")
		check(t, os.WriteFile(path, []byte(config), 0o666))
		for _, source := range []string{path, "-"} {
			t.Run(name, func(t *testing.T) {
				stdout, err := command(t, config, source, "4M", "--simulate", "h100-pair", "--format", "json").Output()
				wantExit(t, err, 0)
				for field, want := range map[string]string{
					"src": "G0 C0 G1", "exe": "G0 G0 D1", "dst": "G1 G0 C0",
					"sub_executors": "4 2 1", "bytes": "4194304 1048576 2097152", "validated": "true true true",
				} {
					wantJSON(t, string(stdout), "tests.*.transfers.*."+field, want)
				}
			})
		}
	}
}

func TestEveryExampleRuns(t *testing.T) {
	examples, err := filepath.Glob("../../examples/*.cfg")
	if err != nil || len(examples) == 0 {
		t.Fatalf("no examples: %v", err)
	}
	for _, example := range examples {
		t.Run(filepath.Base(example), func(t *testing.T) {
			stdout, err := command(t, "", example, "--simulate", "hgx-h100", "--format", "json").Output()
			wantExit(t, err, 0)
			wantJSON(t, string(stdout), "warnings.*", "")
			if statuses, _ := jsonValues(string(stdout), "tests.*.status"); strings.Contains(statuses, "skipped") {
				t.Errorf("the tests are %s", statuses)
			}
		})
	}
}
