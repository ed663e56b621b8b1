package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/result"
)

// casesText is a script's lines that print every case at 100 GB/s, and a latency.
func casesText(latency int) (text string) {
	for _, name := range oneGPUCases() {
		unit, figure := "GB/s", 100
		if name == latencyCase {
			unit, figure = "ns", latency
		}
		text += fmt.Sprintf("printf 'Running %s.\\ntitle (%s)\\n   0\\n 0 %d\\n'\n", name, unit, figure)
	}
	return text
}

func TestNVBWGroup(t *testing.T) {
	good := document(slices.Repeat([]line{deviceCopy}, len(oneGPUCases()))...)
	unchecked := document(deviceCopy)
	unchecked.Tests[0].Transfers[0].Validated = false
	for _, c := range []struct {
		latency  int
		document result.Document
		want     string
	}{
		{1040, good, "| 1.040 | 1 ± 0.05 | met |"},
		{940, good, "| 0.940 | 1 ± 0.05 | **missed** |"},
		{1000, unchecked, "| ≤ 0.25 | **failed**, because our data was not validated |"},
		{1000, result.Document{Simulated: true}, "| ≥ 0.99 | **failed**, because the machine is simulated |"},
	} {
		calls := filepath.Join(t.TempDir(), "calls")
		ours := script(t, "[ $# = 2 ] && echo '"+encode(t, document())+"' && exit\necho '"+encode(t, c.document)+"' >$3\n"+casesText(c.latency))
		theirs := script(t, "echo $# >>"+calls+"\n"+casesText(1000))
		var out strings.Builder
		err := run([]string{"-transferbench", ours, "-nvbandwidth", theirs, "-only", "nvbw", "-rounds", "2"}, &out, io.Discard)
		if (err != nil) != strings.Contains(c.want, "failed") || !strings.Contains(out.String(), c.want) {
			t.Errorf("want %q, got error %v and\n%s", c.want, err, &out)
		}
		// It is asked for its version, run with its defaults, and then run short.
		if counts, _ := os.ReadFile(calls); string(counts) != "1\n0\n21\n" {
			t.Errorf("nvbandwidth's runs had %q arguments", counts)
		}
	}
}
