package parser

import (
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/alecthomas/participle/v2/lexer"
)

// The kinds of word.
const (
	numberWord lexer.TokenType = lexer.EOF - 1 - iota // begins like a number, whatever follows
	otherWord
	lapsWord // joins the halves of a ping-pong; only its place in a line tells it from a number
)

// A word is a number or a whole source, executor or destination.
type word = lexer.Token

// lex splits a clean line into words. It is written by hand because the meaning of
// a dash depends on what stands before it. It appends to words, and stops once they are too many.
func lex(words []word, clean string) []word {
	for at := 0; at < len(clean) && len(words) <= maxLineWords; {
		start := at
		if isMinus(clean, at) {
			at++
		} else if isSeparator(clean[at]) {
			at++
			continue
		}
		for at < len(clean) && !isSeparator(clean[at]) {
			if clean[at] == '[' && at > start {
				at += listLength(clean[at:])
			} else {
				at++
			}
		}
		next := word{Type: otherWord, Value: clean[start:at], Pos: lexer.Position{Offset: start}}
		if beginsLikeNumber(next.Value) {
			next.Type = numberWord
		}
		words = append(words, next)
	}
	return words
}

func beginsLikeNumber(text string) bool {
	for _, b := range []byte(text) {
		if b != '+' && b != '-' && b != '.' {
			return isDigit(b)
		}
	}
	return false
}

// isMinus reports whether the byte at the offset is the sign of a number, and not
// part of an arrow or a hyphen between two words.
func isMinus(clean string, at int) bool {
	return clean[at] == '-' && at+1 < len(clean) && isDigit(clean[at+1]) &&
		(at == 0 || clean[at-1] == ' ' || clean[at-1] == '(')
}

// listLength returns the length of the list in square brackets that text begins
// with, so that spaces and dashes in it stay in the word. It is 1 for an open list.
func listLength(text string) int {
	if end := 1 + strings.IndexAny(text[1:], "[]()"); text[end] == ']' {
		return end + 1
	}
	return 1
}

// isSeparator reports whether b parts the words of a line. Brackets and arrows are only decoration.
func isSeparator(b byte) bool {
	return b == ' ' || b == '(' || b == ')' || b == '-' || b == '>' || b == ':'
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

// endOf returns the offset just after a word.
func endOf(w word) int { return w.Pos.Offset + len(w.Value) }

// likeSource allows any index, unlike likeLocation: the line is already known not to be prose.
var likeSource = regexp.MustCompile(`(?i)^(R\d+)?(N$|[A-Z][\d*\[])`)

// markLaps finds the words that join the halves of a ping-pong. In an advanced line, a
// number with a plus sign that no transfer follows is still a count or a size.
func markLaps(words []word, advanced bool) {
	first := slices.IndexFunc(words, func(w word) bool { return w.Type == otherWord })
	for i, w := range words {
		if first < 0 || i <= first || w.Value[0] != '+' {
			continue
		}
		last := i == len(words)-1
		if w.Value == "+" || last && !advanced && w.Type == numberWord || !last && likeSource.MatchString(words[i+1].Value) {
			words[i].Type = lapsWord
		}
	}
}

// A wordLexer gives participle the kind of each word, with the word's position in place of its text.
type wordLexer struct {
	words []word
	next  int
}

func (*wordLexer) Symbols() map[string]lexer.TokenType {
	return map[string]lexer.TokenType{"EOF": lexer.EOF, "Number": numberWord, "Word": otherWord, "Laps": lapsWord}
}

func (*wordLexer) Lex(_ string, r io.Reader) (lexer.Lexer, error) {
	clean, err := io.ReadAll(r)
	return &wordLexer{words: lex(nil, string(clean))}, err
}

func (l *wordLexer) Next() (lexer.Token, error) {
	if l.next == len(l.words) {
		return lexer.EOFToken(lexer.Position{}), nil
	}
	token := lexer.Token{Type: l.words[l.next].Type, Value: strconv.Itoa(l.next)}
	l.next++
	return token, nil
}
