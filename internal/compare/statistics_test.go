package compare

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unique"

	"github.com/go-transferbench/transferbench/internal/diagnose"
	"github.com/go-transferbench/transferbench/internal/health"
	"github.com/go-transferbench/transferbench/internal/result"
)

const threshold = 0.03

// noisyRun returns as many measurements as a health check of eight GPUs has, with the first at a share of its rate.
func noisyRun(dice *rand.Rand, samples int, noise, share float64) (measurements []measurement) {
	for i := range 192 {
		f := measurement{metric: metric{name: fmt.Sprint("figure ", i), unit: result.GBPerSecond, component: diagnose.Component{Area: result.AreaHostLink, Part: result.PartOf(result.Location{}.GPU(i))}}}
		for range samples {
			f.samples = append(f.samples, 50*share*math.Exp(noise*dice.NormFloat64()))
		}
		measurements, share = append(measurements, f), 1
	}
	return measurements
}

func changed(comparisons []comparison) (names []string) {
	for _, r := range comparisons {
		if r.outcome == result.Worse || r.outcome == result.Better {
			names = append(names, r.name+" "+string(r.outcome))
		}
	}
	return names
}

func TestHealthyRunsAreEqualAndATenthShows(t *testing.T) {
	dice := rand.New(rand.NewPCG(1, 2))
	const trials = 300
	alarms, misses := 0, 0
	for range trials {
		var j Judgement
		before := noisyRun(dice, health.Prolog.Iterations, 0.03, 1)
		if len(changed(j.test(before, noisyRun(dice, health.Prolog.Iterations, 0.03, 1), threshold))) > 0 || j.Verdict != result.Pass {
			alarms++
		}
		if !slices.Contains(changed(j.test(before, noisyRun(dice, health.Prolog.Iterations, 0.03, 0.9), threshold)), "figure 0 worse") {
			misses++
		}
	}
	if alarms > trials/100 || misses > trials/100 {
		t.Errorf("%d false alarms and %d misses in %d trials", alarms, misses, trials)
	}
}

func TestAChangeMustExceedBothTheNoiseAndTheThreshold(t *testing.T) {
	for _, c := range []struct {
		noise, share float64
		unit         result.Unit
		want         result.Outcome
	}{
		{0, 1, result.GBPerSecond, result.Same},
		{0, 0.975, result.GBPerSecond, result.Same},
		{0, 0.965, result.GBPerSecond, result.Worse},
		{0, 1.1, result.GBPerSecond, result.Better},
		{0, 1.1, "us", result.Worse},
		{0, 0.9, "us", result.Better},
		{0.5, 0.8, result.GBPerSecond, result.Noisy},
	} {
		dice := rand.New(rand.NewPCG(3, 4))
		before, after := noisyRun(dice, 20, c.noise, 1)[:1], noisyRun(dice, 20, c.noise, c.share)[:1]
		before[0].unit = c.unit
		if got := new(Judgement).test(before, after, threshold)[0].outcome; got != c.want {
			t.Errorf("%+v is %s", c, got)
		}
	}
}

func TestFewSamplesShowALossAndRaiseNoFalseAlarm(t *testing.T) {
	const trials = 100
	for _, c := range []struct {
		samples      int
		noise, share float64
		// wild is the noise of every tenth measurement, as of small transfers among large ones.
		wild float64
	}{
		{2, 0.01, 0.8, 0.01}, {3, 0.01, 0.88, 0.01}, {5, 0.01, 0.9, 0.01}, {3, 0.03, 0.65, 0.03},
		{2, 0.01, 0.1, 0.1}, {3, 0.001, 0.9, 0.1}, {5, 0.005, 0.9, 0.2},
	} {
		dice := rand.New(rand.NewPCG(5, 6))
		run := func(share float64) []measurement {
			measurements, wild := noisyRun(dice, c.samples, c.noise, share), noisyRun(dice, c.samples, c.wild, 1)
			for i := 5; i < len(measurements); i += 10 {
				measurements[i] = wild[i]
			}
			return measurements
		}
		alarms, misses := 0, 0
		for range trials {
			if len(changed(new(Judgement).test(run(1), run(1), threshold))) > 0 {
				alarms++
			}
			if !slices.Contains(changed(new(Judgement).test(run(1), run(c.share), threshold)), "figure 0 worse") {
				misses++
			}
		}
		if alarms > trials/100 || misses > trials/100 {
			t.Errorf("%+v: %d false alarms and %d misses in %d trials", c, alarms, misses, trials)
		}
	}
}

func TestWhatCannotBeJudgedIsNoPass(t *testing.T) {
	for _, c := range []struct {
		before, after []float64
		outcome       result.Outcome
		says          string
	}{
		{[]float64{50}, []float64{5}, result.Untested, "too few samples"},
		{[]float64{50, 30}, []float64{20, 10}, result.Noisy, "too noisy to judge"},
	} {
		var j Judgement
		rate := metric{unit: result.GBPerSecond}
		j.test([]measurement{{metric: rate, samples: c.before}}, []measurement{{metric: rate, samples: c.after}}, threshold)
		if j.Verdict != result.Incomplete || j.Changes[0].Outcome != c.outcome || !strings.Contains(fmt.Sprint(j.Errors), c.says) {
			t.Errorf("%+v: %s, %s, %q", c, j.Verdict, j.Changes[0].Outcome, j.Errors)
		}
	}
}

// judgeFleet judges a host for each share, which is that of its first measurement.
func judgeFleet(dice *rand.Rand, noise float64, shares ...float64) (j Judgement, named string) {
	var nodes []*node
	for i, share := range shares {
		n := &node{savedRun: &savedRun{host: fmt.Sprint("n", i)}}
		for _, f := range noisyRun(dice, 20, noise, share) {
			n.readings = append(n.readings, reading{metric: unique.Make(f.metric), value: result.Median(f.samples), noise: medianError(f.samples)})
		}
		nodes = append(nodes, n)
	}
	j.judgeNodes(nodes, threshold)
	for _, f := range j.Findings {
		named += f.Subject() + ";"
	}
	return j, named
}

func TestSmallHealthyFleetsPass(t *testing.T) {
	dice := rand.New(rand.NewPCG(7, 8))
	const trials = 100
	for _, hosts := range []int{3, 4, 8} {
		alarms := 0
		for range trials {
			if j, _ := judgeFleet(dice, 0.03, slices.Repeat([]float64{1}, hosts)...); j.Verdict != result.Pass {
				alarms++
			}
		}
		if alarms > trials/100 {
			t.Errorf("%d of %d fleets of %d did not pass", alarms, trials, hosts)
		}
	}
}

func TestAFleetIsJudgedByItsBetterHalf(t *testing.T) {
	for _, c := range []struct {
		shares       []float64
		verdict      result.Verdict
		named, other string
	}{
		{[]float64{1, 0.9, 1}, result.Degraded, "n1 G0;", ""},
		{[]float64{0.5, 1, 0.5, 1}, result.Degraded, "n0 G0;n2 G0;", ""},
		{[]float64{0.5, 1, 0.5}, result.Pass, "", "they may share a fault"},
		{[]float64{0.5, 1, 1.4}, result.Incomplete, "", "differ too much among themselves"},
		{[]float64{1, 1}, result.Incomplete, "", "it takes 3 hosts"},
	} {
		j, named := judgeFleet(rand.New(rand.NewPCG(9, 10)), 0.01, c.shares...)
		if said := fmt.Sprint(j.Errors, j.Warnings); j.Verdict != c.verdict || named != c.named || !strings.Contains(said, c.other) {
			t.Errorf("%v: %s, %s %s", c.shares, j.Verdict, named, said)
		}
	}
}
