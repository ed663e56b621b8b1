package compare

import (
	"cmp"
	"context"
	"io/fs"
	"math"
	"slices"
	"strings"
	"unique"

	"github.com/go-transferbench/transferbench/internal/plural"
	"github.com/go-transferbench/transferbench/internal/result"
)

// Fleet judges each measurement of the results in some files and folders by the same measurement on the
// other machines of that kind. It is worse when it falls short of theirs by more than they differ
// among themselves, and by more than threshold. Own, if not nil, is the file that the output goes to.
func Fleet(ctx context.Context, paths []string, own fs.FileInfo, threshold float64) Judgement {
	var j Judgement
	if nodes := j.gather(ctx, paths, own); len(nodes) > 0 {
		j.judgeNodes(nodes, threshold)
	} else {
		j.fail(result.Incomplete, "there is no result to compare")
	}
	return j
}

func (j *Judgement) judgeNodes(nodes []*node, threshold float64) {
	slices.SortFunc(nodes, func(a, b *node) int { return byHostAndPath(a.savedRun, b.savedRun) })
	measurements := 0
	for _, n := range nodes {
		j.Simulated = j.Simulated || n.simulated
		measurements += len(n.readings)
	}
	deviations := math.Sqrt2 * math.Erfcinv(2*falseAlarms/float64(max(measurements, 1)))
	groups := j.divide(nodes)
	for _, g := range groups {
		record := g.record(groups)
		latest := j.latestOfEachHost(g)
		if len(latest) < minHosts {
			j.fail(result.Incomplete, "%s could not be judged: it takes %d hosts that are alike, and only %d ran %s",
				strings.Join(record.Hosts, " and "), minHosts, len(latest), Describe(record))
		} else {
			norms := normsOf(latest, deviations)
			record.Figures = len(norms.byMetric)
			for _, n := range g {
				j.judge(n, norms, threshold)
			}
		}
		j.Groups = append(j.Groups, record)
	}
	for _, n := range nodes {
		for i := range n.findings {
			n.findings[i].Host = n.host
		}
		j.conclude(n.savedRun)
	}
}

// latestOfEachHost returns the nodes that set a group's standard, in which a host has one voice.
func (j *Judgement) latestOfEachHost(g group) (latest group) {
	for _, files := range groupBy(g, sameHost) {
		last := slices.MaxFunc(files, func(a, b *node) int { return cmp.Compare(a.started, b.started) })
		latest = append(latest, last)
		if len(files) > 1 {
			others := make([]string, 0, len(files))
			for _, n := range files {
				if n != last {
					others = append(others, n.path)
				}
			}
			j.warn("%s is of the same host, %s, as %s; all are judged, but only the latest counts towards the fleet's figures",
				some(others, "file"), last.host, last.path)
		}
	}
	return latest
}

// A norm is what a group's machines show in one metric.
type norm struct {
	// centre is their median, and margin how far from it noise can take one of them.
	centre, margin float64
}

type norms struct {
	byMetric map[unique.Handle[metric]]norm
	// usual lists the metrics that most of the machines measured.
	usual []unique.Handle[metric]
}

// normsOf returns the norm of each metric that enough machines have. Its margin is that many standard deviations.
func normsOf(g group, deviations float64) norms {
	var metrics []unique.Handle[metric]
	values, noises := map[unique.Handle[metric]][]float64{}, map[unique.Handle[metric]][]float64{}
	for _, n := range g {
		for _, r := range n.readings {
			if values[r.metric] == nil {
				metrics = append(metrics, r.metric)
			}
			values[r.metric], noises[r.metric] = append(values[r.metric], r.value), append(noises[r.metric], r.noise)
		}
	}
	all := norms{byMetric: map[unique.Handle[metric]]norm{}}
	for _, s := range metrics {
		count := len(values[s])
		if count < minHosts {
			continue
		}
		if 2*count >= len(g) {
			all.usual = append(all.usual, s)
		}
		centre, spread := middle(values[s], s.Value().unit.IsRate())
		// A few machines can agree by chance, but not more closely than their own samples allow.
		// Their median has an error of its own.
		all.byMetric[s] = norm{centre, deviations * max(spread, result.Median(noises[s])*math.Sqrt(1+math.Pi/2/float64(count)))}
	}
	return all
}

// middle returns the median of some values, and their standard deviation as the median distance from it
// implies. Both lean to the better half, so that even half of the machines being slow does not hide them.
func middle(values []float64, higherIsBetter bool) (centre, spread float64) {
	const deviationsPerDistance = 1.4826 // of a normal distribution
	centre, high := result.MedianBounds(values)
	if higherIsBetter {
		centre = high
	}
	distances := make([]float64, len(values))
	for i, value := range values {
		distances[i] = math.Abs(value - centre)
	}
	distance, _ := result.MedianBounds(distances)
	return centre, deviationsPerDistance * distance
}

// judge compares one node with the norms of its group.
func (j *Judgement) judge(n *node, norms norms, threshold float64) {
	comparisons := make([]comparison, 0, len(n.readings))
	measured := make(map[unique.Handle[metric]]bool, len(n.readings))
	var alone, lacking, better, noisy []string
	for _, each := range n.readings {
		measured[each.metric] = true
		norm, ok := norms.byMetric[each.metric]
		r := comparison{metric: each.metric.Value(), nvlink: each.nvlink, value: each.value, reference: norm.centre}
		if !ok {
			alone = append(alone, r.name)
			continue
		}
		r.margin = max(threshold, norm.margin/math.Abs(norm.centre))
		r.outcome = outcomeOf(r.lost(), threshold, func() bool { return math.Abs(r.value-norm.centre) > norm.margin })
		comparisons = append(comparisons, r)
		switch {
		case r.outcome == result.Worse:
			change := r.change()
			change.Host = n.host
			j.Changes = append(j.Changes, change)
		case r.outcome == result.Better:
			better = append(better, r.name)
		case r.outcome == result.Noisy && r.lost() > grossLoss:
			noisy = append(noisy, r.name)
		}
	}
	for _, s := range norms.usual {
		if !measured[s] {
			lacking = append(lacking, s.Value().name)
		}
	}
	n.addSlow(findSlowParts(n.savedRun, comparisons, "across the fleet"))
	switch {
	case n.verdict != result.Pass:
		// Its own verdict accounts for what it lacks.
	case len(n.readings) == 0:
		j.fail(result.Incomplete, "%s holds no measurement", n)
	case len(lacking) > 0:
		j.fail(result.Incomplete, "%s did not measure %s, as most hosts of its kind did", n, some(lacking, "figure"))
	case len(alone) > 0:
		j.fail(result.Incomplete, "%s measured %s, which fewer than %s did", n, some(alone, "figure"), plural.Count(minHosts, "host"))
	}
	if len(noisy) > 0 {
		j.fail(result.Incomplete, "%s is over %.0f%% worse than the other hosts in %s, but they differ too much among themselves to judge it",
			n, 100*grossLoss, some(noisy, "figure"))
	}
	if len(better) > 0 {
		j.warn("%s is clearly better than most hosts of its kind in %s: they may share a fault", n, some(better, "figure"))
	}
}
