package parser

import (
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/limits"
	"github.com/go-transferbench/transferbench/transfer"
)

// endless reads as the same byte for ever.
type endless byte

func (e endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(e)
	}
	return len(p), nil
}

func TestEndlessStream(t *testing.T) {
	if _, err := Read("-", endless('\n'), threeGPUs); err == nil || !strings.Contains(err.Error(), "larger than 32 MiB") {
		t.Errorf("got the error %v", err)
	}
}

func TestLimits(t *testing.T) {
	const test = "1 4 C0 C0 C0"
	repeat := strings.Repeat
	wide := repeat("C0", limits.MaxEnds)
	prose := repeat("x", maxRejectedBytes/4) + "\n"
	for _, c := range []struct{ name, within, past, phrase string }{
		{"text", test, test + "\n\x7fELF\x02\x00\x00", "line 2 holds a NUL byte"},
		{"lines", repeat("\n", maxLines-1) + test + "\n", repeat("\n", maxLines) + test, "more than 1000000 lines"},
		{"line", test + repeat(" ", maxLineBytes-len(test)), test + repeat(" ", maxLineBytes-len(test)+1), "longer than 4 MiB"},
		{"words", test + repeat(" x", maxLineWords-5), test + repeat(" x", maxLineWords-4), "more than 524288 words"},
		{"prose", repeat(prose, 4) + test, repeat(prose, 5) + test, "6:1: more than 4 MiB of lines are no tests"},
		{"word", test + repeat("0", maxWordBytes-2), test + repeat("0", maxWordBytes-1), "longer than 4096 bytes"},
		{"ends", test + repeat("C0", limits.MaxEnds-1), test + repeat("C0", limits.MaxEnds), "at most 64"},
		{"index", "1 4 N G0 G2147483646", "1 4 N G0 G[0..4000000000]", "at most 2147483646"},
		{"transfers", "1 4 N G0 G[1..65536]", "2 4 N G0 G[1..65536] N G0 G0", "more than 65536 transfers"},
		{"product", test, "1 4 " + repeat("G*", 64) + " G[0..2000000000] " + repeat("G[0..2000000000]", 64), "more than 65536 transfers"},
		{"buffers", test, repeat("1 4 G0 G0 G[1..65536]\n", 17), "17:1: by this line the config expands to more than 2097152"},
		{"unmatched", test, repeat("8192 4"+repeat(" "+wide+" I*.0 "+wide, 8192)+"\n", 3), "3:1: by this line the config expands"},
		{"bad lines", test, repeat("1\n", maxReports+50), "1001:1: more than 1000 lines are bad"},
	} {
		t.Run(c.name, func(t *testing.T) {
			mustRead(t, c.within, threeGPUs)
			config, bad := read(t, c.past, threeGPUs)
			if len(bad) == 0 || !strings.Contains(bad[len(bad)-1].Error(), c.phrase) || len(config.Entries) > 0 {
				t.Errorf("got %d entries and the error %.200q, want one that says %q", len(config.Entries), bad, c.phrase)
			}
		})
	}
}

func TestWarningsAreBounded(t *testing.T) {
	config := mustRead(t, strings.Repeat("prose\n", maxReports+50)+"1 4 C0 C0 C0", threeGPUs)
	if n := len(config.Warnings); n != maxReports+1 || !strings.Contains(config.Warnings[n-1].Message, "from line 1001 on") {
		t.Errorf("got %d warnings, ending with %v", n, config.Warnings[n-1])
	}
}

func TestLittleIsReadAfterALimit(t *testing.T) {
	filler := strings.Repeat("#", bytesAfterLimit/2) + "\n"
	rest := "\n" + filler + "1\n" + filler + "1\n"
	for _, first := range []string{"1 65537 C0 C0 C0", "-1 C0 C0 C0 1 99999999999G", "1 4 N G0 G[0..65536]"} {
		_, bad := read(t, first+rest, threeGPUs)
		if len(bad) != 3 || bad[1].Line != 3 || bad[2].Message != "line 1 is past a limit, so the rest was not read" {
			t.Errorf("%s gave %.400q", first, bad)
		}
	}
	if _, bad := read(t, "-1 C0 C0 C0 1 3"+rest, threeGPUs); len(bad) != 3 || bad[2].Line != 5 {
		t.Errorf("after an ordinary mistake, got %.400q", bad)
	}
}

// allocated returns all the bytes that reading a text allocates, which bounds its memory and does not depend on the machine's load.
func allocated(t *testing.T, text string) (float64, Errors) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, bad := read(t, text, threeGPUs)
	runtime.ReadMemStats(&after)
	return float64(after.TotalAlloc - before.TotalAlloc), bad
}

func TestARefusedConfigIsNotExpanded(t *testing.T) {
	for _, good := range []string{strings.Repeat("1 4 G0 G0 G[1..65536]\n", 15), strings.Repeat("1 4 (G0->G0->G1)\n", 50_000)} {
		if bytes, bad := allocated(t, good+"1 4 G0 G0 G[0..4000000000]"); len(bad) != 1 || bytes > 1e6+12*float64(len(good)) {
			t.Errorf("%d bytes of text took %.0f, and gave %v", len(good), bytes, bad)
		}
	}
}

func TestMemoryGrowsInStep(t *testing.T) {
	for name, config := range map[string]func(n int) string{
		"lines":     func(n int) string { return strings.Repeat("2 4 (G0->G0->G1) (C*->D1->G2)\n", n) },
		"transfers": func(n int) string { return fmt.Sprint(-n, strings.Repeat(" (G0->G0->G1 4 1M)", n)) },
	} {
		small, _ := allocated(t, config(2000))
		if large, bad := allocated(t, config(20_000)); bad != nil || large > 13*small {
			t.Errorf("ten times the %s took %.1f times the memory, and gave %v", name, large/small, bad)
		}
	}
}

// A log of the tests writes each out in full.
func TestTheLargestTestIsReadBack(t *testing.T) {
	const rank = limits.MaxRanks - 1
	end := []transfer.Mem{{Rank: rank, Kind: transfer.Device, Index: 15}}
	each := transfer.Transfer{
		Src: end, Exe: transfer.Exe{Rank: rank, Kind: transfer.NIC, Index: 15, Sub: 15, HasSub: true}, Dst: end,
		SubExecutors: limits.MaxConnections, Bytes: limits.MaxBytes,
	}
	test := transfer.Test{Transfers: slices.Repeat([]transfer.Transfer{each}, maxTestTransfers)}
	if got, err := Line(transfer.SeveralRanks.Test(test), threeGPUs); err != nil || !reflect.DeepEqual(got.Transfers, test.Transfers) {
		t.Errorf("got %d transfers and the error %v", len(got.Transfers), err)
	}
}
