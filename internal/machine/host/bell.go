package host

import (
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// patient is the limit of a wait that needs none.
const patient = time.Hour

// bell wakes one goroutine, which then looks for itself at what has changed.
type bell interface {
	// ring never blocks. A ring with nobody waiting ends the next wait.
	ring()
	// await returns after a ring or the limit, and sometimes for no reason.
	await(limit time.Duration)
}

// kernelBell sleeps in a futex. That wakes a locked thread directly, where Go's
// scheduler goes through a second thread and now and then allocates. But the
// sleeper keeps its P for up to 10 ms, so every party must have its own.
type kernelBell struct{ rung atomic.Uint32 }

// From linux/futex.h: FUTEX_WAIT_PRIVATE and FUTEX_WAKE_PRIVATE.
const futexWait, futexWake = 128, 129

func (b *kernelBell) ring() {
	if b.rung.Swap(1) == 0 {
		_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&b.rung)), futexWake, 1)
	}
}

func (b *kernelBell) await(limit time.Duration) {
	// The kernel sleeps only if the word is still 0. Every failure is an early return.
	span := unix.NsecToTimespec(limit.Nanoseconds())
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&b.rung)), futexWait, 0, uintptr(unsafe.Pointer(&span)), 0, 0)
	b.rung.Swap(0)
}

// schedulerBell sleeps on a channel, which frees the sleeper's P at once.
type schedulerBell struct {
	rung  chan struct{}
	timer *time.Timer
}

func newSchedulerBell() *schedulerBell {
	return &schedulerBell{rung: make(chan struct{}, 1), timer: time.NewTimer(patient)}
}

func (b *schedulerBell) ring() {
	select {
	case b.rung <- struct{}{}:
	default:
	}
}

func (b *schedulerBell) await(limit time.Duration) {
	b.timer.Reset(limit)
	select {
	case <-b.rung:
	case <-b.timer.C:
	}
}
