package host

import (
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// forever is the limit of a wait that needs none.
const forever = time.Hour

// notifier wakes one goroutine, which then looks for itself at what has changed.
type notifier interface {
	// notify never blocks. A notification with nobody waiting ends the next wait.
	notify()
	// await returns after a notification or the limit, and sometimes for no reason.
	await(limit time.Duration)
}

// kernelNotifier sleeps in a futex. That wakes a locked thread directly, where Go's
// scheduler goes through a second thread and now and then allocates. But the
// sleeper keeps its P for up to 10 ms, so every goroutine that waits must have its own.
type kernelNotifier struct{ pending atomic.Uint32 }

// From linux/futex.h: FUTEX_WAIT_PRIVATE and FUTEX_WAKE_PRIVATE.
const futexWait, futexWake = 128, 129

func (b *kernelNotifier) notify() {
	if b.pending.Swap(1) == 0 {
		_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&b.pending)), futexWake, 1)
	}
}

func (b *kernelNotifier) await(limit time.Duration) {
	// The kernel sleeps only if the word is still 0. Every failure is an early return.
	span := unix.NsecToTimespec(limit.Nanoseconds())
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&b.pending)), futexWait, 0, uintptr(unsafe.Pointer(&span)), 0, 0)
	b.pending.Swap(0)
}

// schedulerNotifier sleeps on a channel, which frees the sleeper's P at once.
type schedulerNotifier struct {
	pending chan struct{}
	timer   *time.Timer
}

func newSchedulerNotifier() *schedulerNotifier {
	return &schedulerNotifier{pending: make(chan struct{}, 1), timer: time.NewTimer(forever)}
}

func (b *schedulerNotifier) notify() {
	select {
	case b.pending <- struct{}{}:
	default:
	}
}

func (b *schedulerNotifier) await(limit time.Duration) {
	b.timer.Reset(limit)
	select {
	case <-b.pending:
	case <-b.timer.C:
	}
}
