package cluster

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Intent is what a rank was started to do.
type Intent struct {
	// Terms must be as on rank 0, which may have more. They come in stages, and only the first
	// stage that differs is reported: with another version or command, much else differs too.
	Terms [][]Term
	// Problems are why the rank cannot run.
	Problems []string
}

// A Term is one thing that ranks must agree on.
type Term struct{ Name, Value string }

// Bounds on the text of an Intent, which keep a hello within its limit.
const (
	maxValue    = 200
	maxProblem  = 2000
	maxProblems = 20
)

// clipped returns the intent as it is sent and compared.
func (in Intent) clipped() (out Intent) {
	for _, stage := range in.Terms {
		stage = slices.Clone(stage)
		for i := range stage {
			stage[i].Value = clip(stage[i].Value, maxValue)
		}
		out.Terms = append(out.Terms, stage)
	}
	for _, problem := range in.Problems[:min(len(in.Problems), maxProblems)] {
		out.Problems = append(out.Problems, clip(problem, maxProblem))
	}
	return out
}

// clip shortens a text so that it still differs from every other.
func clip(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return fmt.Sprintf("%s... (%s)", strings.ToValidUTF8(text[:most], ""), Digest([]byte(text)))
}

// Digest stands for content that is too long to be the value of a [Term].
func Digest(content []byte) string {
	sum := sha256.Sum256(content)
	return fmt.Sprintf("SHA-256 %x", sum[:8])
}

// differences begins a sentence for each term in which theirs differs, to be ended by the rank's name.
func (in Intent) differences(theirs Intent) (found []string) {
	for i := 0; i < min(len(in.Terms), len(theirs.Terms)) && found == nil; i++ {
		ours := map[string]string{}
		for _, term := range in.Terms[i] {
			ours[term.Name] = term.Value
		}
		for _, term := range theirs.Terms[i] {
			if term.Value != ours[term.Name] {
				found = append(found, difference(term.Name, ours[term.Name], term.Value))
			}
		}
	}
	return found
}

func difference(name, ours, theirs string) string {
	return fmt.Sprintf("the ranks differ in %s: it is %q on R0, but %q on", name, ours, theirs)
}

func sizeDifference(ours, theirs int) string {
	return difference("the number of ranks", fmt.Sprint(ours), fmt.Sprint(theirs))
}

// A ranksByText groups ranks by what they say, so that one mistake on a thousand ranks is one message.
type ranksByText struct {
	texts []string
	ranks map[string][]int
}

func (t *ranksByText) add(rank int, texts ...string) {
	if t.ranks == nil {
		t.ranks = map[string][]int{}
	}
	for _, text := range texts {
		if t.ranks[text] == nil {
			t.texts = append(t.texts, text)
		}
		t.ranks[text] = append(t.ranks[text], rank)
	}
}

// ranksLast returns each text followed by the names of its ranks, and ranksFirst the reverse.
func (t *ranksByText) ranksLast() []string  { return t.lines("%[2]s %[1]s") }
func (t *ranksByText) ranksFirst() []string { return t.lines("on %[1]s: %[2]s") }

func (t *ranksByText) lines(format string) (lines []string) {
	for _, text := range t.texts {
		lines = append(lines, fmt.Sprintf(format, names(t.ranks[text]), text))
	}
	return lines
}

func names(ranks []int) string {
	const most = 8
	var list []string
	for _, rank := range ranks[:min(len(ranks), most)] {
		list = append(list, fmt.Sprint("R", rank))
	}
	if len(ranks) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(list, ", "), len(ranks)-most)
	}
	return strings.Join(list, ", ")
}

func joined(texts []string) error {
	errs := make([]error, len(texts))
	for i, text := range texts {
		errs[i] = errors.New(text)
	}
	return errors.Join(errs...)
}
