package engine

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/go-transferbench/transferbench/internal/machine/host"
	"github.com/go-transferbench/transferbench/internal/verify"
	"github.com/go-transferbench/transferbench/transfer"
)

const (
	// chunkWords is the part of a host buffer that a thread takes at a time, and the least that is worth a thread.
	chunkWords = 1 << 18
	// flushWords are flushed as soon as they are scanned, while they are still in the thread's own cache.
	flushWords = 1 << 12
	// maxScanThreads saturate the memory of a node.
	maxScanThreads = 32
)

// hostScans are the passes that the CPUs make. Each buffer is scanned by threads on its own NUMA node, and
// flushed from their caches in the same pass: a GPU or a NIC would otherwise wait for each line that they hold.
type hostScans struct {
	queues []*chunkQueue
	// pool is nil until the first run, and stays so if the calling goroutine does the work.
	pool    host.ThreadPool
	started bool
	stopped atomic.Bool
}

// chunkQueue is the memory to scan on one node.
type chunkQueue struct {
	node   int
	chunks []chunk
	words  int
	taken  atomic.Int64
}

type chunk struct {
	host.Span
	scan  *verify.Scan
	flush bool
	tally verify.Tally
}

func (h *hostScans) add(cpus host.Machine, r *region) {
	at := slices.IndexFunc(h.queues, func(q *chunkQueue) bool { return q.node == r.buffer.Request.Node })
	if at < 0 {
		at, h.queues = len(h.queues), append(h.queues, &chunkQueue{node: r.buffer.Request.Node})
	}
	q := h.queues[at]
	for _, span := range cpus.Spans(r.scan.Address, r.scan.Bytes) {
		q.words += len(span.Words)
		for words := range slices.Chunk(span.Words, chunkWords) {
			q.chunks = append(q.chunks, chunk{Span: host.Span{First: span.First, Words: words}, scan: &r.scan, flush: !r.buffer.StaysCached})
			span.First += chunkWords
		}
	}
}

// scanNext scans one chunk, and reports whether there was one left.
func (q *chunkQueue) scanNext(cpus host.Machine) bool {
	next := int(q.taken.Add(1)) - 1
	if next >= len(q.chunks) {
		return false
	}
	c := &q.chunks[next]
	c.tally = verify.Tally{}
	for at := 0; at < len(c.Words); at += flushWords {
		words := c.Words[at:min(at+flushWords, len(c.Words))]
		c.tally.Add(c.scan.Apply(words, c.First+uint64(at)))
		if c.flush {
			cpus.Flush(words)
		}
	}
	return true
}

// tasks returns the threads that are worth starting. They stay within the cgroup's
// quota, or else the kernel would stop the process in the middle of the next iteration.
func (h *hostScans) tasks(e *Engine) (tasks []host.Task) {
	budget := runtime.GOMAXPROCS(0)
	if quota := e.host.CPUQuota(); quota > 0 {
		budget = min(budget, int(quota))
	}
	if e.simulator != nil || budget < len(h.queues) {
		return nil
	}
	words := 0
	for _, q := range h.queues {
		words += q.words
		task := host.Task{Node: host.AnyNode, Untimed: true, Compute: func() {
			for more := true; more && !h.stopped.Load(); {
				more = q.scanNext(e.host)
			}
		}}
		threads := min(max(q.words/chunkWords, 1), budget/len(h.queues), maxScanThreads)
		at := slices.IndexFunc(e.topology.Nodes, func(n transfer.Node) bool { return n.ID == q.node && len(n.CPUs) > 0 })
		if at >= 0 {
			task.Node, threads = q.node, min(threads, len(e.topology.Nodes[at].CPUs))
		}
		tasks = append(tasks, slices.Repeat([]host.Task{task}, threads)...)
	}
	if words < 2*chunkWords {
		return nil
	}
	return tasks
}

func (h *hostScans) run(ctx context.Context, e *Engine, meanwhile func() error) (err error) {
	if !h.started {
		h.started = true
		if tasks := h.tasks(e); len(tasks) > 1 {
			if h.pool, err = e.host.StartThreads(tasks); err != nil {
				return err
			}
		}
	}
	for _, q := range h.queues {
		q.taken.Store(0)
	}
	if h.pool != nil {
		h.pool.Arm()
		h.pool.Open()
	}
	for !h.advance(e.host) {
		// A scan that was cut short must never be taken for a clean one.
		if err := cmp.Or(ctx.Err(), meanwhile()); err != nil {
			h.close()
			return err
		}
	}
	for _, q := range h.queues {
		for i := range q.chunks {
			q.chunks[i].scan.Tally = verify.Tally{}
		}
		for i := range q.chunks {
			q.chunks[i].scan.Tally.Add(q.chunks[i].tally)
		}
	}
	return nil
}

// advance waits a little for the pool, or without one scans a chunk. It reports whether all are scanned.
func (h *hostScans) advance(cpus host.Machine) (done bool) {
	if h.pool != nil {
		return h.pool.Wait(feedEvery)
	}
	for _, q := range h.queues {
		if q.scanNext(cpus) {
			return false
		}
	}
	return true
}

// close returns once no thread touches the buffers.
func (h *hostScans) close() {
	if h.pool != nil {
		h.stopped.Store(true)
		h.pool.Stop()
		h.pool = nil
	}
}
