// Package config runs the tests that a user writes, in a file or on the command line.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/render"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/internal/textfile"
	"github.com/go-transferbench/transferbench/parser"
	"github.com/go-transferbench/transferbench/transfer"
)

const configTitle = "Config"

const (
	// readingGC is the garbage collector's percentage while a config is read.
	readingGC = 60
	// maxRefusals is the most lines that are reported as unable to run.
	maxRefusals = 1000
)

// File runs the config file at path, or standard input for "-".
func File(path string) command.Command {
	run := func(r *runner.Runner) error {
		name := path
		if path == "-" {
			name = "stdin"
		}
		// Opening or reading a pipe blocks until somebody writes to it.
		config, err := runner.Await(r.Context(), 0, func() (parser.Config, error) {
			// Nothing is being timed, and with lazy collection a wrong file would take several times its size.
			defer debug.SetGCPercent(debug.SetGCPercent(readingGC))
			if path == "-" {
				return parser.Read(name, r.Stdin, r.Machine)
			}
			file, err := os.Open(path)
			if err != nil {
				return parser.Config{}, err
			}
			config, err := parser.Read(name, file, r.Machine)
			return config, cmp.Or(err, file.Close())
		})
		if err != nil && filepath.Ext(path) == render.JSON.Extension {
			r.Warn(fmt.Sprintf("%s is read as a config; report %[1]s shows a saved result", path))
		}
		return runConfig(r, name, config, err)
	}
	return command.Command{Name: command.ConfigName, Sweeps: true, SpansRanks: true, Title: configTitle, Settings: []settings.Any{settings.Explain}, Run: run}
}

// runConfig runs what parser.Read returned, unless some line of it cannot run.
func runConfig(r *runner.Runner, name string, config parser.Config, readErr error) error {
	bad, err := parseErrors(r, config, readErr)
	if err != nil {
		return err
	}
	if err := withExcerpts(append(bad, refusals(r, config)...)); err != nil {
		return err
	}
	for _, entry := range config.Entries {
		if entry.Echo == "" {
			runEntry(r, name, entry)
		} else if !r.Stopped() {
			r.Print(entry.Echo + "\n")
		}
	}
	return nil
}

// parseErrors gives the parser's warnings, and tells its bad lines from a failure to read.
func parseErrors(r *runner.Runner, config parser.Config, readErr error) (parser.Errors, error) {
	for _, warning := range config.Warnings {
		if warning.Surplus {
			// Stored configs have such lines and must still open, so the tests run, but the run cannot pass.
			r.Fail(withExcerpts(parser.Errors{warning}))
		} else {
			r.Warn(warning.Error())
		}
	}
	if config.DriverFailed {
		r.GPUsLeftOut()
	}
	var bad parser.Errors
	if errors.As(readErr, &bad) {
		return bad, nil
	}
	return nil, readErr
}

// refusals checks every test against the machine, and counts them for the status line.
func refusals(r *runner.Runner, config parser.Config) parser.Errors {
	var refused parser.Errors
	sizes := r.Settings.Sizes()
	sizeCount := sizes.Count()
	r.Options.Bytes = sizes.First()
	for _, entry := range config.Entries {
		switch {
		case takesSize(entry.Test):
			r.Expect(sizeCount)
		case entry.Echo == "":
			r.Expect(1)
		}
		if len(entry.Test.Transfers) == 0 {
			continue
		}
		if err := r.Check(entry.Test); err != nil {
			// An error that names no transfer is put at the start of the line.
			refusal := &transfer.Refusal{Transfer: -1, Reason: err.Error()}
			errors.As(err, &refusal)
			if len(refused) == maxRefusals {
				reason := fmt.Sprintf("more than %d lines cannot run, so the rest was not checked", maxRefusals)
				return append(refused, entry.Locate(&transfer.Refusal{Transfer: -1, Reason: reason}))
			}
			refused = append(refused, entry.Locate(refusal))
		}
	}
	return refused
}

// withExcerpts returns an error for each bad line, in the order of the file, with a caret under the place.
func withExcerpts(bad parser.Errors) error {
	slices.SortStableFunc(bad, func(a, b *parser.Error) int { return cmp.Compare(a.Line, b.Line) })
	errs := make([]error, len(bad))
	for i, each := range bad {
		errs[i] = each
		if excerpt := textfile.Excerpt(each.Text, each.Column); excerpt != "" {
			errs[i] = fmt.Errorf("%w\n    %s", each, strings.ReplaceAll(excerpt, "\n", "\n    "))
		}
	}
	return errors.Join(errs...)
}

// takesSize reports whether the size on the command line matters to a test.
func takesSize(test transfer.Test) bool {
	return slices.ContainsFunc(test.Transfers, func(t transfer.Transfer) bool { return t.Bytes == 0 && t.Pong == nil })
}

// runEntry runs a line at each size. Once the run has stopped, the rest of its sweep
// is recorded as one skipped test, and the text leaves that to the verdict line.
func runEntry(r *runner.Runner, name string, entry parser.Entry) {
	c := runner.Case{Test: entry.Test, Source: fmt.Sprintf("%s:%d", name, entry.Number), Skip: entry.Skip, Explain: settings.Explain.Get(r.Settings)}
	for r.Options.Bytes = range r.Settings.Sizes().All() {
		stopped := r.Stopped()
		record := r.Run(c)
		if !stopped {
			r.Show(record)
		}
		if stopped || !takesSize(entry.Test) {
			return
		}
	}
}
