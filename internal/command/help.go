package command

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/go-transferbench/transferbench/internal/settings"
)

// FlagOrVariable introduces a list of settings.
const FlagOrVariable = "Settings can be flags or environment variables, and a flag wins.\n"

// SettingsHelp returns a [Section] with a line for each setting of a group.
func SettingsHelp(group settings.Group) string {
	var rows []string
	for _, d := range Settable(group) {
		flag := ""
		switch {
		case d.Switch && d.Flag() != "":
			flag = "--" + d.Flag() + "[=0]"
		case d.Flag() != "":
			flag = "--" + d.Flag() + " X"
		}
		help := d.Help
		if words := choices(d); words != nil && !strings.Contains(strings.ToLower(help), words[0]) {
			help += ": " + d.Range
		}
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s (default: %s)", flag, strings.Join(d.Variables(), ", "), help, d.DefaultText()))
	}
	return Section(group.Title, rows)
}

// Settable returns the settings of a group that a flag or a variable can change.
func Settable(group settings.Group) []settings.Description {
	return slices.DeleteFunc(group.Describe(), func(d settings.Description) bool { return d.Fixed || d.Source == settings.ArgumentOnly })
}

// Section is a part of the help: a blank line, a title, and rows whose cells are separated by tabs.
func Section(title string, rows []string) string {
	if len(rows) == 0 {
		return ""
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "\n%s:\n  %s\n", title, strings.Join(rows, "\n  "))
	_ = table.Flush() // a strings.Builder cannot fail
	return text.String()
}
