package parser

import (
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/go-transferbench/transferbench/internal/textfile"
	"github.com/go-transferbench/transferbench/transfer"
)

func randomTest(random *rand.Rand) transfer.Test {
	number := func() int { return random.IntN([]int{1, 8, 5000}[random.IntN(3)]) }
	letter := func(letters string) byte { return letters[random.IntN(len(letters))] }
	end := func(n int) []transfer.Mem {
		var mems []transfer.Mem
		for range n {
			mems = append(mems, transfer.Mem{Rank: number(), Kind: transfer.MemKind(letter("CPBDKHGFUM")), Index: number()})
		}
		return mems
	}
	var test transfer.Test
	basic, shared := random.IntN(2) == 0, number()
	for range 1 + random.IntN(5) {
		ends := 1 + random.IntN(5)
		sources := random.IntN(ends + 1)
		t := transfer.Transfer{Src: end(sources), Dst: end(ends - sources), SubExecutors: shared}
		t.Exe = transfer.Exe{Rank: number(), Kind: transfer.ExeKind(letter("CGDBTINE")), Index: number()}
		if t.Exe.Kind != transfer.CPU && random.IntN(2) == 0 {
			t.Exe.Sub, t.Exe.HasSub = number(), true
		}
		if t.Exe.Kind == transfer.NearestNIC && t.Exe.HasSub {
			t.Exe.Slot, t.Exe.SubSlot = random.IntN(26), random.IntN(26)
		}
		if !basic {
			t.SubExecutors, t.Bytes = number(), 4*int64(number())<<random.IntN(29)
		}
		test.Transfers = append(test.Transfers, t)
	}
	return test
}

func checkReadsAs(t *testing.T, line string, want []transfer.Transfer) {
	t.Helper()
	if got, err := Line(line, threeGPUs); err != nil || !reflect.DeepEqual(got.Transfers, want) {
		t.Fatalf("%q was read as %v, %v", line, got, err)
	}
}

func TestRoundTrip(t *testing.T) {
	twoRanks := transfer.Topology{Ranks: []transfer.Topology{threeGPUs, noGPUs}}
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		test := randomTest(random)
		checkReadsAs(t, test.String(), test.Transfers)
		checkReadsAs(t, strings.ToLower(test.String()), test.Transfers)
		line := transfer.SeveralRanks.Test(test)
		if got, err := Line(line, twoRanks); err != nil || !reflect.DeepEqual(got.Transfers, test.Transfers) {
			t.Fatalf("with two ranks, %q was read as %v, %v", line, got, err)
		}
	}
}

// Whichever character is lost from a test, it is never skipped as prose.
func TestTypoIsNeverProse(t *testing.T) {
	for _, line := range []string{"1 4 G0 G0 G1", "1 4 (G0->G0->G1)", "-1 (C0->G0->N 4 1M)", "2 8 G* D0 N G1 G1 G0"} {
		for i := range line {
			typo := line[:i] + line[i+1:]
			if config, bad := read(t, typo+"\n1 1 C0 C0 C0", threeGPUs); bad == nil && config.Entries[0].Number != 1 {
				t.Errorf("%q was skipped", typo)
			}
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{
		"## \x1b[31mred\n1 4 (G0->G0->G1) tail\a # note\r\n",
		"\ufeff –2 (g08→G0.1→C0 4 1.5K) (G0G1 D* N 2 0)",
		"1 1 R2G4 N R4G5\n1 1 G[0,2..3] N0B.*[A..C] U*",
		"2024 results\u009b\n1 1 (N G0 G1) +10 (N G1 G0)\n1 4 G\x1b G0 G1",
		"\xff\xfe1\x00 \x004\x00",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		config, err := Read("\x1b.cfg", strings.NewReader(text), threeGPUs)
		bad, _ := errors.AsType[Errors](err)
		var shown []string
		for _, report := range slices.Concat(bad, config.Warnings) {
			if report.Line > 0 && (report.Column < 1 || report.Column > utf8.RuneCountInString(report.Text)+1) {
				t.Errorf("%v lies outside %q", report, report.Text)
			}
			shown = append(shown, report.Error(), report.Text, report.Message, strings.Replace(textfile.Excerpt(report.Text, report.Column), "\n", "", 1))
		}
		for _, entry := range config.Entries {
			shown = append(shown, entry.Echo, entry.Test.Line)
			if (entry.Echo == "") == (len(entry.Test.Transfers) == 0) {
				t.Fatalf("line %d is not either an echo or a test", entry.Number)
			}
			if n := len(entry.Test.Transfers); 0 < n && n < 100 {
				checkReadsAs(t, entry.Test.String(), entry.Test.Transfers)
			}
		}
		for _, each := range shown {
			if !utf8.ValidString(each) || strings.ContainsFunc(each, func(r rune) bool { return r != '\t' && unicode.IsControl(r) }) {
				t.Errorf("%q is not safe to print", each)
			}
		}
	})
}
