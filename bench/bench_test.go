package main

import (
	"encoding/json"
	"io"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/go-transferbench/transferbench/internal/result"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == probeCommand {
		main()
		return
	}
	m.Run()
}

// document is a passing run of some lines, each at 100 GB/s.
func document(lines ...line) result.Document {
	d := result.Document{Machine: &result.Machine{}}
	for _, l := range lines {
		test := result.Test{Status: result.OK, Executors: []result.Executor{{}}}
		for _, m := range l {
			test.Transfers = append(test.Transfers, result.Transfer{
				Exe: result.ParseLocation(m.exe), SubExecutors: m.count, Bytes: m.bytes, ExecutorGBps: result.Known(100), Validated: true,
			})
		}
		d.Tests = append(d.Tests, test)
	}
	return d
}

func encode(t *testing.T, d result.Document) string {
	text, err := json.Marshal(d)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func script(t *testing.T, body string) string {
	path := filepath.Join(t.TempDir(), "program")
	if err := os.WriteFile(path, []byte("#!/bin/sh\n"+body+"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestOnlyTrueFiguresCount(t *testing.T) {
	for want, spoil := range map[string]func(*result.Document){
		"simulated":       func(d *result.Document) { d.Simulated = true },
		"not validated":   func(d *result.Document) { d.Tests[0].Transfers[0].Validated = false },
		"did not run as":  func(d *result.Document) { d.Tests[0].Transfers[0].SubExecutors++ },
		"failed: corrupt": func(d *result.Document) { d.Tests[0].Status, d.Tests[0].Reason = result.Failed, "corrupt" },
		"unknown":         func(d *result.Document) { d.Tests[0].Transfers[0].ExecutorGBps = result.Number{} },
		"no executor T":   func(d *result.Document) { d.Tests, d.Errors = nil, []string{"no executor T"} },
	} {
		var ours runs[savedRun]
		d := document(deviceCopy)
		read := func() (savedRun, error) {
			return new(bench).readOurs([]line{deviceCopy}, output{stdout: encode(t, d)}, nil)
		}
		ours.add(read)
		if s := ours.samples(executorRate.of(0)); s.err != nil || s.values[0] != 100 {
			t.Fatalf("a good round gave %v", s)
		}
		spoil(&d)
		ours.add(read)
		if err := ours.samples(executorRate.of(0)).err; err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestArithmetic(t *testing.T) {
	k := result.Known
	test := result.Test{
		AggregateSeconds: k(12e-6), Executors: []result.Executor{{MeanSeconds: k(5e-6)}},
		Transfers: []result.Transfer{
			{StartSeconds: k(0), MeanSeconds: k(10), GBps: k(30), ExecutorGBps: k(80)},
			{StartSeconds: k(7), MeanSeconds: k(4), GBps: k(40)},
		},
	}
	for i, c := range [][2]float64{
		{number(overlapPercent(test)), 75},
		{number(sumOffPercent(test)), 12.5},
		{number(eachWayRate(test)), 40},
		{number(overheadMicroseconds(test)), 7},
		{spreadPercent([]float64{98, 103, 99}), 5},
	} {
		if !(math.Abs(c[0]-c[1]) < 1e-9) {
			t.Errorf("case %d: got %v, want %v", i, c[0], c[1])
		}
	}
}

func TestRows(t *testing.T) {
	ours := samples{values: []float64{5, 7}}
	for want, r := range map[string]row{
		"| x | 5.00 s (5.00 to 7.00) |  |  | ≤ 5 s | met |":                   {"x", seconds, atMost(5), ours, nil},
		"| x | 7.0 GB/s (5.0 to 7.0) | 7.0 GB/s | 1.000 | > 1 | **missed** |": {"x", gbps, above(1), ours, &samples{values: []float64{7}}},
		`| x | 7.0 GB/s (5.0 to 7.0) |  |  | > 1 | skipped, because a\|b |`:   {"x", gbps, above(1), ours, &samples{err: skip("a|b")}},
		"| x |  |  |  | > 1 | **failed**, because EOF |":                      {"x", gbps, above(1), samples{err: io.EOF}, &samples{err: skip("absent")}},
	} {
		if got := r.String(); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestCommand(t *testing.T) {
	var lines []line
	for _, ends := range [][2]string{{"C0", "C0"}, {"C0", "N0"}, {"N0", "C0"}, {"C0C0", "C0"}} {
		for _, threads := range []int{1, 4, 16} {
			lines = append(lines, line{{ends[0], "C0", ends[1], threads, 512 * mib}})
		}
	}
	calls := filepath.Join(t.TempDir(), "calls")
	ours := script(t, "[ $# = 2 ] && echo '"+encode(t, document())+"' && exit\nprintf o >>"+calls+"\necho '"+encode(t, document(lines...))+"'")
	const figures = `for n; do echo "threads $n memcpy 200 copy 50 memset 50 write 100 read 100 reduce 100"; done`
	for _, c := range []struct {
		reference, calls, want string
		fails                  bool
	}{
		{figures, "oror", "9 met, 3 missed, 0 skipped, 0 failed", false},
		{"shift; " + figures, "oror", "6 met, 2 missed, 0 skipped, 4 failed", true},
		{"echo no memory >&2; exit 3", "oro", "exit status 3: no memory", true},
	} {
		_ = os.Remove(calls)
		var out strings.Builder
		reference := script(t, "printf r >>"+calls+"\n"+c.reference)
		err := run([]string{"-transferbench", ours, "-cpu-ceiling", reference, "-only", "cpu", "-rounds", "2", "-threads", "16"}, &out, io.Discard)
		if order, _ := os.ReadFile(calls); string(order) != c.calls {
			t.Errorf("the programs ran as %s, want %s", order, c.calls)
		}
		if (err != nil) != c.fails || !strings.Contains(out.String(), c.want) {
			t.Errorf("want %q, got error %v and\n%s", c.want, err, &out)
		}
	}
}

func TestBadFlags(t *testing.T) {
	for args, want := range map[string]string{
		"-only nothing": "matches none", "-only (": "-only", "-rounds 0": "positive", "cpu": "unexpected", "-upstream absent": "absent",
	} {
		if err := run(strings.Fields(args), io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", args, err, want)
		}
	}
}

func TestTimeLimit(t *testing.T) {
	b := &bench{ctx: t.Context(), progress: io.Discard, limit: 50 * time.Millisecond}
	if _, err := b.run(&program{path: script(t, "sleep 60")}); err == nil || !strings.Contains(err.Error(), "stopped after 50ms") {
		t.Errorf("got %v", err)
	}
}

func TestPeakIsTheChildsOwn(t *testing.T) {
	ballast := strings.Repeat("x", 200<<20)
	b := &bench{ctx: t.Context(), progress: io.Discard, limit: time.Minute, self: program{build: os.Executable}}
	_, peak, err := b.runWatched(&program{path: "dd"}, "if=/dev/zero", "of=/dev/null", "bs=100M", "count=1")
	if err != nil || peak < 100*mib || peak > 150*mib {
		t.Errorf("a child with a buffer of 100M peaked at %d bytes: %v", peak, err)
	}
	runtime.KeepAlive(ballast)
}
