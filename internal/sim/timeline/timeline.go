// Package timeline is a virtual clock on which timers run out and data flows
// through shared capacities. It is not safe for concurrent use.
package timeline

import (
	"math"
	"slices"
	"time"
)

// Never is a time that the clock does not reach.
const Never = time.Duration(math.MaxInt64)

// A Clock stands still but for [Clock.Step]. The zero Clock is ready for use.
type Clock struct {
	now    time.Duration
	timers []*timer // by due time, then in the order they were set
	network
}

type timer struct {
	due  time.Duration
	fire func()
}

// Now returns the time.
func (c *Clock) Now() time.Duration { return c.now }

// In returns the time after a delay, or Never if that is out of range.
func (c *Clock) In(delay time.Duration) time.Duration {
	return c.now + min(max(delay, 0), Never-c.now)
}

// After calls fire once the delay has passed, unless cancel is called first.
func (c *Clock) After(delay time.Duration, fire func()) (cancel func()) {
	t := &timer{c.In(delay), fire}
	at := len(c.timers)
	for at > 0 && c.timers[at-1].due > t.due {
		at--
	}
	c.timers = slices.Insert(c.timers, at, t)
	return func() { c.timers = slices.DeleteFunc(c.timers, func(other *timer) bool { return other == t }) }
}

// Step advances to the next moment at which timers or flows end, and calls their functions.
// If there is none by the deadline it returns false, having advanced to a deadline other than Never.
func (c *Clock) Step(deadline time.Duration) bool {
	next := c.nextEnd(c.now)
	if len(c.timers) > 0 {
		next = min(next, c.timers[0].due)
	}
	if next == Never || next > deadline {
		if deadline != Never {
			c.now = max(c.now, deadline)
		}
		return false
	}
	c.now = next
	c.endFlows(next)
	for len(c.timers) > 0 && c.timers[0].due == next {
		t := c.timers[0]
		c.timers = slices.Delete(c.timers, 0, 1)
		t.fire()
	}
	return true
}
