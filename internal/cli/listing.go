package cli

import (
	"strings"

	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
)

func listingCommands() []Command {
	return []Command{
		{Name: "help", Summary: "Print a config that explains the language and runs on this machine", Example: "help > first.cfg", Listing: true, SpansRanks: true, Run: listPrimer},
		{Name: "presets", Summary: "List the presets", Example: "presets --format json", Listing: true, SpansRanks: true, Run: listPresets},
		{Name: "envvars", Summary: "List the settings, with those of every preset", Example: "envvars --format csv", Listing: true, SpansRanks: true, Run: listSettings},
	}
}

func listPresets(r *runner.Runner) error {
	var rows [][]string
	for _, p := range Commands() {
		rows = append(rows, []string{p.Name, p.Usage(), p.Summary, p.Example})
	}
	text := overview() + "\ntransferbench PRESET --help shows a preset's settings and an example.\n"
	r.List(text[1:], []string{"name", "usage", "summary", "example"}, rows)
	return nil
}

func listSettings(r *runner.Runner) error {
	var text strings.Builder
	var rows [][]string
	add := func(preset string, group settings.Group) {
		text.WriteString(command.SettingsHelp(group))
		for _, d := range command.Settable(group) {
			rows = append(rows, []string{strings.Join(d.Variables(), " "), d.Flag(), preset, d.DefaultText(), d.Range, d.Help})
		}
	}
	for _, group := range settings.Common() {
		add("", group)
	}
	for _, p := range Commands() {
		add(p.Name, p.Group())
	}
	r.List(command.FlagOrVariable+text.String(), []string{"variable", "flag", "preset", "default", "range", "meaning"}, rows)
	return nil
}

// overview returns a section of the help with a line for each command.
func overview() string {
	var rows []string
	for _, p := range Commands() {
		rows = append(rows, p.Name+"\t"+p.Summary)
	}
	return command.Section("Presets", rows)
}
