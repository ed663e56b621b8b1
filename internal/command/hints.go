package command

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

// maxSuggestions is as many names as are worth reading. Past that, the help serves better.
const maxSuggestions = 3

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
	if len(meant) == 0 || len(meant) > maxSuggestions {
		return ""
	}
	return "did you mean " + strings.Join(meant, " or ") + "?"
}

// Flags returns the flags of the settings that the command reads, without their dashes.
func (c Command) Flags() []string {
	var flags []string
	for _, d := range AllSettings(c) {
		if d.Flag() != "" {
			flags = append(flags, d.Flag())
		}
	}
	return flags
}

// AllSettings returns the common settings, and then those of each of some commands.
func AllSettings(commands ...Command) []settings.Description {
	var list []settings.Description
	for _, group := range settings.Common() {
		list = append(list, group.Describe()...)
	}
	for _, c := range commands {
		list = append(list, c.Group().Describe()...)
	}
	return list
}

// knownVariables returns the environment variables that any of some commands reads.
func knownVariables(all []Command) (names []string) {
	for _, d := range AllSettings(all...) {
		names = append(names, d.Variables()...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// strayFlagHint says whose flag it is, and which of this command's may have been meant.
func (c Command) strayFlagHint(flag string, all []Command) string {
	owners := slices.DeleteFunc(slices.Clone(all), func(other Command) bool { return !slices.Contains(other.Flags(), flag) })
	if len(owners) == 0 {
		return ""
	}
	hint := "; it is for " + plural.AndOthers(owners[0].Name, len(owners), "preset")
	if flag == settings.Explain.Describe().Flag() {
		hint += ", and for a config"
	}
	if question := Suggest(flag, "--", c.Flags()); question != "" {
		hint += "; " + question
	}
	return hint
}

// argumentHint says what may have been meant by an argument that the command has no place for.
func (c Command) argumentHint(arg string, all []Command) string {
	if c.Listing && slices.ContainsFunc(all, func(other Command) bool { return other.Name == arg }) {
		return fmt.Sprintf("did you mean %s --help?", arg)
	}
	for _, d := range Settable(c.Group()) {
		if slices.Contains(choices(d), arg) {
			return fmt.Sprintf("did you mean --%s %s?", d.Flag(), arg)
		}
	}
	if _, err := render.FormatOfFile(arg); err == nil && filepath.Ext(arg) != render.Text.Extension {
		return fmt.Sprintf("did you mean --output %s?", arg)
	}
	return "the usage is " + c.Usage()
}

// choices returns the words of a setting that takes exactly one of a few, unless they are numbers or have digits.
func choices(d settings.Description) []string {
	if d.Repeats || strings.ContainsAny(strings.Join(d.Choices, ""), "0123456789") {
		return nil
	}
	return d.Choices
}
