package engine

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/transfer"
)

const (
	// Samples kept for one figure, and for all the figures of a test.
	maxSamples     = 1 << 20
	maxTestSamples = 1 << 24

	// A transfer that starts later than its neighbours by both this many seconds and
	// this share of its own time did not run alongside them.
	lateSeconds = 50e-6
	lateShare   = 0.1
)

// series is the times of one figure.
type series struct {
	count   int
	total   float64
	seconds []float64
	// keep is the most times that are kept, and repeats what each is divided by.
	keep    int
	repeats float64
}

func newSeries(l *layout) series {
	room := min(max(l.options.Iterations, 0), l.samples)
	return series{seconds: make([]float64, 0, room), keep: l.samples, repeats: float64(l.options.SubIterations)}
}

// add takes the time of a whole iteration.
func (s *series) add(seconds float64) {
	seconds /= s.repeats
	s.count++
	if s.total += seconds; len(s.seconds) < s.keep {
		s.seconds = append(s.seconds, seconds)
	}
}

// timing returns the figure for a series that moved so many bytes.
func (s *series) timing(bytes int64) transfer.Timing {
	return transfer.Timing{Bytes: bytes, Mean: s.total / float64(max(s.count, 1)), Seconds: s.seconds}
}

// samples turns the outcomes of iterations into the times that are reported.
type samples struct {
	iterations int
	transfers  []transferSamples
	executors  []executorSamples
}

type transferSamples struct {
	series
	// alone means that no other transfer runs on its processor.
	alone bool
	// delay is the total of its late starts.
	delay float64
	// queued counts the iterations timed from the common start, and late those of them that nothing foretold.
	queued, late int
}

type executorSamples struct {
	series
	exe       transfer.Exe
	transfers []int
}

// executors groups some of the layout's transfers, in the order of a result.
func (l *layout) executors(wanted func(*route) bool) (executors []transfer.ExecutorResult) {
	position := map[transfer.Exe]int{}
	for i, r := range l.routes {
		if r.Background || !wanted(r) {
			continue
		}
		at, known := position[r.executor()]
		if !known {
			at, position[r.executor()] = len(executors), len(executors)
			executors = append(executors, transfer.ExecutorResult{Exe: r.executor()})
		}
		executors[at].Transfers = append(executors[at].Transfers, i)
	}
	slices.SortFunc(executors, func(a, b transfer.ExecutorResult) int {
		return cmp.Or(cmp.Compare(a.Exe.Rank, b.Exe.Rank),
			strings.IndexByte(executorOrder, byte(a.Exe.Kind))-strings.IndexByte(executorOrder, byte(b.Exe.Kind)),
			cmp.Compare(a.Exe.Index, b.Exe.Index))
	})
	return executors
}

func newSamples(l *layout) *samples {
	s := &samples{transfers: make([]transferSamples, len(l.routes))}
	neighbours := map[processor]int{}
	for _, r := range l.routes {
		if r.here && !r.Background && !r.pingPong() {
			neighbours[r.processor()]++
		}
	}
	for _, each := range l.executors(func(r *route) bool { return r.here }) {
		s.executors = append(s.executors, executorSamples{newSeries(l), each.Exe, each.Transfers})
	}
	for i, r := range l.routes {
		if r.here && !r.Background {
			s.transfers[i] = transferSamples{series: newSeries(l), alone: neighbours[r.processor()] == 1}
		}
	}
	return s
}

// catchUp adds the iteration that the race has just run, if rank 0's count of timed ones includes it.
// Only rank 0 knows whether it was a fair one everywhere.
func (s *samples) catchUp(r *race, timed int) {
	if timed <= s.iterations {
		return
	}
	s.iterations++
	for e := range s.executors {
		executor := &s.executors[e]
		first, start, stop := math.Inf(1), math.Inf(1), 0.0
		for _, i := range executor.transfers {
			o, t := &r.runners[i].outcome, &s.transfers[i]
			if pong := r.routes[i].Pong; pong != nil {
				t.add(o.Own.Stop / float64(pong.Laps))
				continue
			}
			// One that waited its turn ran at its solo rate, which is not what was asked.
			if !t.alone && !o.Queued && o.Own.Start > max(lateSeconds, lateShare*(o.Own.Stop-o.Own.Start)) {
				o.Queued = true
				t.late++
			}
			if o.Queued && (len(s.transfers) > 1 || r.routes[i].Contended) {
				t.queued++
				o.Own.Start, o.Launch.Start = 0, 0
			}
			t.add(o.Own.Stop - o.Own.Start)
			first, start, stop = min(first, o.Own.Start), min(start, o.Launch.Start), max(stop, o.Launch.Stop)
		}
		if math.IsInf(first, 1) {
			continue // It has only ping-pongs.
		}
		executor.add(stop - start)
		for _, i := range executor.transfers {
			if !r.routes[i].pingPong() {
				s.transfers[i].delay += r.runners[i].outcome.Own.Start - first
			}
		}
	}
}
