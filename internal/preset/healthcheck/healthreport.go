package healthcheck

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-transferbench/transferbench/internal/health"
	"github.com/go-transferbench/transferbench/internal/render/csv"
	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

// verdicts gives what each kind of trouble makes of a machine.
var verdicts = map[health.Trouble]result.Verdict{
	health.Stuck: result.Stuck, health.Corrupt: result.Corrupt,
	health.Slow: result.Degraded, health.LinkDown: result.Degraded, health.NoPeer: result.Degraded, health.Missing: result.Degraded,
	health.Faulted: result.Degraded,
	health.Busy:    result.Incomplete, health.NoMemory: result.Incomplete, health.NoAccess: result.Incomplete,
}

// conclude shows the checks, and hands the diagnosis to the report.
func (x examiner) conclude() {
	lost := map[string]bool{}
	for _, f := range x.Lost() {
		lost[f.Part] = true
	}
	found := x.cluster.Diagnose(func(rank int) bool { return lost[transfer.SeveralRanks.Rank(rank)] })
	d := runner.Diagnosis{Gaps: found.Gaps, Findings: x.lostRanks()}
	for _, f := range found.Findings {
		d.Verdict = max(d.Verdict, verdicts[f.Trouble])
		d.Findings = append(d.Findings, x.finding(f))
	}
	d.Summary = NamedParts(d.Findings)
	for _, warning := range x.cluster.Warnings() {
		x.Warn(warning)
	}
	tasks := x.cluster.Tasks()
	for _, task := range tasks {
		c := checkRecord(task)
		c.Host = x.hosts(task.Rank())
		d.Checks = append(d.Checks, c)
		x.Rows(csv.CheckRow(c))
	}
	if len(d.Checks) > 0 {
		x.Print(x.overview(tasks, d.Checks))
	}
	if coverage := x.cluster.Coverage(); coverage != "" {
		x.Print(coverage + "\n")
	}
	x.Conclude(d)
}

func checkRecord(task health.Task) result.Check {
	j := task.Judge()
	c := result.Check{Name: task.String(), Status: "skipped", Reason: j.Reason, Attempts: []float64{}}
	if rates := ratesOf(j); task.Like().Kind == health.Gemm {
		c.TFLOPS = &rates
	} else {
		c.GBps, c.Attempts, c.ExpectedGBps, c.FloorGBps = rates.Measured, rates.Attempts, rates.Expected, rates.Floor
	}
	if j.Floor > 0 {
		c.Status, c.Reason, c.Basis = "ok", "", j.Basis
	}
	if j.Slow {
		c.Status = "slow"
	}
	return c
}

func ratesOf(j health.Judgement) result.CheckRates {
	rates := result.CheckRates{Attempts: append([]float64{}, j.Attempts...)}
	if j.Rate > 0 {
		rates.Measured = result.Known(j.Rate)
	}
	if j.Floor > 0 {
		rates.Expected, rates.Floor = result.Known(j.Expected), result.Known(j.Floor)
	}
	return rates
}

// hosts names those of some ranks, in a run with several.
func (x examiner) hosts(ranks ...int) string {
	if x.Machine.NumRanks() == 1 {
		return ""
	}
	var names []string
	for _, rank := range ranks {
		names = append(names, x.Machine.Rank(rank).Host)
	}
	return strings.Join(slices.Compact(names), ",")
}

// lostRanks completes the runner's findings of them.
func (x examiner) lostRanks() (findings []result.Finding) {
	for _, f := range x.Lost() {
		rank, _ := strconv.Atoi(strings.TrimPrefix(f.Part, "R"))
		if slices.ContainsFunc(findings, func(known result.Finding) bool { return known.Part == f.Part }) {
			continue
		}
		f.Host, f.Area, f.Reproduce = x.hosts(rank), string(health.WholeRank), x.command([]int{rank}, x.ownArguments()...)
		f.Advice = "Look in the launcher's and the kernel's log on that host for why the process ended or stalled. The run stopped there, so check the other ranks again without it."
		findings = append(findings, f)
	}
	return findings
}

func (x examiner) finding(f health.Finding) result.Finding {
	record := result.Finding{Part: f.Part, Kind: string(f.Trouble), Message: f.Message}
	record.Host, record.Area, record.Evidence, record.Advice = x.hosts(f.Ranks...), string(f.Area), f.Evidence, f.Advice()
	n := x.Machine.Notation()
	for _, gpu := range f.Devices {
		info := x.Machine.Rank(gpu.Rank).GPUs[gpu.Index]
		record.GPUs = append(record.GPUs, result.Identity{Name: n.Mem(gpu), UUID: info.UUID, PCI: info.PCI})
	}
	if f.Worst == nil {
		record.Reproduce = x.command(f.Ranks, x.ownArguments()...)
		return record
	}
	if f.Worst.Like().Kind == health.Gemm {
		// Only all GPUs together, and for as long, get as hot.
		if record.Reproduce = x.command(f.Ranks, x.gemmArguments()...); f.Trouble == health.Slow {
			record.TFLOPS = new(ratesOf(f.Worst.Judge()))
		}
		return record
	}
	test, _ := x.test(f.Repeat)
	first := test.Transfers[0]
	record.Reproduce = x.command([]int{first.Src[0].Rank, first.Dst[0].Rank}, "cmdline", n.Test(test))
	if j := f.Worst.Judge(); f.Trouble == health.Slow {
		record.MeasuredGBps, record.ExpectedGBps, record.Attempts = j.Rate, j.Expected, j.Attempts
	}
	return record
}

// command returns a line to run again. With several ranks, a comment says where those that matter have to be.
func (x examiner) command(ranks []int, args ...string) string {
	line := x.Command(x.Settings, args...)
	if x.Machine.NumRanks() == 1 {
		return line
	}
	line += fmt.Sprintf(" # in a job of %d ranks", x.Machine.NumRanks())
	for _, rank := range slices.Compact(slices.Clone(ranks)) {
		// Quoting keeps a line break in a name from ending the comment.
		line += fmt.Sprintf(", R%d on %q", rank, x.hosts(rank))
	}
	return line
}

// ownArguments repeats the check with the declarations that a finding can rest on.
func (x examiner) ownArguments() []string {
	args := []string{"healthcheck"}
	for _, s := range []settings.Setting[int]{expectGPUs, expectNVLinks, expectNICs, expectNICRate} {
		if s.Given(x.Settings) {
			args = append(args, "--"+s.Describe().Flag(), fmt.Sprint(s.Get(x.Settings)))
		}
	}
	if settings.Transport.Given(x.Settings) {
		args = append(args, "--transport", settings.Transport.Get(x.Settings))
	}
	if baselineFile.Given(x.Settings) {
		args = append(args, "--level", healthLevel.Get(x.Settings), "--baseline", baselineFile.Get(x.Settings))
	}
	return args
}

func (x examiner) gemmArguments() []string {
	args := x.ownArguments()
	if !baselineFile.Given(x.Settings) {
		args = append(args, "--level", healthLevel.Get(x.Settings))
	}
	if limitGemm.Given(x.Settings) {
		args = append(args, "--"+limitGemm.Describe().Flag(), fmt.Sprint(limitGemm.Get(x.Settings)))
	}
	return args
}

// NamedParts names the first few findings in a line short enough for a scheduler to keep.
func NamedParts(findings []result.Finding) string {
	const most = 3
	// These areas say no more than the part does.
	plain := map[health.Area]bool{health.PairLink: true, health.Adapter: true, health.Route: true}
	var parts []string
	for _, f := range findings[:min(len(findings), most)] {
		part := f.Subject() + " " + f.Kind
		if f.Kind == string(health.Slow) && !plain[health.Area(f.Area)] || f.Area == string(health.Driver) {
			part += " (" + f.Area + ")"
		}
		parts = append(parts, part)
	}
	if more := len(findings) - most; more > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(parts, ", ")
}

// overview returns a table with a row for each kind of check and executor, and then
// every attempt at the checks that were measured again.
func (x examiner) overview(tasks []health.Task, checks []result.Check) string {
	var (
		likes    []health.Check
		byLike   = map[health.Check][]result.Check{}
		repeated strings.Builder
	)
	for i, task := range tasks {
		like := task.Like()
		if byLike[like] == nil {
			likes = append(likes, like)
		}
		byLike[like] = append(byLike[like], checks[i])
	}
	table := text.Table{Borders: x.Style().Borders}
	// Each unit has a head of its own.
	slices.SortStableFunc(likes, func(a, b health.Check) int { return cmp.Compare(a.Unit(), b.Unit()) })
	for i, like := range likes {
		if unit := like.Unit(); i == 0 || unit != likes[i-1].Unit() {
			table.Rule()
			table.Row("Check", "By", "Count", "Lowest "+unit, "Highest "+unit, "Result")
			table.Rule()
		}
		var rates []result.Figure
		counts := map[string]int{}
		for _, c := range byLike[like] {
			counts[c.Status]++
			own := c.Rates()
			rates = append(rates, own.Measured)
			if len(own.Attempts) > 1 {
				fmt.Fprintf(&repeated, "Measured again: %s: %s %s, against a floor of %s: %s\n", c.Name, result.Rates(own.Attempts), like.Unit(), own.Floor.Text("%.1f"), c.Status)
			}
		}
		stats := result.Summarise(rates)
		table.Row(string(like.Kind), like.Mover(), fmt.Sprint(len(rates)), stats.Min.Text("%.1f"), stats.Max.Text("%.1f"), outcomeOf(counts))
	}
	table.Rule()
	return table.String() + repeated.String()
}

func outcomeOf(counts map[string]int) string {
	var parts []string
	if counts["slow"] > 0 {
		parts = append(parts, fmt.Sprintf("%d SLOW", counts["slow"]))
	}
	if counts["skipped"] > 0 {
		parts = append(parts, fmt.Sprintf("%d not judged", counts["skipped"]))
	}
	return cmp.Or(strings.Join(parts, ", "), "PASS")
}
