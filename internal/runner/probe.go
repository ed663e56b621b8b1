package runner

import (
	"errors"
	"fmt"

	"github.com/go-transferbench/transferbench/internal/engine/probe"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

// untimedIterations is how often a probe runs when NUM_ITERATIONS is no count that it can take.
const untimedIterations = 3

// Probe is like Run for a measurement that is not a transfer, which takes the place of
// the case's test. The record has a series for each of its quantities.
func (r *Runner) Probe(p probe.Probe, c Case) result.Test {
	description, iterations := p.Describe(), settings.Iterations.Get(r.Settings)
	if iterations < 1 || iterations > probe.MaxIterations {
		r.Warn(fmt.Sprintf("a %s runs from 1 to %d times, so it has %d iterations under %s=%d",
			description.Name, probe.MaxIterations, untimedIterations, settings.Iterations.Name, iterations))
		iterations = untimedIterations
	}
	if r.Options.Load != "" {
		r.Warn(fmt.Sprintf("--%s does not apply to a %s, which runs on an idle GPU", settings.Load.Describe().Flag(), description.Name))
	}
	return r.runJob(probeJob{r, description, probe.Request{
		Probe: p, Warmups: settings.Warmups.Get(r.Settings), Iterations: iterations,
		StallLimit: r.Options.StallLimit,
	}}, c)
}

// A probeJob is the job of a probe.
type probeJob struct {
	*Runner
	description probe.Description
	request     probe.Request
}

func (p probeJob) check() error { return p.request.Check(p.Machine) }

func (p probeJob) brief() string { return p.description.String() }

func (p probeJob) configLine() string { return "# " + p.brief() }

func (probeJob) lineTransfers() []transfer.Transfer { return nil }

func (p probeJob) notRun(status result.Status, reason string) result.Test {
	return result.Probed(p.description, probe.Result{}, status, reason)
}

func (p probeJob) plan() (result.Test, result.Verdict) {
	return p.skip(p, result.DryRun), result.Pass
}

func (p probeJob) measure() (result.Test, result.Verdict) {
	measured, err := Await(p.ctx, p.config.Grace, func() (probe.Result, error) { return p.config.Engine.Probe(p.ctx, p.request) })
	p.warn(measured.Warnings)
	switch {
	case err == nil:
		return result.Probed(p.description, measured, result.OK, ""), result.Pass
	case errors.Is(err, transfer.ErrMismatch):
		p.report.Find(result.Finding{Part: result.ProbePart(p.Machine, p.description), Kind: result.KindCorrupt, Message: err.Error()})
		return p.notRun(result.Failed, err.Error()), result.Corrupt
	case errors.Is(err, transfer.ErrStuck) && result.LostRanks(err) == nil:
		p.report.Find(result.Finding{
			Part: result.ProbePart(p.Machine, p.description), Kind: result.KindStuck,
			Message: fmt.Sprintf("%s never finished", p.description),
		})
		return p.notRun(result.Failed, err.Error()), result.Stuck
	}
	return p.withoutResult(p, err)
}
