package preset

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/internal/plural"
	"github.com/go-transferbench/transferbench/internal/render"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/internal/spelling"
)

// mostSuggestions is as many names as are worth reading. Past that, the help serves better.
const mostSuggestions = 3

// Suggest returns the question whether some of the names were meant, or "". They are the one that is
// spelt nearly as typed, or else the few in which a word begins so. Each is shown after the prefix.
func Suggest(typed, prefix string, names []string) string {
	var meant []string
	for _, name := range names {
		if typed != "" && strings.Contains("-"+name, "-"+typed) && !slices.Contains(meant, prefix+name) {
			meant = append(meant, prefix+name)
		}
	}
	if nearest, ok := spelling.Nearest(typed, names); ok {
		meant = []string{prefix + names[nearest]}
	}
	if len(meant) == 0 || len(meant) > mostSuggestions {
		return ""
	}
	return "did you mean " + strings.Join(meant, " or ") + "?"
}

// Flags returns those of the settings that the preset reads, without their dashes.
func (p Preset) Flags() []string {
	var flags []string
	for _, group := range append(settings.Common(), p.Group()) {
		for _, d := range group.Describe() {
			if d.Flag() != "" {
				flags = append(flags, d.Flag())
			}
		}
	}
	return flags
}

// knownVariables returns the environment variables that any preset reads.
func knownVariables() (names []string) {
	for _, group := range append(settings.Common(), mapped(All(), Preset.Group)...) {
		for _, d := range group.Describe() {
			names = append(names, d.Variables()...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// strayFlagHint says whose flag it is, and which of this preset's may have been meant.
func (p Preset) strayFlagHint(flag string) string {
	owners := slices.DeleteFunc(All(), func(other Preset) bool { return !slices.Contains(other.Flags(), flag) })
	if len(owners) == 0 {
		return ""
	}
	hint := "; it is for " + plural.AndOthers(owners[0].Name, len(owners), "preset")
	if slices.Contains(Config("").Flags(), flag) {
		hint += ", and for a config"
	}
	if question := Suggest(flag, "--", p.Flags()); question != "" {
		hint += "; " + question
	}
	return hint
}

// unexpected returns the error for an argument that the preset has no place for.
func (p Preset) unexpected(arg string) error {
	return fmt.Errorf("unexpected argument %q; %s", arg, p.argumentHint(arg))
}

func (p Preset) argumentHint(arg string) string {
	if _, isPreset := Named(arg); isPreset && p.Listing {
		return fmt.Sprintf("did you mean %s --help?", arg)
	}
	for _, d := range Settable(p.Group()) {
		if slices.Contains(choices(d), arg) {
			return fmt.Sprintf("did you mean --%s %s?", d.Flag(), arg)
		}
	}
	if _, err := render.FormatOfFile(arg); err == nil && filepath.Ext(arg) != render.Text.Extension {
		return fmt.Sprintf("did you mean --output %s?", arg)
	}
	return "the usage is " + p.Usage()
}

// choices returns the words of a setting that takes one of a few, whose range reads "a, b or c".
func choices(d settings.Description) []string {
	words := strings.Split(strings.Replace(d.Range, " or ", ", ", 1), ", ")
	isOther := func(word string) bool { return strings.Trim(word, "abcdefghijklmnopqrstuvwxyz") != "" }
	if slices.ContainsFunc(words, isOther) {
		return nil
	}
	return words
}
