package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestAKillWhileWritingLeavesAWholeFile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	saved, twin := filepath.Join(dir, "out.json"), filepath.Join(t.TempDir(), "twin")
	check(t, os.WriteFile(saved, []byte(`"older"`), 0o666))
	check(t, os.Link(saved, twin))
	watch, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	check(t, err)
	events := os.NewFile(uintptr(watch), "inotify")
	t.Cleanup(func() { _ = events.Close() })

	cmd := command(t, "", "-", "4K", "--simulate", "gh200", "--num-iterations", "5000", "--output", saved)
	stdin, config := pipe(t)
	cmd.Stdin = stdin
	check(t, cmd.Start())
	// This is more than a pipe holds, so once it is written the folder has been tried, and the next write there is of the result.
	check(t, config.SetWriteDeadline(time.Now().Add(5*time.Minute)))
	_, err = config.WriteString(strings.Repeat("# padding\n", 1<<17) + "1 1 C0 C0 C0\n")
	check(t, err)
	_, err = unix.InotifyAddWatch(watch, dir, unix.IN_MODIFY)
	check(t, err)
	check(t, config.Close())
	check(t, events.SetReadDeadline(time.Now().Add(5*time.Minute)))
	_, err = events.Read(make([]byte, 4096))
	check(t, err)
	check(t, cmd.Process.Kill())
	_ = cmd.Wait() // it may have ended first

	if text := readFile(t, saved); !json.Valid([]byte(text)) {
		t.Errorf("the file has %d bytes, and is not whole", len(text))
	}
	// This holds however late the kill came.
	if text := readFile(t, twin); text != `"older"` {
		t.Errorf("the older file was written in place: %.40q", text)
	}
}

func TestEveryCommandSaysWhenStdoutFails(t *testing.T) {
	t.Parallel()
	saved := filepath.Join(t.TempDir(), "saved.json")
	const copying = "cmdline 4K 1 4 G0 G0 G1 --simulate h100-pair"
	_, _, _ = runLine(t, copying+" --output "+saved, false) // report fails for another cause without it
	for _, line := range []string{
		"--help", "--version", "presets", "--simulate gh200", "report " + saved, "compare " + saved + " " + saved,
		copying + " --dry-run", copying + " --format html", copying + " --format prometheus",
	} {
		if code, stderr := runInto(command(t, "", strings.Fields(line)...), fullDisk(t)); code != 1 || !strings.Contains(stderr, "stdout: no space left") {
			t.Errorf("%s: the exit code is %d, with %q", line, code, stderr)
		}
	}
}
