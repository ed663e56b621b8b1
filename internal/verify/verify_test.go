package verify

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/limits"
	"github.com/go-transferbench/transferbench/transfer"
)

func filled(p Pattern, first uint64, words int) []uint32 {
	out := make([]uint32, words)
	Fill(out, first, &p)
	return out
}

func TestFillFollowsWordAcrossTheFourGigawordLine(t *testing.T) {
	for _, p := range []Pattern{{Key: 7, Count: 1}, {Key: 7, First: 3, Count: 1, Poison: true}, {Key: 7, Count: 3, Summable: true}, {}} {
		const first = 1<<32 - 3000
		for i, word := range filled(p, first, 6000) {
			if want := p.Word(first + uint64(i)); word != want {
				t.Fatalf("%+v: word %d is %#x, want %#x", p, i, word, want)
			}
		}
	}
}

func TestDataDependsOnKeyStreamAndOffset(t *testing.T) {
	p := Pattern{Key: 0x123456789, Count: 1}
	for name, other := range map[string][]uint32{
		"key":          filled(Pattern{Key: 0x987654321, Count: 1}, 0, 1000),
		"stream":       filled(Pattern{Key: p.Key, First: 1, Count: 1}, 0, 1000),
		"offset":       filled(p, 1, 1000),
		"16 GiB later": filled(p, 1<<32, 1000),
	} {
		if tally := Check(other, 0, &p); tally.Wrong != 1000 {
			t.Errorf("with another %s, %d of 1000 words differ", name, tally.Wrong)
		}
	}
}

func TestTheMostSourcesAddExactly(t *testing.T) {
	all := Pattern{Key: 99, Count: limits.MaxEnds, Summable: true}
	for i := range uint64(2000) {
		var exact float64
		for s := range uint32(limits.MaxEnds) {
			term := float64(math.Float32frombits((&Pattern{Key: 99, First: s, Count: 1, Summable: true}).Word(i)))
			exact += term
			if term != math.Trunc(term) || math.Abs(term)*limits.MaxEnds > 1<<24 {
				t.Fatalf("the term %v could be rounded", term)
			}
		}
		if got := float64(math.Float32frombits(all.Word(i))); got != exact {
			t.Fatalf("word %d is %v, want %v", i, got, exact)
		}
	}
}

func TestAnyFlippedBitIsCaught(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 5))
	for range 300 {
		p := Pattern{Key: random.Uint64(), Count: random.Uint32N(4), Summable: true}
		if p.Count == 1 {
			p.Summable = false
		}
		words := filled(p, 0, 1+random.IntN(5000))
		at := random.IntN(len(words))
		words[at] ^= 1 << random.IntN(32)
		if tally := Check(words, 0, &p); tally.Wrong != 1 || tally.First() != uint64(at) || tally.Damage() != transfer.BitFlipped {
			t.Fatalf("%+v, word %d: %+v", p, at, tally)
		}
	}
}

func TestPoisonIsWrongWhateverTheData(t *testing.T) {
	for _, p := range []Pattern{{}, {Count: 1}, {Count: 1, Overlay: Repeat([]byte{0})}, {Count: 2, Overlay: Repeat([]byte{0xFF})}} {
		poison := p
		poison.Poison = true
		if tally := Check(filled(poison, 0, 100), 0, &p); tally.Wrong != 100 || tally.Damage() != transfer.Unwritten {
			t.Errorf("%+v: %+v", p, tally)
		}
	}
}

func TestOnlySumsMayGiveAnotherNaN(t *testing.T) {
	otherNaN := []uint32{0x7FFFFFFF}
	for count, want := range map[uint32]uint64{1: 1, 2: 0} {
		if got := Check(otherNaN, 0, &Pattern{Count: count, Overlay: Repeat([]byte{0xFF})}).Wrong; got != want {
			t.Errorf("with %d sources, %d words are wrong, want %d", count, got, want)
		}
	}
}

func TestFind(t *testing.T) {
	p, other := Pattern{Key: 0xABCDEF0123456789, First: 2, Count: 1}, Pattern{Key: 5, Count: 1}
	for _, want := range []uint64{0, 12345, 1<<32 + 17} {
		if got, ok := Find(filled(p, want, 4), 1<<33, &p); !ok || got != want {
			t.Errorf("found %d (%v), want %d", got, ok, want)
		}
		if got, ok := Find(filled(p, want, 4), 1<<33, &other); ok {
			t.Errorf("found at %d of another pattern", got)
		}
	}
}

func TestCompressibleLines(t *testing.T) {
	percent := []int{10, 15, 20, 25, 30}
	zeroed := []func(b int) bool{
		func(int) bool { return false },
		func(b int) bool { return b%2 == 1 },
		func(b int) bool { return b%4 >= 2 },
		func(b int) bool { return b%8 >= 4 },
		func(b int) bool { return b >= 32 },
	}
	got := make([]int, len(percent))
	for masks := range slices.Chunk(Compressible(percent), lineWords) {
		var keep [lineWords]uint32
		for i, mask := range masks {
			keep[i] = mask.Keep
		}
		for kind, isZero := range zeroed {
			matches := true
			for b, kept := range abi.Cast[byte](keep[:]) {
				matches = matches && isZero(b) == (kept == 0)
			}
			if matches {
				got[kind]++
			}
		}
	}
	if !slices.Equal(got, percent) {
		t.Errorf("the kinds of line are %v, want %v", got, percent)
	}
}

func TestFillFollowsWordUnderOverlays(t *testing.T) {
	for _, overlay := range [][]Mask{nil, {{Keep: 0x81FF81FF, Set: 0x3E013E00}}, {{Keep: 0xFF}, {Set: 7}}} {
		for _, poison := range []bool{false, true} {
			for _, first := range []uint64{3, 1<<32 - 5} {
				p, words := Pattern{Key: 0x123456789ABCDEF, First: 2, Count: 1, Poison: poison, Overlay: overlay}, make([]uint32, 20)
				Fill(words, first, &p)
				for i, got := range words {
					if want := p.Word(first + uint64(i)); got != want {
						t.Fatalf("word %d after %d of %+v is %#x, want %#x", i, first, p, got, want)
					}
				}
			}
		}
	}
}
