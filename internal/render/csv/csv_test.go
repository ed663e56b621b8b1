package csv

import (
	"testing"
)

func TestTextStaysTextInASpreadsheet(t *testing.T) {
	for cell, want := range map[string]string{"=A1": "'=A1", "+x": "'+x", "@x": "'@x", "-2 (G0": "'-2 (G0", "-": "-", "-1.5": "-1.5", "G0": "G0", "": ""} {
		if got := inert(cell); got != want {
			t.Errorf("inert(%q) = %q, want %q", cell, got, want)
		}
	}
}
