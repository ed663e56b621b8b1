package cli

import (
	"strings"

	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
)

func listingCommands() []Command {
	listing := func(name, summary, example string, run func(*runner.Runner) error) Command {
		return Command{Name: name, Summary: summary, Example: example, Listing: true, SpansRanks: true, Run: run}
	}
	return []Command{
		listing("help", "Print a config that explains the language and runs on this machine", "help > first.cfg", listPrimer),
		listing("presets", "List the presets", "presets --format json", listPresets),
		listing("envvars", "List the settings, with those of every preset", "envvars --format csv", listSettings),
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
