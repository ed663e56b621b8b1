package parser

import (
	"math"
	"strings"

	"github.com/alecthomas/participle/v2/lexer"

	"github.com/go-transferbench/transferbench/internal/limits"
	"github.com/go-transferbench/transferbench/internal/textfile"
	"github.com/go-transferbench/transferbench/transfer"
)

const (
	memoryLetters   = "CPBDKHGFUMN"
	executorLetters = "CGDBTINE"
	nullLetter      = 'N'
	maxIndex        = math.MaxInt32 - 1
)

// A field is a rank, index or slot as written. The zero field was left out.
type field struct {
	wildcard bool
	values   set
}

func (f field) written() bool { return f.wildcard || f.values != nil }

// A location is a letter with its rank and index, for memory or an executor.
type location struct {
	offset      int // in its word
	letter      byte
	rank, index field
}

// An end is the sources or the destinations of a transfer. A null end has none.
type end struct{ locations []location }

func (e *end) offsetOf(position int) int {
	if position < 0 || position >= len(e.locations) {
		return 0
	}
	return e.locations[position].offset
}

func (e *end) isOneGPU() bool {
	return len(e.locations) == 1 && transfer.MemKind(e.locations[0].letter).IndexesGPU()
}

// An executor is the middle word of a transfer.
type executor struct {
	location
	slot, sub, subSlot field
	// fromEnds marks a lone N, which takes its rank and indices from the ends.
	fromEnds bool
}

// A memo parses each distinct word once: a config repeats few, and the
// location grammar costs more than the rest of a line.
type memo[T any] struct {
	parse func(text string) (*T, *problem)
	known map[string]*T
}

func newMemo[T any](parse func(string) (*T, *problem)) memo[T] {
	return memo[T]{parse: parse, known: map[string]*T{}}
}

// read returns the meaning of a word, which is shared and must not be changed.
func (m memo[T]) read(w word) (*T, *problem) {
	if meaning, ok := m.known[w.Value]; ok {
		return meaning, nil
	}
	if len(w.Value) > maxWordBytes {
		return nil, pastLimit(w.Pos.Offset, "the word is longer than %d bytes, which is the limit", maxWordBytes)
	}
	meaning, bad := m.parse(w.Value)
	if bad != nil {
		bad.offset += w.Pos.Offset
		return nil, bad
	}
	m.known[w.Value] = meaning
	return meaning, nil
}

func parseEnd(text string) (*end, *problem) {
	syntax, bad := parseWord(endGrammar, text, "memory such as G0, C1, G0G1 or N")
	if bad != nil {
		return nil, bad
	}
	var locations []location
	null := -1
	for _, each := range syntax.Locations {
		if each.Letter.Value == "S" && each.Index != nil {
			return nil, problemAt(each.Letter.Pos.Offset, "memory S (storage) is not supported")
		}
		l, bad := readLocation(text, each, "a memory letter", memoryLetters)
		switch {
		case bad != nil:
			return nil, bad
		case l.letter == nullLetter:
			null = l.offset
		case len(locations) == limits.MaxEnds:
			return nil, pastLimit(l.offset, "expected at most %d sources or destinations, found more", limits.MaxEnds)
		default:
			locations = append(locations, l)
		}
	}
	// Some versions of TransferBench drop the N, and others the locations after it.
	if null >= 0 && len(locations) > 0 {
		return nil, problemAt(null, "expected N (no memory) on its own, found it joined to other memory in %s", textfile.Quote(text))
	}
	return &end{locations}, nil
}

func parseExecutor(text string) (*executor, *problem) {
	syntax, bad := parseWord(executorGrammar, text, "one executor, such as G0, D1 or C0")
	if bad != nil {
		return nil, bad
	}
	letter := syntax.Location.Letter
	if letter.Value == "F" && syntax.Location.Index != nil {
		return nil, problemAt(letter.Pos.Offset, "executor F (storage I/O) is not supported")
	}
	var exe executor
	if exe.location, bad = readLocation(text, syntax.Location, "an executor letter", executorLetters); bad != nil {
		return nil, bad
	}
	if exe.fromEnds = !exe.index.written(); exe.fromEnds && len(text) > 1 {
		return nil, expectedIn(text, endOf(letter), "a GPU's index after N, as in N0.1")
	}
	if exe.slot, bad = syntax.Slot.field(text, exe.letter); bad != nil {
		return nil, bad
	}
	if exe.sub, bad = syntax.Sub.field(); bad != nil {
		return nil, bad
	}
	if exe.subSlot, bad = syntax.SubSlot.field(text, exe.letter); bad != nil {
		return nil, bad
	}
	return &exe, nil
}

// readLocation checks a location whose letter must be among letters.
func readLocation(text string, syntax locationSyntax, what, letters string) (l location, bad *problem) {
	l.offset, l.letter = syntax.Pos.Offset, syntax.Letter.Value[0]
	if !strings.Contains(letters, syntax.Letter.Value) {
		return l, expectedIn(text, syntax.Letter.Pos.Offset, what+" ("+strings.Join(strings.Split(letters, ""), " ")+")")
	}
	if syntax.Index == nil && l.letter != nullLetter {
		return l, expectedIn(text, endOf(syntax.Letter), "an index after "+syntax.Letter.Value)
	}
	if l.rank, bad = syntax.Rank.field(); bad != nil {
		return l, bad
	}
	l.index, bad = syntax.Index.field()
	return l, bad
}

func (s *indexSyntax) field() (field, *problem) {
	if s == nil {
		return field{}, nil
	}
	return readField(s.One, s.Many, func(t lexer.Token) (int, *problem) { return readNumber(t, "an index", maxIndex) })
}

func (s *slotSyntax) field(text string, letter byte) (field, *problem) {
	if s == nil {
		return field{}, nil
	}
	if transfer.ExeKind(letter) != transfer.NearestNIC {
		return field{}, expectedIn(text, s.Pos.Offset, "nothing after the index (only executor N takes a slot)")
	}
	return readField(s.One, s.Many, func(t lexer.Token) (int, *problem) {
		if isDigit(t.Value[0]) {
			return 0, problemAt(t.Pos.Offset, "expected a slot from A to Z, found %s", textfile.Quote(t.Value))
		}
		return int(t.Value[0] - 'A'), nil
	})
}

// readField reads one value, or a wildcard or list where many is set.
func readField(one lexer.Token, many *manySyntax, value func(lexer.Token) (int, *problem)) (field, *problem) {
	if many == nil {
		many = &manySyntax{Items: []itemSyntax{{First: one}}}
	}
	spans := make([]span, len(many.Items))
	for i, item := range many.Items {
		first, bad := value(item.First)
		if bad != nil {
			return field{}, bad
		}
		last := first
		if item.Last.Value != "" {
			if last, bad = value(item.Last); bad != nil {
				return field{}, bad
			}
			if last <= first {
				return field{}, problemAt(item.Last.Pos.Offset, "expected the range to end above its start, found %s",
					textfile.Quote(item.First.Value+".."+item.Last.Value))
			}
		}
		spans[i] = span{first, last}
	}
	return field{wildcard: many.All, values: union(spans)}, nil
}
