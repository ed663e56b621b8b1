package schedule

import (
	"sync/atomic"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
)

// step is one kernel launch, or the copies of one job, between two events.
type step struct {
	jobs []*plannedJob
	// submit makes the step's calls to the driver, and calls says how many they are.
	submit func(cu.Stream) error
	calls  int
	// ownClock marks a launch whose jobs are timed by the kernel's own clock.
	ownClock bool

	context     cu.Context
	start, stop cu.Event
	// issued is set once stop belongs to this iteration. Until then it shows the previous one.
	issued atomic.Bool
	done   bool
	ran    Interval
}

func (s *step) reached() (done bool, err error) {
	if !s.done && s.issued.Load() {
		s.done, err = s.context.Reached(s.stop)
	}
	return s.done, err
}

// measure notes when the step ran, in seconds after an event.
func (s *step) measure(after cu.Event) (err error) {
	s.ran.Start = 0
	if after != s.start {
		if s.ran.Start, err = s.context.Elapsed(after, s.start); err != nil {
			return err
		}
	}
	took, err := s.context.Elapsed(s.start, s.stop)
	s.ran.Stop = s.ran.Start + took
	return err
}

// queue is a stream and the steps that run on it, one after the other.
type queue struct {
	context cu.Context
	stream  cu.Stream
	steps   []*step
	// ownThread marks a queue that is issued from its own thread as the gate opens, not behind it.
	ownThread bool
	// selfGated marks a queue whose kernel waits at the gate itself.
	selfGated bool
	issuing   atomic.Bool
	draining  bool
}

// calls counts the driver calls of one gated iteration.
func (q *queue) calls() int {
	total := 1
	for _, s := range q.steps {
		total += 2 + s.calls
	}
	return total
}

func (q *queue) reset() {
	for _, s := range q.steps {
		s.issued.Store(false)
		s.done = false
	}
}

func (q *queue) skip() {
	for _, s := range q.steps {
		s.done = true
	}
}

func (q *queue) issue() error {
	defer q.issuing.Store(false)
	for _, s := range q.steps {
		if err := q.context.Record(q.stream, s.start); err != nil {
			return err
		}
		if err := s.submit(q.stream); err != nil {
			return err
		}
		if err := q.context.Record(q.stream, s.stop); err != nil {
			return err
		}
		s.issued.Store(true)
	}
	return nil
}

// drained reports whether the stream is idle, however much of the iteration reached it.
func (q *queue) drained() bool {
	return !q.issuing.Load() && Drained(q.context, q.stream, q.steps[0].start, &q.draining)
}

// Drained reports whether a stream is idle. Its first call records a marker behind the stream's work,
// and sets recorded. A context that answers with an error runs nothing any more.
func Drained(context cu.Context, stream cu.Stream, marker cu.Event, recorded *bool) bool {
	if !*recorded {
		*recorded = true
		if context.Record(stream, marker) != nil {
			return true
		}
	}
	done, err := context.Reached(marker)
	return done || err != nil
}
