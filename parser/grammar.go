package parser

import (
	"errors"
	"strings"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"

	"github.com/go-transferbench/transferbench/internal/textfile"
)

// The grammar of a line, over the words that lex finds. Brackets and arrows only separate words.
//
// Each field holds the position of a word in the line, or 0 for a missing word. The grammar lets words be
// missing or spare, so that statement.go can say exactly what is wrong. The rules that depend on the
// value of the count are there too: how many transfers follow, and which numbers each one takes.
type (
	// "2 4 (G0->G0->G1) (G1->G1->G0)", or with a negative count "-1 (G0->G0->G1 4 64M)".
	lineSyntax struct {
		Count        int              `parser:"@Number"`
		SubExecutors []int            `parser:"@Number*"`
		Transfers    []transferSyntax `parser:"@@*"`
	}
	// One route, or the two of a ping-pong: "(N->G0->G1) +1000 (N->G1->G0)".
	transferSyntax struct {
		Route routeSyntax  `parser:"@@"`
		Pongs []pongSyntax `parser:"@@*"`
	}
	pongSyntax struct {
		Laps  int          `parser:"@Laps"`
		Spare []int        `parser:"@(Laps | Number)*"`
		Route *routeSyntax `parser:"@@?"`
	}
	routeSyntax struct {
		Src     int   `parser:"@Word"`    // an endSyntax
		Exe     int   `parser:"@Word?"`   // an executorSyntax
		Dst     int   `parser:"@Word?"`   // an endSyntax
		Numbers []int `parser:"@Number*"` // the sub-executors, then the size
	}
)

// The grammar inside one word, which is in upper case by now. Only N may go without
// an index; location.go checks that, and which letters exist.
type (
	endSyntax struct {
		Locations []locationSyntax `parser:"@@+"`
	}
	locationSyntax struct {
		Pos    lexer.Position
		Rank   *indexSyntax `parser:"('R' @@)?"`
		Letter lexer.Token  `parser:"@Letter"`
		Index  *indexSyntax `parser:"@@?"`
	}
	executorSyntax struct {
		Location locationSyntax `parser:"@@"`
		Slot     *slotSyntax    `parser:"@@?"`
		Sub      *indexSyntax   `parser:"('.' @@"`
		SubSlot  *slotSyntax    `parser:"  @@?)?"`
	}
	indexSyntax struct {
		Pos  lexer.Position
		One  lexer.Token `parser:"  @Digits"`
		Many *manySyntax `parser:"| @@"`
	}
	slotSyntax struct {
		Pos  lexer.Position
		One  lexer.Token `parser:"  @Letter"`
		Many *manySyntax `parser:"| @@"`
	}
	manySyntax struct {
		All   bool         `parser:"  @'*'"`
		Items []itemSyntax `parser:"| '[' @@ (',' @@)* ']'"`
	}
	itemSyntax struct {
		First lexer.Token `parser:"@(Digits | Letter)"`
		Last  lexer.Token `parser:"('..' @(Digits | Letter))?"`
	}
)

var (
	locationLexer = lexer.MustSimple([]lexer.SimpleRule{
		{Name: "Digits", Pattern: `[0-9]+`},
		{Name: "Letter", Pattern: `[A-Z]`},
		{Name: "space", Pattern: ` `}, // only a list can hold one; the lower-case name drops it
		{Name: "Other", Pattern: `\.\.|.`},
	})
	lineGrammar     = participle.MustBuild[lineSyntax](participle.Lexer(&wordLexer{}), participle.UseLookahead(0))
	endGrammar      = participle.MustBuild[endSyntax](participle.Lexer(locationLexer), participle.UseLookahead(0))
	executorGrammar = participle.MustBuild[executorSyntax](participle.Lexer(locationLexer), participle.UseLookahead(0))
)

// A syntaxCache remembers the syntax of lines by the kinds of their words, which are all that it depends on.
// Most lines of a config are alike in that, and the grammar costs many times more than the rest of a line.
type syntaxCache struct {
	byKinds map[string]*lineSyntax
	// words counts those of the lines in the cache, and kinds is reused for each key.
	words int
	kinds []byte
}

// parse returns the syntax of words that begin with a number. It is shared and must not be changed.
func (c *syntaxCache) parse(words []word) (*lineSyntax, error) {
	c.kinds = c.kinds[:0]
	for _, w := range words {
		c.kinds = append(c.kinds, byte(w.Type))
	}
	if syntax, ok := c.byKinds[string(c.kinds)]; ok {
		return syntax, nil
	}
	tokens, err := lexer.Upgrade(&wordLexer{words: words})
	if err != nil {
		return nil, err
	}
	syntax, err := lineGrammar.ParseFromLexer(tokens)
	if err != nil {
		return nil, err
	}
	if c.byKinds == nil || c.words+len(words) > maxLineWords {
		c.byKinds, c.words = map[string]*lineSyntax{}, 0
	}
	c.byKinds[string(c.kinds)] = syntax
	c.words += len(words)
	return syntax, nil
}

// parseWord applies a grammar to a word. It words a failure by what came before it,
// since participle's own messages name grammar rules. what describes the whole word.
func parseWord[Syntax any](grammar *participle.Parser[Syntax], text, what string) (*Syntax, *problem) {
	syntax, err := grammar.ParseString("", upper(text))
	if err == nil {
		return syntax, nil
	}
	at := 0
	if failure, ok := errors.AsType[participle.Error](err); ok {
		at = failure.Position().Offset
	}
	before := strings.TrimRight(upper(text[:at]), " ")
	endsIn := func(suffix string) bool { return strings.HasSuffix(before, suffix) }
	inList := strings.LastIndex(before, "[") > strings.LastIndex(before, "]")
	switch {
	case inList && (endsIn("[") || endsIn(",") || endsIn("..")):
		return nil, expectedIn(text, at, "a list item such as 2 or 0..3")
	case inList:
		return nil, expectedIn(text, at, `",", ".." or "]" in the list, as in [0,2..4]`)
	case endsIn("."):
		return nil, expectedIn(text, at, "a subindex after the dot")
	case endsIn("R"):
		return nil, expectedIn(text, at, "a rank after R, as in R0G1")
	}
	return nil, problemAt(at, "expected %s, found %s", what, textfile.Quote(text))
}

// expectedIn reports that something is missing at an offset in a word.
func expectedIn(text string, at int, what string) *problem {
	if at >= len(text) {
		return problemAt(at, "expected %s, found the end of %s", what, textfile.Quote(text))
	}
	return problemAt(at, "expected %s, found %s", what, textfile.Quote(text[at:]))
}

// upper changes only ASCII letters, so offsets hold and no other letter turns into one.
func upper(text string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' {
			return r - 'a' + 'A'
		}
		return r
	}, text)
}
