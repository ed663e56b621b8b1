// Package sweep has the presets that run many sets of transfers, in order or at random.
package sweep

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/plural"
	"github.com/go-transferbench/transferbench/internal/preset/shared"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

var (
	minTransfers = settings.Setting[int]{
		Name: "SWEEP_MIN", Type: settings.Int(1, settings.Unbounded), Default: "1",
		Help: "Fewest transfers in a test",
	}
	maxTransfers = settings.Setting[int]{
		Name: "SWEEP_MAX", Type: settings.Int(0, settings.Unbounded), Default: "24",
		Help: "Most transfers in a test; 0 is as many as there are",
	}
	testLimit = settings.Setting[int]{
		Name: "SWEEP_TEST_LIMIT", Type: settings.Int(0, settings.Unbounded), Default: "0",
		Help: "End after this many tests; 0 is no limit",
	}
	timeLimit = settings.Setting[int]{
		Name: "SWEEP_TIME_LIMIT", Type: settings.Int(0, settings.Unbounded), Default: "0",
		Help:   "Start no test after this many seconds; 0 is no limit",
		Detail: "Reaching it is no failure.",
	}
	randomSizes = settings.NewSwitch("SWEEP_RAND_BYTES", "0", "Give each transfer a random size, up to the size")
	sweepSeed   = settings.Setting[int]{
		Name: "SWEEP_SEED", Type: settings.Int(-settings.Unbounded, settings.Unbounded), Unset: "random",
		Help:   "Seed of the random tests and sizes",
		Detail: "With the same machine and settings, it gives the same tests.",
	}
	sweepFile = settings.Setting[string]{
		Name: "SWEEP_FILE", Type: settings.Path, Default: "/tmp/lastSweep.cfg",
		Help:   "Log each test to this config file before it runs",
		Detail: "A link, or another user's file, is left alone with a warning.",
	}
)

// Ordered is the preset sweep.
func Ordered() command.Command {
	return sweepPreset("sweep", "Run every set of transfers, from the smallest up", "--sweep-max 2 --sweep-exe DG", false)
}

// Random is the preset rsweep.
func Random() command.Command {
	return sweepPreset("rsweep", "Run random sets of transfers until a limit is reached", "--sweep-test-limit 20 --sweep-seed 7", true)
}

func sweepPreset(name, summary, flags string, atRandom bool) command.Command {
	return command.Command{
		Name: name, Summary: summary, Example: name + " 16M " + flags, Title: "Sweep",
		Settings: []settings.Any{
			sourceKinds.WithDefault("CG"), executorKinds.WithDefault("CDG"), destinationKinds.WithDefault("CG"), sourceExecutes,
			minTransfers, maxTransfers, testLimit, timeLimit, randomSizes, sweepSeed, sweepFile,
			shared.NumNodes, shared.NumGPUs, shared.CPUSubExecutors, gpuBlocks("4"),
			settings.AMDOnly("SWEEP_XGMI_MIN", "Leaves out transfers that cross fewer XGMI links"),
			settings.AMDOnly("SWEEP_XGMI_MAX", "Leaves out transfers that cross more XGMI links"),
		},
		Arguments: []settings.Any{shared.GPUSubExecutors, shared.CPUSubExecutors},
		Run:       func(r *runner.Runner) error { return runSweep(r, atRandom) },
	}
}

// runSweep makes each test only when its turn comes, and keeps nothing of it.
func runSweep(r *runner.Runner, atRandom bool) error {
	pool, leftOut, err := sweepCandidates(r)
	if err != nil {
		return err
	}
	fewest, most, err := setSizes(r, len(pool), "transfers that can be combined")
	if err != nil {
		return err
	}
	random := seededSource(r, atRandom)
	limit := testLimit.Get(r.Settings)
	sets, total := randomSubsets(random, len(pool), fewest, most), 0
	if !atRandom {
		sets, total = subsets(len(pool), fewest, most, lexicographic), countSubsets(len(pool), fewest, most)
	}
	r.Expect(min(cmp.Or(total, limit), cmp.Or(limit, total)))
	allowed := time.Duration(timeLimit.Get(r.Settings)) * time.Second
	deadline := time.Now().Add(allowed)
	if allowed > 0 {
		r.ExpectEnd(deadline)
	} else if total == 0 && limit == 0 {
		// The sets are drawn at random, or are too many to count.
		r.Endless()
	}
	logSweep(r)

	r.Printf("Combining %d to %d of %s\n%s\n", fewest, most, plural.Count(len(pool), "transfer"), leftOut)
	ending := "Sweep complete"
	for set := range sets {
		record := r.Run(runner.Case{Test: sweepTest(r, pool, set, random)})
		r.Show(record)
		if r.Stopped() {
			return nil
		}
		if record.Number == limit {
			ending = "Test limit reached"
			break
		}
		if allowed > 0 && time.Now().After(deadline) {
			ending = "Time limit exceeded"
			break
		}
	}
	r.Print(ending + "\n")
	return nil
}

// setSizes returns the fewest and the most transfers in a test, when there are so many things to choose from.
func setSizes(r *runner.Runner, available int, things string) (fewest, most int, err error) {
	fewest, most = minTransfers.Get(r.Settings), maxTransfers.Get(r.Settings)
	switch {
	case fewest > available:
		return 0, 0, minTransfers.Reject(r.Settings, fmt.Sprintf("at most %d, the number of %s", available, things))
	case most == 0:
		return fewest, available, nil
	}
	return fewest, min(most, available), settings.Ordered(r.Settings, minTransfers, maxTransfers)
}

// seededSource settles the seed. If it matters it goes to stderr too, since CSV has no header to show it.
func seededSource(r *runner.Runner, atRandom bool) *rand.Rand {
	seed := sweepSeed.Or(r.Settings, rand.IntN(settings.Unbounded))
	if !sweepSeed.Given(r.Settings) && (atRandom || randomSizes.Get(r.Settings)) {
		r.Inform(fmt.Sprintf("%s=%d gives these tests again", sweepSeed.Name, seed))
	}
	return rand.New(rand.NewPCG(uint64(seed), 0))
}

// logSweep begins the log. A dry run leaves that of the last real sweep, unless a file was named.
func logSweep(r *runner.Runner) {
	if r.DryRun() && !sweepFile.Given(r.Settings) {
		return
	}
	comment := fmt.Sprintf("The tests of a sweep with %s=%d", sweepSeed.Name, sweepSeed.Get(r.Settings))
	if err := r.Log(sweepFile.Get(r.Settings), comment); err != nil {
		r.Warn(fmt.Sprintf("the sweep has no log, because %v; %s can name another file", err, sweepFile.Name))
	}
}

func sweepTest(r *runner.Runner, pool []transfer.Transfer, set []int, random *rand.Rand) transfer.Test {
	var test transfer.Test
	for _, i := range set {
		t := pool[i]
		t.Bytes = r.Options.Bytes
		if randomSizes.Get(r.Settings) {
			t.Bytes = 4 * (1 + random.Int64N(t.Bytes/4))
		}
		test.Transfers = append(test.Transfers, t)
	}
	return test
}
