package config

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/parser"
)

// lineName stands for a file's name in messages about a line on the command line.
const lineName = "cmdline"

// Cmdline is the preset cmdline.
func Cmdline() command.Command {
	return command.Command{
		Name: "cmdline", Summary: "Run one line of a config", Example: `cmdline 64M "1 4 (G0->G0->G1)"`,
		Operands: &command.Operands{Usage: "LINE", Split: splitLine}, Sweeps: true, SpansRanks: true, Title: configTitle, Settings: []settings.Any{settings.Explain},
		Run: func(r *runner.Runner) error {
			config, err := readLine(r)
			return runConfig(r, lineName, config, err)
		},
	}
}

// DryRun is the preset dryrun.
func DryRun() command.Command {
	return command.Command{
		Name: "dryrun", Summary: "List the transfers that a line expands to, checking only its syntax",
		Example:  `dryrun 64M "1 4 (G*->G0->C0)"`,
		Operands: &command.Operands{Usage: "LINE", Split: splitLine}, Sweeps: true, SpansRanks: true, Listing: true,
		Run: listLine,
	}
}

func listLine(r *runner.Runner) error {
	config, err := readLine(r)
	bad, err := parseErrors(r, config, err)
	if err := errors.Join(withExcerpts(bad), err); err != nil {
		return err
	}
	for _, entry := range config.Entries {
		if entry.Echo != "" {
			continue
		}
		record := r.Run(runner.Case{Test: entry.Test, Skip: "dryrun only lists transfers"})
		for i, t := range record.Transfers {
			r.Printf("Transfer %5d: (%s)\n", i, t.Route())
		}
		if entry.Skip != "" {
			r.Print("<none>\n")
			r.Warn(entry.Skip)
		}
	}
	return nil
}

func readLine(r *runner.Runner) (parser.Config, error) {
	config, err := parser.Read(lineName, strings.NewReader(strings.Join(r.Operands, " ")), r.Machine)
	if err != nil && slices.ContainsFunc(r.Operands, func(word string) bool { return strings.HasSuffix(word, "-") }) {
		r.Warn("a shell takes the > of an arrow for a redirection, so put the line in quotes")
	}
	if err != nil && len(r.Operands) == 1 {
		if _, missing := os.Stat(r.Operands[0]); missing == nil {
			r.Warn(fmt.Sprintf("this takes a line, and not a file: transferbench %s runs that, and with --dry-run only checks it", r.Operands[0]))
		}
	}
	// Unlike a stored config, a line that was just typed is refused for a surplus of transfers.
	if i := slices.IndexFunc(config.Warnings, func(w *parser.Error) bool { return w.Surplus }); i >= 0 && err == nil {
		return parser.Config{}, parser.Errors{config.Warnings[i]}
	}
	return config, err
}

var (
	// A line begins with a negative count, or with a count and a number of sub-executors.
	// Editors turn a minus into other dashes.
	lineStart     = regexp.MustCompile(`^\s*(\+?\d+[\s(]+\d|[\p{Pd}−]\d)`)
	advancedStart = regexp.MustCompile(`^\s*[\p{Pd}−]\d`)
	numberWord    = regexp.MustCompile(`^\d[\w.]*$`)
)

// splitLine tells the words of a line from a size before or after it. The line
// may be one argument or many, and both it and the size begin with a digit.
func splitLine(args []string) (line, size []string) {
	if len(args) == 0 {
		return nil, nil
	}
	first, rest := args[0], strings.Join(args[1:], " ")
	hasUnit := numberWord.MatchString(first) && strings.Trim(first, "0123456789") != ""
	if hasUnit || !strings.ContainsAny(first, " \t(") && lineStart.MatchString(rest) {
		return args[1:], args[:1]
	}
	last := len(args) - 1
	if last == 0 || !numberWord.MatchString(args[last]) {
		return args, nil
	}
	// The groups of an advanced line end in numbers of their own.
	if advancedStart.MatchString(first) && last > 1 && !strings.HasSuffix(args[last-1], ")") {
		return args, nil
	}
	return args[:last], args[last:]
}
