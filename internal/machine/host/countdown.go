package host

import (
	"sync/atomic"
	"time"
)

// countdown lets one goroutine wait for many, again and again. Unlike a
// sync.WaitGroup it can be polled, and waited for with a limit.
type countdown struct {
	left atomic.Int64
	zero notifier
}

func (c *countdown) reset(count int) { c.left.Store(int64(count)) }

func (c *countdown) done() {
	if c.left.Add(-1) == 0 {
		c.zero.notify()
	}
}

// wait reports whether the count reached zero within the limit.
func (c *countdown) wait(limit time.Duration) bool {
	for began := time.Now(); c.left.Load() > 0; {
		remaining := limit - time.Since(began)
		if remaining <= 0 {
			return false
		}
		c.zero.await(remaining)
	}
	return true
}
