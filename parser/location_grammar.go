package parser

import (
	"errors"
	"strings"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"

	"github.com/go-transferbench/transferbench/internal/textfile"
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
	endGrammar      = participle.MustBuild[endSyntax](participle.Lexer(locationLexer), participle.UseLookahead(0))
	executorGrammar = participle.MustBuild[executorSyntax](participle.Lexer(locationLexer), participle.UseLookahead(0))
)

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
