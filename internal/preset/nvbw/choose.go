package nvbw

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
)

// These have no variables, whose names would be in use for other things.
var (
	listCases = settings.Setting[bool]{
		Name: "LIST", Source: settings.FlagOnly, Type: settings.Switch, Default: "0",
		Help: "List the cases, and run none",
	}
	chosenCases = settings.Setting[[]string]{
		Name: "CASE", Source: settings.FlagOnly, Type: settings.List(caseWord), Unset: "all",
		Help: "Run this case, by name or index; repeatable",
	}
	casePrefixes = settings.Setting[[]string]{
		Name: "CASE_PREFIX", Source: settings.FlagOnly, Type: settings.List(caseWord),
		Help: "Run the cases whose names begin so; repeatable",
	}
	caseWord = settings.Type[string]{Range: "a word", Parse: func(text string) (string, bool) { return text, text != "" }}
)

func printCases(r *runner.Runner) {
	var (
		text strings.Builder
		rows [][]string
	)
	text.WriteString("Index, Name:\n\tDescription\n=======================\n")
	for i, c := range testCases() {
		fmt.Fprintf(&text, "%d, %s:\n\t%s.\n\n", i, c.name, c.about)
		rows = append(rows, []string{strconv.Itoa(i), c.name, c.about})
	}
	r.List(text.String(), []string{"index", "name", "description"}, rows)
}

// chooseCases returns the cases that were named, in that order, and then those with a prefix. None comes twice.
func chooseCases(values *settings.Values) ([]testCase, error) {
	all := testCases()
	if !chosenCases.Given(values) && !casePrefixes.Given(values) {
		return all, nil
	}
	var (
		chosen []testCase
		errs   []error
	)
	choose := func(matches func(index int, name string) bool) (found bool) {
		for i, c := range all {
			if matches(i, c.name) {
				found = true
				if !slices.ContainsFunc(chosen, func(earlier testCase) bool { return earlier.name == c.name }) {
					chosen = append(chosen, c)
				}
			}
		}
		return found
	}
	for _, word := range chosenCases.Get(values) {
		if !choose(func(index int, name string) bool { return word == name || word == strconv.Itoa(index) }) {
			errs = append(errs, fmt.Errorf("there is no case %q; %s", word, caseHint(word, all)))
		}
	}
	for _, prefix := range casePrefixes.Get(values) {
		if !choose(func(_ int, name string) bool { return strings.HasPrefix(name, prefix) }) {
			errs = append(errs, fmt.Errorf("no case begins with %q; %s", prefix, caseHint(prefix, all)))
		}
	}
	return chosen, errors.Join(errs...)
}

func caseHint(word string, all []testCase) string {
	if _, err := strconv.Atoi(word); err == nil {
		return fmt.Sprintf("the indices go from 0 to %d", len(all)-1)
	}
	if strings.HasPrefix(word, "multinode") {
		return "nvbw has only the cases for one node"
	}
	hint, best := "nvbw --list names them", 0.5
	for _, c := range all {
		if score := trigramSimilarity(strings.ToLower(word), c.name); score > best {
			hint, best = fmt.Sprintf("did you mean %s?", c.name), score
		}
	}
	return hint
}

// trigramSimilarity is the share of their runs of three letters that two names have in
// common. Unlike a count of edits, it forgives a word that was left out.
func trigramSimilarity(a, b string) float64 {
	const run = 3
	unmatched := map[string]int{}
	for i := 0; i+run <= len(a); i++ {
		unmatched[a[i:i+run]]++
	}
	common := 0
	for i := 0; i+run <= len(b); i++ {
		unmatched[b[i:i+run]]--
		if unmatched[b[i:i+run]] >= 0 {
			common++
		}
	}
	return 2 * float64(common) / float64(len(a)+len(b)-2*(run-1))
}
