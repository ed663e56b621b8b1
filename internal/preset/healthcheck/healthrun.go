package healthcheck

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/go-transferbench/transferbench/internal/health"
	"github.com/go-transferbench/transferbench/internal/machine/telemetry"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/transfer"
)

// examiner runs the checks of a cluster, which may have just one rank.
type examiner struct {
	*runner.Runner
	cluster *health.Cluster
	level   health.Level
	// shaken has the ranks on which a GPU may have faulted since their last roll call.
	shaken map[int]bool
	// sleep lets time pass between measurements.
	sleep func(time.Duration)
	// rounds is set while an attempt is made in several rounds.
	rounds *rounds
}

// vitals reads all ranks at once.
func (x examiner) vitals() [][]telemetry.GPU { return x.onEachRank(x.TelemetryOf) }

func (x examiner) onEachRank(read func(rank int) []telemetry.GPU) [][]telemetry.GPU {
	all := make([][]telemetry.GPU, x.Machine.NumRanks())
	var readers sync.WaitGroup
	for rank := range all {
		readers.Go(func() { all[rank] = read(rank) })
	}
	readers.Wait()
	return all
}

func (x examiner) examine() {
	x.shaken = map[int]bool{}
	phases := x.cluster.Phases()
	foreseen := make([]int, len(phases))
	for i, phase := range phases {
		foreseen[i] = x.countTests(phase.Plan())
		x.Expect(foreseen[i])
	}
	for i, phase := range phases {
		plan := phase.Plan()
		x.Expect(x.countTests(plan) - foreseen[i])
		x.attempt(plan)
		for retry := 0; !x.DryRun() && !x.Stopped() && len(phase.Suspects()) > 0; retry++ {
			// Suspects can bring others to light. Those were first measured before the pauses.
			if retry < len(health.RetryPauses) {
				x.sleep(health.RetryPauses[retry])
			}
			// A GPU that someone has begun to use is no suspect.
			x.cluster.Update(x.vitals())
			suspects := phase.Suspects()
			x.Expect(x.countTests(suspects))
			x.attempt(suspects)
		}
	}
}

// attempt makes one attempt at each check of some batches, which are all of one phase.
func (x examiner) attempt(batches [][]health.Task) {
	if x.inRounds(batches) {
		x.runRounds(batches)
		return
	}
	for _, batch := range batches {
		x.run(batch)
		x.callRoll()
	}
}

// callRoll finds the GPUs that have stopped working, so that they are named and the other checks do without them.
func (x examiner) callRoll() {
	for _, rank := range slices.Sorted(maps.Keys(x.shaken)) {
		x.runMore(x.cluster.RollCall(rank)...)
	}
	clear(x.shaken)
}

// runMore runs batches that are beyond the plan.
func (x examiner) runMore(batches ...[]health.Task) {
	x.Expect(len(batches))
	for _, batch := range batches {
		x.run(batch)
	}
}

func (x examiner) test(batch []health.Task) (test transfer.Test, ends []int) {
	for _, task := range batch {
		test.Transfers = append(test.Transfers, task.Transfers(x.level)...)
		ends = append(ends, len(test.Transfers))
	}
	return test, ends
}

// run runs those tasks of a batch that can be run, and tells each how it went.
func (x examiner) run(batch []health.Task) {
	batch = slices.DeleteFunc(slices.Clone(batch), func(task health.Task) bool {
		reason := task.Unavailable()
		if reason != "" {
			task.Unmade(reason)
		}
		return reason != ""
	})
	if len(batch) == 0 {
		return
	}
	test, ends := x.test(batch)
	kind := batch[0].Like().Kind
	labels := map[string]string{"check": string(kind)}
	if earlier := batch[0].Attempts(); earlier > 0 {
		labels["attempt"] = strconv.Itoa(earlier + 1)
	}
	if x.rounds != nil {
		labels["round"] = strconv.Itoa(x.rounds.number)
		defer func(options transfer.Options) { x.Options = options }(x.Options)
		x.Options.Iterations, x.Options.Warmups = x.level.RoundIterations, health.RoundWarmups
	}
	var (
		record result.Test
		clocks [][]telemetry.GPU
	)
	if kind == health.Gemm {
		record, clocks = x.multiply(batch, labels)
	} else {
		record = x.Run(runner.Case{Test: test, Labels: labels, Optional: !x.DryRun() && (kind == health.ToNIC || kind == health.FromNIC)})
	}
	if x.DryRun() {
		return
	}
	if health.MayHaveFaulted(record.Cause) {
		for _, t := range test.Transfers {
			for _, end := range slices.Concat(t.Src, t.Dst) {
				x.shaken[end.Rank] = true
			}
		}
		for _, task := range batch {
			x.shaken[task.Rank()] = true
		}
	}
	// One GPU or rank that cannot be used must not keep the others from being checked.
	refused := record.Status == result.Skipped && !x.Stopped()
	if halves := halveRanks(batch); len(halves) > 1 && (record.Cause != nil || refused) {
		x.runMore(halves...)
		return
	}
	if (record.Cause != nil || refused) && len(batch) > 1 && kind != health.Loaded {
		x.runMore(slices.Collect(slices.Chunk(batch, 1))...)
		return
	}

	if kind == health.Gemm {
		x.recordProducts(batch, record, clocks)
		return
	}

	// A transfer that fails in the network takes the timings of the others with it.
	broken := !x.Stopped() && slices.ContainsFunc(record.Transfers, func(t result.Transfer) bool { return t.Stuck })
	var innocent []health.Task
	start := 0
	for i, task := range batch {
		planned, results := test.Transfers[start:ends[i]], record.Transfers[start:ends[i]]
		start = ends[i]
		if record.Cause != nil {
			task.Refused(record.Cause)
		}
		if broken && !slices.ContainsFunc(results, failed) {
			innocent = append(innocent, task)
		} else {
			x.record(task, planned, results)
		}
	}
	if len(innocent) > 0 {
		x.runMore(innocent)
	}
}

// halveRanks deals the ranks of a batch into two, so that the first to be tried alone are far apart.
func halveRanks(batch []health.Task) (halves [][]health.Task) {
	side := map[int]int{}
	for _, task := range batch {
		if _, dealt := side[task.Rank()]; !dealt {
			next := len(side) % 2
			if side[task.Rank()] = next; next == len(halves) {
				halves = append(halves, nil)
			}
		}
		halves[side[task.Rank()]] = append(halves[side[task.Rank()]], task)
	}
	return halves
}

func failed(t result.Transfer) bool { return t.Mismatch != nil || t.Stuck }

func (x examiner) record(task health.Task, planned []transfer.Transfer, results []result.Transfer) {
	var (
		bytes int64
		// longest is the time of each iteration until the last transfer ended.
		longest []float64
		unmade  string
	)
	for i, t := range results {
		// What waited for a lost rank is no fault of its own.
		if t.Mismatch != nil || t.Stuck && len(x.Lost()) == 0 {
			task.Failed(planned[i], t.Stuck, t.Route()+": "+t.Reason)
		}
		if from, to := planned[i].Src[0], planned[i].Dst[0]; t.Staged && x.Machine.Rank(from.Rank).GPUs[from.Index].Peers[to.Index] {
			unmade = "the driver would not enable peer access"
		}
		if !t.Validated {
			unmade = cmp.Or(unmade, t.Reason, "its data was not validated")
			continue
		}
		if bytes += t.Bytes; longest == nil {
			longest = make([]float64, len(t.Seconds))
		}
		for j, seconds := range t.Seconds {
			longest[j] = max(longest[j], seconds)
		}
	}
	if unmade != "" {
		task.Unmade(unmade)
		return
	}
	if task.Like().Kind == health.Duplex {
		bytes /= 2
	}
	if gbps := float64(bytes) / 1e9 / middle(longest); x.rounds != nil {
		x.rounds.rates[task] = append(x.rounds.rates[task], gbps)
	} else {
		task.Measured(gbps)
	}
}

// middle returns the median time, or the longer of the two in the middle.
func middle(seconds []float64) float64 { return slices.Sorted(slices.Values(seconds))[len(seconds)/2] }
