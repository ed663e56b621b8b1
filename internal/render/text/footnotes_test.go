package text

import (
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/result"
)

func TestFootnotesStayShort(t *testing.T) {
	var notes Footnotes
	for _, exe := range []string{"G0", "G1", "G2", "G3", "G4", "G5", "G0"} {
		notes.Add(result.Test{Transfers: []result.Transfer{{Src: result.ParseEnd("N"), Exe: result.ParseLocation(exe), Dst: result.ParseEnd("C0"), Status: result.OK, Validated: true, Staged: true}}})
	}
	if got, want := notes.String(), "* N->G0->C0, N->G1->C0, N->G2->C0, N->G3->C0 and 2 more: staged through the host\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	for i := range maxFootnotes + 2 {
		notes.Note(strings.Repeat("x", i), "")
	}
	if text := notes.String(); strings.Count(text, "\n") != maxFootnotes+1 || !strings.Contains(text, "3 more notes") {
		t.Errorf("got:\n%s", text)
	}
}
