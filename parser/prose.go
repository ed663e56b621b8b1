package parser

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/go-transferbench/transferbench/internal/textfile"
)

// Prose is skipped, so a mistyped test that passed for prose would never run. These
// patterns are looser than the grammar for that reason.
var (
	// likeLocation leaves out indices of three digits, which in prose are products such as H100.
	likeLocation = regexp.MustCompile(`(?i)^(R\d+)?(N|[A-Z](\d\d?(\D.*)?|[*\[].*))$`)
	// likeCounts is a negative count, two counts, or a count with nothing after it.
	likeCounts = regexp.MustCompile(`^[( ]*(-\d+([ (]|$)|\+?\d+($|[ (]+[-+]?\d+([ (]|$)))`)
	// likeProse is two letters, or what begins a comment in another language.
	likeProse = regexp.MustCompile(`^[( ]*(\pL\pL|//|/\*|[;%!])`)
	// foreignComment begins a comment after a test. A semicolon does not, because it may separate two transfers.
	foreignComment = regexp.MustCompile(`//|/\*|[%!]`)
)

// hasContent reports whether a clean line is more than a blank or a rule such as "=====".
func hasContent(clean string) bool {
	return strings.ContainsFunc(clean, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsNumber(r) })
}

// meantAsTest tells a test, right or wrong, from a title or other prose.
func meantAsTest(clean string, words []word) bool {
	switch {
	case likeCounts.MatchString(clean):
		return true
	case likeProse.MatchString(clean):
		return false
	case findTransfer(words) >= 0:
		return true
	}
	// Part of a transfer after a count, unless that reads as in "2 GPUs: G0->G1".
	if len(words) < 3 || words[0].Type != numberWord || likeProse.MatchString(words[1].Value) {
		return false
	}
	return looksLikeLocation(words[2]) && (looksLikeLocation(words[1]) || len(words) > 3 && looksLikeLocation(words[3]))
}

// skippedProse returns the warning for a line that is not a test.
func skippedProse(words []word) *problem {
	if at := findTransfer(words); at >= 0 {
		return omission(problemAt(words[at].Pos.Offset,
			"expected counts before this transfer, or # before a comment, found %s", textfile.Quote(words[0].Value)),
			"the line is skipped")
	}
	return omission(problemAt(0, "expected a test such as %s, or # before a comment", exampleTest), "the line is skipped")
}

func looksLikeLocation(w word) bool { return likeLocation.MatchString(w.Value) }

// beginsWithTransfer reports whether the first three words look like a source, an executor and a destination.
func beginsWithTransfer(words []word) bool {
	if len(words) < 3 {
		return false
	}
	letter := upper(words[1].Value[:1])
	return (letter == "R" || strings.Contains(executorLetters, letter)) &&
		!slices.ContainsFunc(words[:3], func(w word) bool { return !looksLikeLocation(w) })
}

// findTransfer returns the position of the first three words that look like a transfer, or -1.
func findTransfer(words []word) int {
	for i := range words {
		if beginsWithTransfer(words[i:]) {
			return i
		}
	}
	return -1
}
