// Package cli is the transferbench command: flags, signals, files and exit codes.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/go-transferbench/transferbench/internal/cluster"
	"github.com/go-transferbench/transferbench/internal/compare"
	"github.com/go-transferbench/transferbench/internal/preset"
	"github.com/go-transferbench/transferbench/internal/report"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/transfer"
)

// exitCannotRun is the exit code for bad input, and for results that could not be written.
const exitCannotRun = int(report.Incomplete)

// Main runs the command with the process's streams and environment, and returns
// its exit code. Args leaves out the program's name.
func Main(args []string) int {
	// A closed pipe must be an error to handle, since files may be left to write.
	signal.Ignore(syscall.SIGPIPE)
	line, err := parseFlags(preset.Respell(args))
	switch {
	case err != nil:
		line = placeFlags(args)
	case line.Help:
		return say(help(line))
	case line.Version:
		return say(versionText())
	}
	r := newRequest(line)
	var outputs *outputs
	if err == nil {
		outputs, err = openOutputs(line, !r.follows())
	}
	r.err = cmp.Or(err, r.err)
	limit := time.Duration(line.Timeout)
	switch {
	case r.follows():
		return follow(watch(limit), r)
	case r.joins() && err != nil:
		return refuseJob(watch(limit), r)
	case err != nil:
		return refuse(err)
	}
	return run(watch(limit), r, outputs)
}

// refuse reports an error that leaves nowhere to write a result.
func refuse(err error) int {
	for _, each := range flatten(err) {
		report.NewConsole(os.Stderr, 0).Error(each.Error())
	}
	return exitCannotRun
}

// giveUp is refuse for a rank of a job, which a lost rank or an interruption may have stopped.
func giveUp(err error) int {
	code := exitCannotRun
	for _, each := range flatten(err) {
		var stop *interruption
		if errors.As(each, &stop) {
			each, code = fmt.Errorf("the run was %w", stop), max(code, stop.exitCode)
		} else if errors.Is(each, transfer.ErrStuck) {
			code = max(code, cluster.ExitLost)
		}
		refuse(each)
	}
	return code
}

func say(text string) int {
	if _, err := io.WriteString(os.Stdout, text); err != nil {
		return refuse(err)
	}
	return 0
}

// run does what the command line asks. Whatever goes wrong from here on, every
// output gets a result, so that an older file is never taken for this run's.
func run(ctx context.Context, r *request, outputs *outputs) int {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	line, p, values, operands, err := r.line, r.preset, r.values, r.operands, r.err
	dryRun := line.DryRun && !p.Listing
	ownCSV := p.OwnCSV && !dryRun
	layout := report.Layout{Title: p.Title, Bare: p.Listing, Offline: p.Offline != nil, Columns: report.TransferColumns()}
	if ownCSV {
		layout.Columns = p.Columns
	}
	host, _ := os.Hostname() // the engine's name for the host replaces it
	w := report.NewWriter(
		report.Document{
			Host: host, Simulated: line.Simulate != "", Version: version(), Job: r.joins() || line.Ranks > 1,
			Command: p.Name, DryRun: dryRun || p.Name == "dryrun", Started: time.Now().UTC().Truncate(time.Second),
		},
		layout, values, report.NewConsole(&impatient{ctx: ctx, to: os.Stderr}, statusWidth()), outputs.list(ctx, values))
	for _, note := range values.Notes() {
		w.Warn(note)
	}

	others := &followers{cancel: cancel}
	if r.joins() {
		err = others.gather(ctx, r, w.Console)
	}
	var m *machine
	if err == nil && p.Offline != nil {
		err = runOffline(ctx, line, p, values, operands, w)
	} else if err == nil {
		m, err = openMachine(ctx, r, others, w)
	}
	if m != nil {
		err = runPreset(line, p, runner.New(ctx, runner.Config{
			Engine: m.engine, Machine: m.topology, Facts: m.facts, RankFacts: m.rankFacts,
			Settings: values, Operands: operands, Program: line.program(), Stdin: os.Stdin,
			Report: w, DryRun: dryRun, OwnCSV: ownCSV, Grace: runner.Grace,
		}))
		m.describe(w)
	}
	code := conclude(ctx, w, err, others.settle(ctx))
	if !outputs.close(w) {
		code = max(code, exitCannotRun)
	}
	others.release(code)
	// After a stuck transfer or an interruption, the driver may never let go.
	if m != nil && w.Doc.Verdict != report.Stuck && ctx.Err() == nil {
		m.close(ctx, w.Console)
	}
	return code
}

func runPreset(line *commandLine, p preset.Preset, r *runner.Runner) error {
	defer r.Close()
	if err := dumpTests(line, p, r); err != nil {
		return err
	}
	var outliers compare.Outliers
	if !p.Standard {
		r.Observe(func(test report.Test) { outliers.Add(r.MachineRecord(), test) })
	}
	if err := p.Run(r); err != nil || p.Listing {
		return err
	}
	if !p.Standard {
		r.ConcludeUnjudged(outliers.Find(r.MachineRecord()))
	}
	r.WarnOfUnshown()
	return r.NothingRan()
}

// conclude settles the verdict, and returns the exit code that goes with it.
func conclude(ctx context.Context, w *report.Writer, err error, lost []*transfer.LostRank) int {
	var stop *interruption
	interrupted := errors.As(context.Cause(ctx), &stop)
	for _, each := range flatten(err) {
		if !interrupted || !errors.Is(each, stop) {
			w.Fail(report.Incomplete, each.Error())
		}
	}
	for _, rank := range lost {
		w.Fail(report.Stuck, rank.Error())
		w.Find(report.LostRanks(rank)[0])
		// The code of a lost job does not depend on the preset: a rank that has lost rank 0 has no other.
		w.ExitCode = 0
	}
	if !interrupted {
		return cmp.Or(w.ExitCode, int(w.Doc.Verdict))
	}
	w.Fail(stop.verdict, fmt.Sprintf("The run was %s", stop))
	if stop.verdict == report.Stuck {
		return cmp.Or(w.ExitCode, stop.exitCode)
	}
	return stop.exitCode
}

// flatten takes apart what errors.Join put together.
func flatten(err error) []error {
	if err == nil {
		return nil
	}
	joined, ok := err.(interface{ Unwrap() []error })
	// An error that wraps several with words of its own stays whole.
	if !ok || errors.Join(joined.Unwrap()...).Error() != err.Error() {
		return []error{err}
	}
	var all []error
	for _, each := range joined.Unwrap() {
		all = append(all, flatten(each)...)
	}
	return all
}

// statusWidth returns the width of the terminal on stderr, or 0 when there is none.
func statusWidth() int {
	width, _, err := term.GetSize(int(os.Stderr.Fd()))
	switch {
	case err != nil || os.Getenv("TERM") == "dumb":
		return 0
	case width == 0:
		// A terminal whose size was never set.
		return 80
	}
	return width
}
