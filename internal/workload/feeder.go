package workload

import (
	"cmp"
	"time"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
)

const (
	// Passes are queued in batches of about batchTime, and enough of those to last for
	// queuedTime. That is far longer than the host takes between two calls of Feed.
	batchTime  = time.Millisecond
	queuedTime = 10 * time.Millisecond
	// MinQueued is the fewest batches that are kept queued. The most keep well inside the driver's queue.
	MinQueued             = 3
	maxQueued, maxInBatch = 16, 16
)

// MinOverlap is the fraction of the transfers' time that a load must cover to give them a true rate.
const MinOverlap = 0.99

// A Feeder keeps a GPU running passes of a workload, on a stream of its own, for as long as Feed is called.
// It records when the passes ran in relation to a test's timed iterations. Feeding allocates nothing.
type Feeder struct {
	context cu.Context
	pass    Pass
	now     func() time.Duration
	stream  cu.Stream

	// The batches numbered from oldest up to next are queued.
	ring         [maxQueued]batch
	oldest, next int
	// passTime is that of the quickest pass, and 0 before the first. The latest may have been held up by a transfer.
	passTime time.Duration

	// since is when the stream was first seen running after it last ran dry, and busy
	// the latest time at which it is known to have had work.
	since, busy time.Duration
	started     bool
	// iteration is when the current timed iteration began, if timing, and origin when the first did.
	iteration, origin time.Duration
	timing, timed     bool
	timeline          Timeline
	// firstWithin numbers the first batch that began after the current timed iteration did.
	firstWithin int
	// beside totals the batches that ran during some of a timed iteration, and within those that ran wholly inside one.
	beside, within passTotal
}

// A passTotal is a count of passes and the GPU's time for them.
type passTotal struct {
	passes int
	time   time.Duration
}

func (t *passTotal) add(passes int, took time.Duration) {
	t.passes += passes
	t.time += took
}

type batch struct {
	start, stop cu.Event
	passes      int
	// beside means that it ran during some of a timed iteration.
	beside bool
}

// A Timeline says when a load ran in relation to the timed iterations, by the host's clock.
type Timeline struct {
	// Start is when it was seen running before the first of them began, at time 0, and Stop when
	// it was last known to be. TimedStop is when the last of them ended.
	Start, Stop, TimedStop time.Duration
	// Timed is their total time, and Dry the most of that for which it may have had nothing queued.
	Timed, Dry time.Duration
	// Passes counts those of the batches that ran wholly within them, and PassTime is the GPU's time for these.
	// Where such batches fill less than half of Timed, the batches that ran partly within them count too.
	Passes   int
	PassTime time.Duration
}

// NewFeeder queues nothing yet. A GPU may have one at a time.
func NewFeeder(gpu *GPU, pass Pass, now func() time.Duration) (_ *Feeder, err error) {
	f := &Feeder{context: gpu.Context, pass: pass, now: now}
	if f.stream, err = gpu.ownStream(); err != nil {
		return nil, err
	}
	for i := range f.ring {
		for _, event := range []*cu.Event{&f.ring[i].start, &f.ring[i].stop} {
			if *event, err = f.context.NewEvent(); err != nil {
				return nil, cmp.Or(err, f.Close())
			}
		}
	}
	return f, nil
}

// Close releases its events. The stream must have drained.
func (f *Feeder) Close() (first error) {
	for _, b := range f.ring {
		for _, event := range []cu.Event{b.start, b.stop} {
			if event != 0 {
				first = cmp.Or(first, f.context.DestroyEvent(event))
			}
		}
	}
	return first
}

func (f *Feeder) at(number int) *batch { return &f.ring[number%maxQueued] }

// retire accounts for the batches that have ended, and reports whether one is left.
func (f *Feeder) retire() (busy bool, err error) {
	for ; f.oldest < f.next; f.oldest++ {
		b, before := f.at(f.oldest), f.now()
		b.beside = b.beside || f.timing
		if done, err := f.context.Reached(b.stop); !done {
			f.busy = before
			return true, err
		}
		seconds, err := f.context.Elapsed(b.start, b.stop)
		if err != nil {
			return false, err
		}
		took := time.Duration(seconds * float64(time.Second))
		each := max(took/time.Duration(b.passes), 1)
		f.passTime = min(cmp.Or(f.passTime, each), each)
		if b.beside {
			f.beside.add(b.passes, took)
		}
		if f.timing && f.oldest >= f.firstWithin {
			f.within.add(b.passes, took)
		}
	}
	f.started = false
	return false, nil
}

// Feed tops up the stream.
func (f *Feeder) Feed() error {
	busy, err := f.retire()
	if err != nil {
		return err
	}
	passes, batches := 1, MinQueued
	if f.passTime > 0 {
		passes = max(min(int(batchTime/f.passTime), maxInBatch/max(f.pass.Calls, 1)), 1)
		batches = min(max(int(queuedTime/(f.passTime*time.Duration(passes))), MinQueued), maxQueued)
	}
	for f.next-f.oldest < batches {
		if err := f.queue(passes); err != nil {
			return err
		}
		if busy {
			// The work before it may have ended while it was being queued.
			done, err := f.context.Reached(f.at(f.next - 2).stop)
			if err != nil {
				return err
			}
			busy = !done
		}
		if now := f.now(); !busy {
			if f.timing {
				f.timeline.Dry += now - max(f.busy, f.iteration)
			}
			f.busy, busy = now, true
		}
	}
	return nil
}

func (f *Feeder) queue(passes int) error {
	b := f.at(f.next)
	b.passes, b.beside = passes, false
	err := f.context.Record(f.stream, b.start)
	for i := 0; i < passes && err == nil; i++ {
		err = f.pass.Launch(f.stream)
	}
	// Even after a failure, the stream is drained only when what did reach it has ended.
	f.next++
	return cmp.Or(err, f.context.Record(f.stream, b.stop))
}

// Running reports whether the GPU has got to the work that is queued, and that is known to be enough.
func (f *Feeder) Running() (_ bool, err error) {
	if !f.started && f.oldest < f.next {
		f.started, err = f.context.Reached(f.at(f.oldest).start)
		f.since = f.now()
	}
	return f.started && f.passTime > 0, err
}

// Backlog returns how long what is queued would take on a GPU with nothing else to do.
func (f *Feeder) Backlog() (backlog time.Duration) {
	for number := f.oldest; number < f.next; number++ {
		backlog += time.Duration(f.at(number).passes) * f.passTime
	}
	return backlog
}

// Drained reports whether all that was queued has ended.
func (f *Feeder) Drained() (bool, error) {
	busy, err := f.retire()
	return !busy, err
}

// BeginTimed notes that a timed iteration begins now, just after a call of Feed.
func (f *Feeder) BeginTimed() {
	f.iteration, f.timing, f.firstWithin = f.now(), true, f.oldest+1
	if !f.timed {
		f.origin, f.timed = f.iteration, true
		f.timeline.Start = f.since - f.origin
	}
}

// EndTimed notes that it has ended, after so long.
func (f *Feeder) EndTimed(lasted time.Duration) error {
	end := f.iteration + lasted
	busy, err := f.retire()
	if !busy {
		f.timeline.Dry += max(end-max(f.busy, f.iteration), 0)
	}
	f.timing = false
	f.timeline.Timed, f.timeline.TimedStop = f.timeline.Timed+lasted, end-f.origin
	return err
}

// Timeline is complete once the stream has drained.
func (f *Feeder) Timeline() Timeline {
	timeline := f.timeline
	timeline.Stop, timeline.Dry = f.busy-f.origin, min(timeline.Dry, timeline.Timed)
	// A batch that straddles the start or end of an iteration ran partly alone, or beside the engine's checks.
	counted := f.within
	if 2*counted.time <= timeline.Timed {
		counted = f.beside
	}
	timeline.Passes, timeline.PassTime = counted.passes, counted.time
	return timeline
}
