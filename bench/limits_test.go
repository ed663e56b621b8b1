package main

import (
	"io"
	"strings"
	"testing"
	"time"
)

func TestOnlyTheRightRefusalCounts(t *testing.T) {
	for body, want := range map[string]string{
		"echo too large >&2; exit 1": "",
		"echo too large >&2; exit 2": "exit status 1",
		"echo too large; exit 1":     `did not say "too large"`,
		"echo no GPU >&2; exit 1":    `but "no GPU"`,
	} {
		b := &bench{ctx: t.Context(), dir: t.TempDir(), progress: io.Discard, limit: 5 * time.Minute}
		b.ours.path = script(t, body)
		if err := b.findPrograms(); err != nil {
			t.Fatal(err)
		}
		costs := b.costs(1, copyLine, nil, 1, "too large")
		if got := costs.samples(cost.memory); want == "" && (got.err != nil || got.values[0] <= 0) || want != "" && (got.err == nil || !strings.Contains(got.err.Error(), want)) {
			t.Errorf("%s gave %v, want the error %q", body, got, want)
		}
	}
}
