package runner

import (
	"errors"
	"fmt"

	"github.com/go-transferbench/transferbench/internal/engine/probe"
	"github.com/go-transferbench/transferbench/internal/report"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

// untimedIterations is how often a probe runs when NUM_ITERATIONS is no count that it can take.
const untimedIterations = 3

// Probe is like Run for a measurement that is not a transfer, which takes the place of
// the case's test. The record has a series for each of its quantities.
func (r *Runner) Probe(p probe.Probe, c Case) report.Test {
	description, iterations := p.Describe(), settings.Iterations.Get(r.Settings)
	if iterations < 1 || iterations > probe.MaxIterations {
		r.Warn(fmt.Sprintf("a %s runs from 1 to %d times, so it has %d iterations under %s=%d",
			description.Name, probe.MaxIterations, untimedIterations, settings.Iterations.Name, iterations))
		iterations = untimedIterations
	}
	if r.Options.Load != "" {
		r.Warn(fmt.Sprintf("--%s does not apply to a %s, which runs on an idle GPU", settings.Load.Describe().Flag(), description.Name))
	}
	return r.conduct(probing{r, description, probe.Request{
		Probe: p, Warmups: settings.Warmups.Get(r.Settings), Iterations: iterations,
		StallLimit: r.Options.StallLimit, Kernels: &r.kernels,
	}}, c)
}

// probing is the job of a probe.
type probing struct {
	*Runner
	description probe.Description
	request     probe.Request
}

func (p probing) check() error { return p.request.Check(p.Machine) }

func (p probing) brief() string { return p.description.String() }

func (p probing) configLine() string { return "# " + p.brief() }

func (probing) lineTransfers() []transfer.Transfer { return nil }

func (p probing) notRun(status report.Status, reason string) report.Test {
	return report.Probed(p.description, probe.Result{}, status, reason)
}

func (p probing) plan() (report.Test, report.Verdict) {
	return p.notRun(report.Skipped, report.DryRun), report.Pass
}

func (p probing) measure() (report.Test, report.Verdict) {
	result, err := Await(p.ctx, p.config.Grace, func() (probe.Result, error) { return p.config.Engine.Probe(p.ctx, p.request) })
	p.warn(result.Warnings)
	switch {
	case err == nil:
		return report.Probed(p.description, result, report.OK, ""), report.Pass
	case errors.Is(err, transfer.ErrMismatch):
		p.report.Find(report.Finding{Part: report.ProbePart(p.Machine, p.description), Kind: report.Corrupt.String(), Message: err.Error()})
		return p.notRun(report.Failed, err.Error()), report.Corrupt
	case errors.Is(err, transfer.ErrStuck) && report.LostRanks(err) == nil:
		p.report.Find(report.Finding{
			Part: report.ProbePart(p.Machine, p.description), Kind: report.Stuck.String(),
			Message: fmt.Sprintf("%s never finished", p.description),
		})
		return p.notRun(report.Failed, err.Error()), report.Stuck
	}
	return p.withoutResult(p, err)
}
