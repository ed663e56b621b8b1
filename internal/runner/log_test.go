package runner

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/parser"
	"github.com/go-transferbench/transferbench/transfer"
)

func TestLogHasTheTestsThatRan(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log.cfg")
	r, _ := newRunner(t, nil, nil, succeed, failWith(errors.New("launch failed")))
	if err := errors.Join(os.WriteFile(path, []byte(strings.Repeat("older\n", 99)), 0o644), r.Log(path, "title")); err != nil {
		t.Fatal(err)
	}
	r.Run(oneCopy)
	r.Run(Case{Test: oneCopy.Test, Skip: "not today"})
	r.Options.Bytes = 64
	r.Run(oneCopy)
	// It is read before it is closed, as after a crash.
	const want = "# title\n# Test 1\n-1 (G0->G0->G1 4 268435456)\n# Test 3\n-1 (G0->G0->G1 4 64)\n"
	if got, err := os.ReadFile(path); string(got) != want {
		t.Errorf("got %s (%v)", got, err)
	}
	if err := r.Log(path, "again"); err == nil || !strings.Contains(err.Error(), "another log") {
		t.Errorf("a second log in the same file gave %v", err)
	}
	r.Close()
}

func TestLogLeavesAloneWhatIsNotItsOwn(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := errors.Join(
		os.WriteFile("precious", []byte("kept"), 0o666), os.WriteFile("theirs", []byte("kept"), 0o666),
		os.Symlink("precious", "link"), os.Symlink("absent", "dangling"), os.Link("precious", "twin"), syscall.Mkfifo("pipe", 0o666),
	); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		"link": "symbolic link", "dangling": "symbolic link", "twin": "hard link", "pipe": "not a regular file",
		".": "not a regular file", "theirs": "another user", "no/folder": "no such file",
	} {
		user := os.Geteuid()
		if name == "theirs" {
			user++
		}
		if _, err := openOwn(name, user); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
	for _, name := range []string{"precious", "theirs"} {
		if got, err := os.ReadFile(name); string(got) != "kept" {
			t.Errorf("%s now holds %q (%v)", name, got, err)
		}
	}
	if _, err := os.Stat("absent"); err == nil {
		t.Error("a file was made through a link")
	}
}

// testsIn counts the tests that the parser finds in a log.
func testsIn(t *testing.T, path string) (tests int) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	config, err := parser.Read(path, strings.NewReader(string(text)), transfer.Topology{GPUs: make([]transfer.GPU, 2)})
	if err != nil {
		t.Fatalf("%.300v", err)
	}
	for _, entry := range config.Entries {
		tests += min(len(entry.Test.Transfers), 1)
	}
	return tests
}

func TestALongLogGoesOnInFilesThatCanBeRead(t *testing.T) {
	wide := oneCopy.Test.Transfers[0]
	wide.Src, wide.Dst = slices.Repeat(wide.Src, 64), slices.Repeat(wide.Dst, 64)
	for limit, c := range map[string]struct {
		padding string
		test    transfer.Test
		tests   int
	}{
		"bytes":   {strings.Repeat("#"+strings.Repeat(" ", 1022)+"\n", 1024), oneCopy.Test, 33},
		"lines":   {strings.Repeat("#\n", 100_000), oneCopy.Test, 11},
		"buffers": {"", transfer.Test{Transfers: slices.Repeat([]transfer.Transfer{wide}, 1024)}, 17},
	} {
		path := filepath.Join(t.TempDir(), "log.cfg")
		r, doc := newRunner(t, nil, nil)
		if err := r.Dump(path, "title"); err != nil {
			t.Fatal(err)
		}
		for range c.tests {
			if err := r.logs[0].add(c.padding, nil); err != nil {
				t.Fatal(err)
			}
			r.log(transferJob{Runner: r, test: c.test})
		}
		r.Close()
		if first, second := testsIn(t, path), testsIn(t, path+".2"); first+second != c.tests || second > 2 || doc.Verdict != result.Pass {
			t.Errorf("%s: the files have %d and %d of %d tests, and the verdict is %s", limit, first, second, c.tests, doc.Verdict)
		}
	}
}

func TestATestThatNoLineHoldsLeavesTheLogReadable(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log.cfg")
	r, doc := newRunner(t, nil, nil)
	if err := r.Dump(path, "title"); err != nil {
		t.Fatal(err)
	}
	for _, count := range []int{maxLineTransfers, maxLineTransfers + 1} {
		r.log(transferJob{Runner: r, test: transfer.Test{Transfers: slices.Repeat(oneCopy.Test.Transfers, count)}})
	}
	r.Close()
	if tests := testsIn(t, path); tests != 1 || doc.Verdict != result.Incomplete {
		t.Errorf("the log has %d tests, and the verdict is %s", tests, doc.Verdict)
	}
}
