package cli

import (
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/settings"
)

// Synopsis begins the help and the manual page.
const Synopsis = `Usage:
  transferbench                          Show this and the topology
  transferbench FILE|- [SIZE]            Run a config; --explain says what limits its tests
  transferbench PRESET [SIZE] [ARG...]   Run a preset

SIZE is the bytes in each transfer, such as 64M. The default is 256M, and 0 sweeps from 1K to 512M.
`

// usage returns the short help that comes before the topology.
func usage() string {
	return Synopsis + overview() + "\ntransferbench --help lists the flags and the settings.\n"
}

// help returns the help of the command on the command line, or else of the whole program.
func help(line *commandLine) string {
	if len(line.Args) > 0 {
		if p, ok := Named(line.Args[0]); ok {
			return fmt.Sprintf("Usage: transferbench %s\n\n%s.\n\nExample:\n  transferbench %s\n%s\n%s\n",
				p.Usage(), p.Summary, p.Example, command.SettingsHelp(p.Group())+p.MoreHelp,
				"transferbench --help lists the flags and the settings that every preset has.")
		}
	}
	var flags []string
	for _, flag := range Flags() {
		flags = append(flags, strings.TrimSpace("--"+flag.Name+" "+flag.Placeholder)+"\t"+flag.Help)
	}
	text := Synopsis + overview() + command.Section("Flags, anywhere on the line", flags) +
		"\n" + command.FlagOrVariable
	for _, group := range settings.Common() {
		text += command.SettingsHelp(group)
	}
	return text
}

// version returns the module's version: a tag, or between tags a name that holds the commit.
// It ends in +dirty when the checkout had changes.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return "devel"
}

// versionText is what --version prints. Only a build from a checkout knows its commit.
func versionText() string {
	text := "transferbench " + version() + "\n"
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				text += "commit " + setting.Value + "\n"
			}
		}
	}
	return text
}
