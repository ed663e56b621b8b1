package numa

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/go-transferbench/transferbench/internal/sysfs"
)

// Go runs fn on a thread of its own that is pinned to the CPUs, or with none
// is left unpinned. It returns once the thread is in place, or with an error
// and without running fn. The thread ends with fn, so that no other goroutine
// inherits its CPUs; fn must not unlock it.
func Go(cpus []int, fn func()) error {
	placed := make(chan error)
	go onDisposableThread(func() {
		err := pin(cpus)
		placed <- err
		if err == nil {
			fn()
		}
	})
	return <-placed
}

// onDisposableThread runs fn locked to a thread that the runtime destroys
// afterwards. It must be the whole of a goroutine.
func onDisposableThread(fn func()) {
	runtime.LockOSThread()
	if unix.Gettid() != os.Getpid() {
		fn()
		return
	}
	// The main thread never exits, and its CPUs are taken for the process's.
	// While this goroutine holds it, the next cannot land on it.
	defer runtime.UnlockOSThread()
	locked := make(chan struct{})
	go onDisposableThread(func() {
		close(locked)
		fn()
	})
	<-locked
}

// run is Go for a caller who waits for fn.
func run(cpus []int, fn func() error) error {
	done := make(chan error)
	if err := Go(cpus, func() { done <- fn() }); err != nil {
		return err
	}
	return <-done
}

// pin confines the calling thread to the CPUs, if there are any.
func pin(cpus []int) error {
	if len(cpus) == 0 {
		return nil
	}
	if slices.Min(cpus) < 0 || slices.Max(cpus) > sysfs.MaxID {
		return fmt.Errorf("pinning a thread to CPUs %v: no such CPU", cpus)
	}
	set := unix.NewCPUSet(slices.Max(cpus) + 1)
	for _, cpu := range cpus {
		set.Set(cpu)
	}
	if err := unix.SchedSetaffinityDynamic(0, set); err != nil {
		return fmt.Errorf("pinning a thread to CPUs %v: %w", cpus, err)
	}
	return nil
}

// allowedCPUs returns the CPUs of the main thread, which Go never pins.
func allowedCPUs() ([]int, error) {
	for size := 1024; ; size *= 2 {
		set := unix.NewCPUSet(size)
		err := unix.SchedGetaffinityDynamic(os.Getpid(), set)
		if errors.Is(err, unix.EINVAL) && size < sysfs.MaxID {
			continue // the kernel's masks are larger
		}
		if err != nil {
			return nil, fmt.Errorf("reading the CPUs that this process may use: %w", err)
		}
		var cpus []int
		for cpu := range size {
			if set.IsSet(cpu) {
				cpus = append(cpus, cpu)
			}
		}
		return cpus, nil
	}
}
