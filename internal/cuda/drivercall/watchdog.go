package drivercall

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

// A call is stuck, and not just slow, below these rates in bytes a second. The first is for
// pinning or working through a buffer, and the second allows for a copy that reads write-combined memory.
const (
	slowestBufferRate = 100e6
	slowestCopyRate   = 10e6
)

// A Blocked call has been under way for some time.
type Blocked struct {
	Call
	Waited time.Duration
}

// A Watchdog times the calls of the process. It counts its own ticks instead of reading a clock,
// so the time for which the process was suspended does not count.
type Watchdog struct {
	timeout, period time.Duration
	// mu keeps a reader from missing a slot that a tick has locked.
	mu sync.Mutex
}

// Watch starts the process's watchdog. When a call passes its limit, it calls stuck
// with what [Watchdog.Blocked] returns, and stops.
func Watch(timeout time.Duration, stuck func([]Blocked)) *Watchdog {
	w := newWatchdog(timeout)
	go func() {
		for {
			time.Sleep(w.period)
			if blocked := w.tick(); len(blocked) > 0 {
				stuck(blocked)
				return
			}
		}
	}()
	return w
}

func newWatchdog(timeout time.Duration) *Watchdog {
	return &Watchdog{timeout: timeout, period: min(max(timeout/10, time.Millisecond), time.Second)}
}

// limit returns the seconds that a call may take.
func (w *Watchdog) limit(call Call) float64 {
	return float64(call.Kind)*w.timeout.Seconds() + float64(largestBuffer.Load())/slowestBufferRate + float64(call.CopyBytes)/slowestCopyRate
}

// tick counts one period, and returns the blocked calls if one is past its limit.
func (w *Watchdog) tick() []Blocked {
	w.mu.Lock()
	defer w.mu.Unlock()
	// A call that rightly takes long may hold a lock of the driver's for which the others wait.
	// Only the calls with the longest limit are therefore charged.
	var longest float64
	eachRunning(func(s *slot) {
		s.seen++
		if s.seen > 1 {
			longest = max(longest, w.limit(s.call))
		}
	})
	overdue := false
	eachRunning(func(s *slot) {
		if limit := w.limit(s.call); s.seen > 1 && limit >= longest {
			s.charged++
			overdue = overdue || float64(s.charged)*w.period.Seconds() >= limit
		}
	})
	if !overdue {
		return nil
	}
	return w.blocked()
}

// Blocked returns the calls that have lasted a whole period or more. The oldest is first, since the others may be waiting for it.
func (w *Watchdog) Blocked() []Blocked {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.blocked()
}

func (w *Watchdog) blocked() (calls []Blocked) {
	eachRunning(func(s *slot) {
		if s.seen > 1 {
			calls = append(calls, Blocked{s.call, time.Duration(s.seen-1) * w.period})
		}
	})
	slices.SortStableFunc(calls, func(a, b Blocked) int { return cmp.Compare(b.Waited, a.Waited) })
	return calls
}
