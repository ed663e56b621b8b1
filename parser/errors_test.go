package parser

import (
	"errors"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/transfer"
)

func TestEveryBadLineIsReported(t *testing.T) {
	config, bad := read(t, "1 4 G0 G0\r\n1 4 G0 G0 G1\r\n\r\n 1 4 X0 G0 G1\r\n", threeGPUs)
	const want = `a.cfg:1:10: expected a destination, found the end of the line
a.cfg:4:6: expected a memory letter (C P B D K H G F U M N), found "X0"`
	if bad.Error() != want {
		t.Errorf("got\n%v\nwant\n%s", bad, want)
	}
	if first, _ := errors.AsType[*Error](bad); first != bad[0] {
		t.Errorf("errors.As found %v", first)
	}
	if len(config.Entries) != 1 || config.Entries[0].Number != 2 || len(config.Entries[0].Test.Transfers) != 1 {
		t.Errorf("the good line gave %+v", config.Entries)
	}
}

func TestLocate(t *testing.T) {
	const advanced = "\t-3 (G*→G0→N 1 0)  (C*C1→D2→C0M1 7 1K) (C0→C0→C0 2 0)"
	for _, c := range []struct {
		line    string
		refusal transfer.Refusal
		at      string
		message string
	}{
		{advanced, transfer.Refusal{Transfer: 0, Part: transfer.PartSource, End: 1}, "C1→", "no (in C0C1->D2->C0M1)"},
		{advanced, transfer.Refusal{Transfer: 0, Part: transfer.PartExecutor}, "D2", "no (in C0C1->D2->C0M1)"},
		{advanced, transfer.Refusal{Transfer: 1, Part: transfer.PartDestination, End: 1}, "M1", "no (in C1C1->D2->C0M1)"},
		{advanced, transfer.Refusal{Transfer: 2, Part: transfer.PartSubExecutors}, "2 0)", "no"},
		{advanced, transfer.Refusal{Transfer: 1, Part: transfer.PartBytes}, "1K", "no (in C1C1->D2->C0M1)"},
		{advanced, transfer.Refusal{Transfer: 2}, "C0→C0→C0", "no"},
		{advanced, transfer.Refusal{Transfer: 3}, "-3", "no"},
		{"1 9 C0 C0 N", transfer.Refusal{Part: transfer.PartSubExecutors}, "9", "no"},
		{"1 9 H0 C0 N", transfer.Refusal{Part: transfer.PartBytes}, "H0", "no"},
		{"1 9 C0 C0 N", transfer.Refusal{Part: transfer.PartDestination}, "N", "no"},
	} {
		// With no GPUs, the first expression of the advanced line drops out.
		entry := mustRead(t, "\n"+c.line, transfer.Topology{Nodes: threeGPUs.Nodes}).Entries[0]
		c.refusal.Reason = "no"
		got := entry.Locate(&c.refusal)
		rest := string([]rune(got.Text)[got.Column-1:])
		if got.File != "a.cfg" || got.Line != 2 || !strings.HasPrefix(rest, c.at) || got.Message != c.message {
			t.Errorf("%+v gave %v at %q, want %q at %q", c.refusal, got, rest, c.message, c.at)
		}
	}
}
