package settings

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/internal/spelling"
)

// guardPrefixes begin the variables that guard a verdict or place a process in its job. Without one
// of them a run could pass unchecked, so a misspelling is an error and not a warning.
var guardPrefixes = []string{"EXPECT_", "LIMIT_", "TB_"}

// foreignVariables are spelt nearly like ours, but belong to other programs or to common job scripts.
var foreignVariables = []string{
	"BLOCKSIZE", "BATCH_SIZE", "KERNEL", "LOCAL_ID", "NUM_CPU", "NUM_CPUS", "NUM_GPUS", "NUM_WARPS", "USE_RDMA", "VERBOSE",
	// Containers and service managers pass resource limits under these names.
	"LIMIT_MEMORY", "LIMITS_MEM", "LIMITS_MEMORY", "LIMIT_MEMLOCK", "LIMIT_NICE",
}

// CheckSpelling looks through an environment, as NAME=value, for variables that are near misses of the
// known names. Each becomes an error or a note that suggests the name.
func (v *Values) CheckSpelling(environ, known []string) error {
	// A name of one word, such as STRIDE, resembles too many variables of other programs to count for every preset.
	candidates := slices.DeleteFunc(slices.Clone(known), func(name string) bool {
		return !strings.Contains(name, "_") && (v.byName[name] == nil || !v.byName[name].own)
	})
	var errs []error
	for _, assignment := range slices.Sorted(slices.Values(environ)) {
		typed, value, _ := strings.Cut(assignment, "=")
		if strings.TrimSpace(value) == "" || slices.Contains(known, typed) {
			continue
		}
		meant, ok := intendedVariable(strings.ToUpper(typed), candidates)
		switch {
		case !ok:
		case slices.ContainsFunc(guardPrefixes, func(prefix string) bool { return strings.HasPrefix(meant, prefix) }):
			errs = append(errs, fmt.Errorf("the variable %q is no setting; did you mean %s? If it is for another program, unset it for this one", typed, meant))
		default:
			v.note("the variable %q is no setting and has no effect; did you mean %s?", typed, meant)
		}
	}
	return errors.Join(errs...)
}

// intendedVariable returns the closest known name of which typed is a near miss.
func intendedVariable(typed string, known []string) (meant string, ok bool) {
	if slices.Contains(foreignVariables, typed) {
		return "", false
	}
	typedWords := nameWords(typed)
	for _, name := range known {
		if isNearMiss(typedWords, nameWords(name)) && (!ok || spelling.Distance(typed, name) < spelling.Distance(typed, meant)) {
			meant, ok = name, true
		}
	}
	return meant, ok
}

func nameWords(name string) []string {
	return strings.FieldsFunc(name, func(r rune) bool { return r == '_' || r == '-' })
}

// isNearMiss compares two names word by word. Counting edits over a whole name would take
// GH_TOKEN for TB_TOKEN, and miss TB_MASTER_ADDRESS.
func isNearMiss(typed, name []string) bool {
	if len(typed) == 0 {
		return false
	}
	if len(typed) == len(name) {
		last := len(name) - 1
		return slices.EqualFunc(typed[:last], name[:last], isNearWord) &&
			(isNearWord(typed[last], name[last]) || abbreviates(typed[last], name[last]) || abbreviates(name[last], typed[last]))
	}
	// An underscore may be missing or misplaced.
	if a, b := strings.Join(typed, ""), strings.Join(name, ""); a[0] == b[0] && spelling.Within(a, b, 1) {
		return true
	}
	// Few other programs have variables that begin with EXPECT, so there a whole word may be missing or added.
	if name[0] != "EXPECT" || len(typed) < 2 || !isNearWord(typed[0], name[0]) {
		return false
	}
	return hasWords(typed, name) && len(typed) == len(name)+1 || hasWords(name, typed)
}

// isNearWord allows two edits in a long word, and one in a short word. Two letters, such as TB, must be exact.
func isNearWord(typed, word string) bool {
	const shortest, long = 3, 6
	switch {
	case len(word) < shortest:
		return typed == word
	case max(len(typed), len(word)) >= long:
		return spelling.Within(typed, word, 2)
	}
	return spelling.Within(typed, word, 1)
}

func abbreviates(short, long string) bool { return len(short) >= 3 && strings.HasPrefix(long, short) }

// hasWords reports whether a name has each of the words, or one near it.
func hasWords(name, words []string) bool {
	for _, word := range words {
		if !slices.ContainsFunc(name, func(own string) bool { return isNearWord(own, word) }) {
			return false
		}
	}
	return true
}
