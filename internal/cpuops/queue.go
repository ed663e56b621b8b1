package cpuops

import "sync/atomic"

const (
	// queueUnitBytes is the least that a thread takes from a queue. It is a whole number of any tuning's groups.
	queueUnitBytes = 64 << 10
	// claimsPerThread is into how many pieces a thread's even part of the remaining work is cut.
	claimsPerThread = 4
)

// A Queue divides the repeats of one job among threads, so that they end together even where some cores are slower.
// Each thread takes the next piece when it is free, and the pieces shrink towards the end.
type Queue struct {
	threads, repeats int64
	// claimed counts the units that have been taken, over all repeats, and idle the threads that found none left.
	claimed, idle atomic.Int64
}

// NewQueue returns a queue for so many threads.
func NewQueue(threads, repeats int) *Queue {
	return &Queue{threads: int64(threads), repeats: int64(repeats)}
}

// Run is like [Job.Run] for one thread's part of the work. Each thread calls it once, with a Job of its own
// on the same buffers. When all have finished, the queue is ready for another run.
func (q *Queue) Run(j *Job, stop *atomic.Bool) (checksum uint64, finished bool) {
	units := int64((j.bytes + queueUnitBytes - 1) / queueUnitBytes)
	for {
		first, count := q.claim(units)
		if count == 0 {
			break
		}
		from, to := int(first)*queueUnitBytes, min(int(first+count)*queueUnitBytes, j.bytes)
		sum, finished := j.runRange(from, to, stop)
		if !finished {
			return 0, false
		}
		checksum += sum
	}
	if q.idle.Add(1) == q.threads {
		q.idle.Store(0)
		q.claimed.Store(0)
	}
	return checksum, true
}

// claim takes the next piece of buffers that have so many units. The count is 0 when no work is left.
func (q *Queue) claim(units int64) (first, count int64) {
	for {
		claimed := q.claimed.Load()
		left := units*q.repeats - claimed
		if left == 0 {
			return 0, 0
		}
		// A piece is a small part of one repeat. Threads on the same bytes would find them in a shared cache.
		first = claimed % units
		count = min(max(min(left, units)/(claimsPerThread*q.threads), 1), units-first)
		if q.claimed.CompareAndSwap(claimed, claimed+count) {
			return first, count
		}
	}
}
