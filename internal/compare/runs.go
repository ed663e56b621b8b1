package compare

import (
	"errors"
	"strconv"

	"github.com/go-transferbench/transferbench/internal/result"
)

// Runs judges the result in one file by an older one. A measurement has changed when it differs by
// more than the noise of its samples, and by more than threshold, a share of the old measurement.
func Runs(oldPath, newPath string, threshold float64) (j Judgement) {
	older, oldMeasurements, oldErr := load(oldPath)
	newer, newMeasurements, newErr := load(newPath)
	for _, err := range []error{oldErr, newErr} {
		if err != nil {
			j.fail(result.Incomplete, "%v", err)
		}
	}
	if errors.Join(oldErr, newErr) != nil {
		return j
	}
	j.Simulated = older.simulated || newer.simulated
	if !j.checkComparable(older, newer) {
		return j
	}
	if len(newer.ranks) == 1 && newer.hardware.partOf(older.hardware) {
		newer.addMissing(older.hardware)
		j.fail(result.Degraded, "no figure was compared: %s has fewer GPUs than %s, so their numbers may not mean the same", newPath, oldPath)
	} else if lost := lostParts(older, newer); len(lost) > 0 {
		newer.addLost(lost)
		j.fail(result.Degraded, "no figure was compared: %s has fewer GPUs or NICs than %s, so their numbers may not mean the same", newPath, oldPath)
	} else if before, after := j.match(older, newer, oldMeasurements, newMeasurements); len(before) > 0 {
		newer.addSlow(findSlowParts(newer, j.test(before, after, threshold), "before"))
	} else if newer.command == "rsweep" {
		j.fail(result.Incomplete, "%s and %s have no measurement in common; the same SWEEP_SEED gives the same tests", oldPath, newPath)
	} else {
		j.fail(result.Incomplete, "%s and %s have no measurement in common", oldPath, newPath)
	}
	newer.addHosts()
	j.conclude(newer)
	return j
}

func load(path string) (*savedRun, []measurement, error) {
	doc, err := result.ReadFile(path)
	if err != nil {
		return nil, nil, err
	}
	r, err := newSavedRun(path, doc)
	if err != nil {
		return nil, nil, err
	}
	return r, measurementsOf(doc), nil
}

// admit says what is to be said of two results as a whole, and reports whether they can be compared.
func (j *Judgement) checkComparable(older, newer *savedRun) bool {
	refuse := func(what, was, is string) {
		j.fail(result.Incomplete, "the results cannot be compared: %s is %s in %s, and %s in %s", what, was, older.path, is, newer.path)
	}
	if kinds := map[bool]string{false: "real", true: "simulated"}; older.simulated != newer.simulated {
		refuse("the machine", kinds[older.simulated], kinds[newer.simulated])
		return false
	}
	if older.command != newer.command {
		refuse("the command", older.command, newer.command)
		return false
	}
	if len(older.ranks) != len(newer.ranks) {
		refuse("the number of ranks", strconv.Itoa(len(older.ranks)), strconv.Itoa(len(newer.ranks)))
		return false
	}
	// Defaults follow the number of GPUs and NICs, so a lost one comes before the settings.
	if newer.hardware.partOf(older.hardware) || lostParts(older, newer) != nil {
		return true
	}
	if names := differingSettings(older, newer); len(names) > 0 {
		for _, name := range names {
			refuse(name, older.settings[name], newer.settings[name])
		}
		return false
	}
	j.warnOfRanks(older, newer)
	if older.verdict != result.Pass {
		j.warn("%s has the verdict %s, and may be a poor standard", older.path, older.verdict)
	}
	return true
}

// match returns the measurements that both results have, in the same order, and reports the rest.
func (j *Judgement) match(older, newer *savedRun, oldMeasurements, newMeasurements []measurement) (before, after []measurement) {
	unmatched := map[metric]measurement{}
	for _, f := range newMeasurements {
		unmatched[f.metric] = f
	}
	var gone, added []string
	for _, f := range oldMeasurements {
		if now, ok := unmatched[f.metric]; ok {
			before, after = append(before, f), append(after, now)
			delete(unmatched, f.metric)
		} else {
			gone = append(gone, f.name)
		}
	}
	for _, f := range newMeasurements {
		if _, ok := unmatched[f.metric]; ok {
			added = append(added, f.name)
		}
	}
	if newer.endless() && len(before) > 0 {
		if len(gone)+len(added) > 0 {
			j.warn("the sweeps ran different tests, and only the figures that both have were compared: %d of %d in %s", len(before), len(newMeasurements), newer.path)
		}
		return before, after
	}
	const format = "%s was measured in %s, but not in %s"
	if len(gone) > 0 {
		j.fail(result.Incomplete, format, some(gone, "figure"), older.path, newer.path)
	}
	if len(added) > 0 {
		j.fail(result.Incomplete, format, some(added, "figure"), newer.path, older.path)
	}
	return before, after
}

// test compares each pair of measurements.
func (j *Judgement) test(before, after []measurement, threshold float64) (comparisons []comparison) {
	tests := newSignificance(before, after)
	var untested, doubtful []string
	for i, old := range before {
		now := after[i]
		r := comparison{metric: old.metric, nvlink: old.nvlink, value: now.value(), reference: old.value(), margin: threshold, outcome: result.Untested}
		var p result.Number
		if test := tests.choose(old.samples, now.samples); test != nil {
			r.outcome = outcomeOf(r.lost(), threshold, func() bool {
				chance, significant := test(old.samples, now.samples)
				p = result.Known(chance)
				return significant && !couldBeContention(old, now, threshold)
			})
			comparisons = append(comparisons, r)
		} else {
			untested = append(untested, old.name)
		}
		if r.outcome == result.Noisy && old.loss(now.best(now.samples), old.worst(old.samples)) > grossLoss {
			doubtful = append(doubtful, old.name)
		}
		change := r.change()
		change.P = p
		j.Changes = append(j.Changes, change)
	}
	if len(untested) > 0 {
		j.fail(result.Incomplete, "there are too few samples to tell a change from noise in %s; raise NUM_ITERATIONS", some(untested, "figure"))
	}
	if len(doubtful) > 0 {
		j.fail(result.Incomplete, "every sample is over %.0f%% worse in %s, but the samples are too noisy to judge it", 100*grossLoss, some(doubtful, "figure"))
	}
	return comparisons
}
