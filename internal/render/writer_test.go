package render

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/settings"
)

func TestStatusLineIsErasedBeforeOtherOutput(t *testing.T) {
	var terminal, file bytes.Buffer
	for _, console := range []*Console{NewConsole(&terminal, 6), NewConsole(&file, 0)} {
		console.Status("Test 1 of 2")
		console.Status("Two")
		console.Warn("hm")
		console.Error("no")
	}
	equalText(t, terminal.String(), "Test \r\x1b[KTwo\r\x1b[K[WARN] hm\n[ERROR] no\n")
	equalText(t, file.String(), "[WARN] hm\n[ERROR] no\n")
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("full") }

func newTestWriter(t *testing.T, outputs ...*Output) *Writer {
	values, err := settings.Resolve(settings.Group{}, settings.Input{Getenv: func(string) string { return "" }})
	if err != nil {
		t.Fatal(err)
	}
	return NewWriter(result.Document{}, Layout{}, values, NewConsole(&bytes.Buffer{}, 0), outputs)
}

func TestWriterKeepsTestsOnlyWhenItMust(t *testing.T) {
	for format, want := range map[*Format]int{Text: 0, CSV: 0, JSON: 1} {
		w := newTestWriter(t, &Output{Format: format, To: &bytes.Buffer{}})
		w.Add(&result.Test{})
		if len(w.Doc.Tests) != want {
			t.Errorf("%s kept %d tests", format.Name, len(w.Doc.Tests))
		}
	}
}

func TestOneFailedOutputLeavesTheOthers(t *testing.T) {
	var saved bytes.Buffer
	stdout, file := &Output{Format: Text, To: fullDisk{}}, &Output{Format: Text, To: &saved, Saved: true}
	w := newTestWriter(t, stdout, file)
	w.Print("row\n")
	w.Warn("once")
	w.Warn("once")
	w.Fail(result.Corrupt, "bad")
	w.Fail(result.Incomplete, "less bad")
	w.Close(file)
	const ending = "row\n[WARN] once\n[ERROR] bad\n[ERROR] less bad\nVerdict: corrupt (0 tests ok)\n"
	if stdout.Err() == nil || w.Lost() || !strings.HasSuffix(saved.String(), ending) {
		t.Errorf("stdout: %v; lost: %v; file:\n%s", stdout.Err(), w.Lost(), &saved)
	}
	alone := newTestWriter(t, &Output{Format: Text, To: fullDisk{}})
	alone.Print("row\n")
	if !alone.Lost() {
		t.Error("the only output failed, and the results are not lost")
	}
}

func TestALongRunKeepsLittleAndWritesAll(t *testing.T) {
	const count = maxMessages + 500
	var text bytes.Buffer
	out := &Output{Format: JSON, To: &text}
	w := newTestWriter(t, out)
	for i := range count {
		w.Add(&result.Test{Line: fmt.Sprint(i)})
		w.Warn(fmt.Sprint(i))
		w.Fail(result.Corrupt, fmt.Sprint(i))
	}
	if len(w.Doc.Tests) > 256 || len(w.warned) > maxMessages {
		t.Errorf("%d tests and %d warnings are in memory", len(w.Doc.Tests), len(w.warned))
	}
	w.Close(out)
	var read result.Document
	if err := json.Unmarshal(text.Bytes(), &read); err != nil || len(read.Tests) != count {
		t.Fatalf("read %d tests: %v", len(read.Tests), err)
	}
	for i, test := range read.Tests {
		if test.Number != i+1 || test.Line != fmt.Sprint(i) {
			t.Fatalf("test %d is %+v", i+1, test)
		}
	}
	want := []string{fmt.Sprint(maxMessages - 1), "(499 more went only to stderr)", fmt.Sprint(count - 1)}
	for _, messages := range [][]string{read.Warnings, read.Errors} {
		if got := messages[maxMessages-1:]; !slices.Equal(got, want) {
			t.Errorf("the messages end with %q", got)
		}
	}
}
