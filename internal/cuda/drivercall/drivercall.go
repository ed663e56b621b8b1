// Package drivercall keeps track of the calls into NVIDIA's libraries that are under way, so that
// one that never returns can be named.
//
// Iterations are timed around these calls. [Begin] and [Running.End] therefore read no clock and
// allocate nothing: they only take and release a slot in a table, which [Watch] looks at once a second.
package drivercall

import (
	"runtime"
	"sync/atomic"
)

// A Kind says how long a call may rightly take, as a multiple of the timeout.
type Kind int

const (
	// Ordinary calls take microseconds, or a time that grows with the size of a buffer.
	Ordinary Kind = 1
	// Startup calls load a library, or start or stop GPUs. Without persistence mode each GPU takes seconds.
	Startup Kind = 4
	// Compile calls may compile kernels.
	Compile Kind = 10
)

// A Call describes one call into a library.
type Call struct {
	Name string
	// GPU is the UUID of the GPU that the call is for, or other words for it while that is unknown.
	// It is empty for a call that concerns no single GPU.
	GPU  string
	Kind Kind
	// CopyBytes is the size of a copy that the call may wait for.
	CopyBytes int64
}

// The states of a slot.
const (
	free int32 = iota
	// locked gives one goroutine the other fields.
	locked
	running
)

type slot struct {
	state atomic.Int32
	call  Call
	// seen counts the ticks of the watchdog during the call, and charged those that count towards its limit.
	seen, charged int
	// Threads that make calls at the same time must not share a cache line.
	_ [56]byte
}

// slots has room for more threads than call the driver at once in any usual run. A call that finds
// no room is not watched, but a driver that hangs then holds up the calls that are.
var slots [256]slot

// Running is a call that has begun.
type Running struct{ slot *slot }

// Begin records that a call is about to be made.
func Begin(call Call) Running {
	for i := range slots {
		s := &slots[i]
		if s.state.Load() == free && s.state.CompareAndSwap(free, locked) {
			s.call, s.seen, s.charged = call, 0, 0
			s.state.Store(running)
			return Running{s}
		}
	}
	return Running{}
}

// End records that the call has returned.
func (r Running) End() {
	for r.slot != nil && !r.slot.state.CompareAndSwap(running, free) {
		runtime.Gosched() // The watchdog is reading the slot.
	}
}

// eachRunning visits the slots of the calls that are under way, each while it is locked.
func eachRunning(visit func(*slot)) {
	for i := range slots {
		s := &slots[i]
		if s.state.Load() == running && s.state.CompareAndSwap(running, locked) {
			visit(s)
			s.state.Store(running)
		}
	}
}

var largestBuffer atomic.Int64

// NoteBuffer is called before the driver allocates, pins or maps a buffer. Any later call may wait
// for work on the buffer or release it, so the largest one lengthens every limit.
func NoteBuffer(bytes int64) {
	for largest := largestBuffer.Load(); bytes > largest; largest = largestBuffer.Load() {
		largestBuffer.CompareAndSwap(largest, bytes)
	}
}
