package verify

import (
	"bytes"
	"math"
	"math/bits"

	"github.com/go-transferbench/transferbench/internal/abi"
	"github.com/go-transferbench/transferbench/transfer"
)

// scanWords is how many words are generated at a time: few enough to stay in the L1 cache.
const scanWords = 2048

// Tally is what a pass over a buffer found. The GPU's kernels share its layout.
type Tally struct {
	// Wrong counts the words that differ. Unwritten are those of them that hold their
	// poison, and Flipped those that are off by one or two bits.
	Wrong, Unwritten, Flipped uint64
	// NotFirst is the position of the first wrong word, inverted so that the zero Tally is empty.
	NotFirst uint64
	// Sum is the sum of the words written.
	Sum uint64
}

// Add merges the tally of another part of the same buffer.
func (t *Tally) Add(other Tally) {
	t.Wrong += other.Wrong
	t.Unwritten += other.Unwritten
	t.Flipped += other.Flipped
	t.NotFirst = max(t.NotFirst, other.NotFirst)
	t.Sum += other.Sum
}

// First returns the position of the first wrong word.
func (t Tally) First() uint64 { return ^t.NotFirst }

// Damage returns what most of the wrong words look like.
func (t Tally) Damage() transfer.Damage {
	switch other := t.Wrong - t.Unwritten - t.Flipped; max(t.Unwritten, t.Flipped, other) {
	case t.Unwritten:
		return transfer.Unwritten
	case t.Flipped:
		return transfer.BitFlipped
	default:
		return transfer.Misplaced
	}
}

// Fill writes the pattern into words, which begin at position first of their buffer.
func Fill(words []uint32, first uint64, p *Pattern) Tally {
	var tally Tally
	for at := 0; at < len(words); at += scanWords {
		part := words[at:min(at+scanWords, len(words))]
		p.Generate(part, first+uint64(at))
		for _, word := range part {
			tally.Sum += uint64(word)
		}
	}
	return tally
}

// Check compares words, which begin at position first of their buffer, with the pattern.
func Check(words []uint32, first uint64, p *Pattern) Tally {
	var (
		tally   Tally
		scratch [scanWords]uint32
	)
	for at := 0; at < len(words); at += scanWords {
		got := words[at:min(at+scanWords, len(words))]
		want := scratch[:len(got)]
		p.Generate(want, first+uint64(at))
		if bytes.Equal(abi.Cast[byte](got), abi.Cast[byte](want)) {
			continue
		}
		for i := range got {
			// Processors disagree on which NaN a sum gives.
			if got[i] == want[i] || p.Count > 1 && isNaN(got[i]) && isNaN(want[i]) {
				continue
			}
			tally.Wrong++
			tally.NotFirst = max(tally.NotFirst, ^(first + uint64(at+i)))
			switch differing := bits.OnesCount32(got[i] ^ want[i]); {
			case differing == 32:
				tally.Unwritten++
			case differing <= 2:
				tally.Flipped++
			}
		}
	}
	return tally
}

func isNaN(word uint32) bool { return math.IsNaN(float64(math.Float32frombits(word))) }

// Find returns the position, among the first length, at which the pattern holds the
// run of words. It needs at least two words, and can search only default data.
func Find(run []uint32, length uint64, p *Pattern) (position uint64, found bool) {
	if len(run) < 2 || !p.plain() || p.Poison {
		return 0, false
	}
	for base := uint64(0); base < length; base += 1 << 32 {
		add, xor := p.keys(p.First, base)
		position = base + uint64(unscramble(run[0]^xor)-add)
		if position < length && Check(run, position, p).Wrong == 0 {
			return position, true
		}
	}
	return 0, false
}
