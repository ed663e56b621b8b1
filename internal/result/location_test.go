package result

import (
	"fmt"
	"testing"

	"github.com/go-transferbench/transferbench/transfer"
)

func TestLocationsHaveTheTextOfAConfig(t *testing.T) {
	nic := ExeLocation(transfer.SeveralRanks, transfer.Exe{Kind: transfer.NearestNIC, Index: 12, Slot: 1, HasSub: true, Sub: 3})
	for text, want := range map[string]Location{
		"":         {},
		"G1":       DeviceLocation(transfer.OneRank, Device{GPU: true, Index: 1}),
		"R0C10":    DeviceLocation(transfer.SeveralRanks, Device{Index: 10}),
		"R2":       RankLocation(transfer.OneRank, 2),
		"R0N12B.3": nic,
		"R*I3":     {Rank: All, Ranked: true, Letter: 'I', Index: 3},
		"G*":       Location{}.GPU(All),
	} {
		if got := ParseLocation(text); got != want || want.String() != text {
			t.Errorf("%q is read as %#v, and %#v is written as %q", text, got, want, want)
		}
	}
	if end := ParseEnd("G1R3C12"); len(end) != 2 || end[1].Rank != 3 || end.Padded(2) != "G01R3C12" || ParseEnd("N") != nil {
		t.Errorf("got %#v", end)
	}
}

func TestSoleRank(t *testing.T) {
	for part, want := range map[string]bool{"G1": true, "R2G1-R2G0": true, "R2I0-R3I0": false, "R*I3": false} {
		if _, got := ParsePart(part).SoleRank(); got != want {
			t.Errorf("%s is on one rank: %t", part, got)
		}
	}
}

// FuzzAnyTextComesBack checks that a result of another version loses nothing by being read.
func FuzzAnyTextComesBack(f *testing.F) {
	for _, text := range []string{"", "N", "R", "R1R2", "G01", "G99999999999999999999", "G0-G0", "G0-", "-", "G0-G1-G2", "leaf1", "G0G1x", "R1\xff"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, read := range []fmt.Stringer{ParseLocation(text), ParseEnd(text), ParsePart(text)} {
			if read.String() != text {
				t.Errorf("%q comes back from a %T as %q", text, read, read)
			}
		}
	})
}

func TestMedian(t *testing.T) {
	numbers := []float64{9, 1, 4, 2}
	if low, high := MedianBounds(numbers); low != 2 || high != 4 {
		t.Errorf("the two in the middle are %v and %v", low, high)
	}
	if even, odd := Median(numbers), Median(numbers[:3]); even != 3 || odd != 4 || numbers[0] != 9 {
		t.Errorf("got %v and %v, and left %v", even, odd, numbers)
	}
}
