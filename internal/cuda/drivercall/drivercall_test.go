package drivercall

import (
	"sync"
	"testing"
	"time"
)

const timeout = 30 * time.Second

// ticksUntilStuck returns how many ticks, of a second each, pass before the watchdog raises its alarm, or 0 if it does not.
func ticksUntilStuck(w *Watchdog, most int) (int, []Blocked) {
	for ticks := 1; ticks <= most; ticks++ {
		if blocked := w.tick(); blocked != nil {
			return ticks, blocked
		}
	}
	return 0, nil
}

func TestEachCallHasItsStatedLimit(t *testing.T) {
	defer largestBuffer.Store(0)
	for _, c := range []struct {
		call    Call
		buffer  int64
		seconds int
	}{
		{Call{Name: "cuEventQuery", GPU: "GPU-1", Kind: Ordinary}, 0, 30},
		{Call{Name: "cuInit", Kind: Startup}, 0, 120},
		{Call{Name: "cuModuleLoadDataEx", Kind: Compile}, 0, 300},
		{Call{Name: "cuMemcpyAsync", Kind: Ordinary, CopyBytes: 8e9}, 0, 830},
		{Call{Name: "cuMemHostRegister", Kind: Ordinary}, 500e9, 5030},
	} {
		NoteBuffer(c.buffer)
		NoteBuffer(c.buffer / 2)
		call := Begin(c.call)
		// The call may have begun just before the first tick.
		ticks, blocked := ticksUntilStuck(newWatchdog(timeout), 10000)
		call.End()
		if want := (Blocked{c.call, time.Duration(c.seconds) * time.Second}); ticks != c.seconds+1 || blocked[0] != want {
			t.Errorf("after %d ticks it names %v, want %v", ticks, blocked, want)
		}
	}
}

func TestCallsThatReturnAreNotAddedUp(t *testing.T) {
	w := newWatchdog(timeout)
	for range 10 {
		call := Begin(Call{Name: "cuEventQuery", Kind: Ordinary})
		ticks, _ := ticksUntilStuck(w, 30)
		call.End()
		if ticks != 0 || w.Blocked() != nil {
			t.Fatalf("the alarm came after %d ticks, and %v is blocked", ticks, w.Blocked())
		}
	}
}

func TestACallMayWaitForOneThatRightlyTakesLong(t *testing.T) {
	w := newWatchdog(timeout)
	compiling, waiting := Begin(Call{Name: "cuModuleLoadDataEx", Kind: Compile}), Begin(Call{Name: "cuEventQuery", Kind: Ordinary})
	defer waiting.End()
	if ticks, _ := ticksUntilStuck(w, 200); ticks != 0 {
		t.Errorf("the alarm came after %d ticks of compiling", ticks)
	}
	compiling.End()
	if ticks, _ := ticksUntilStuck(w, 200); ticks != 30 {
		t.Errorf("the alarm came %d ticks after the compiling, want 30", ticks)
	}
}

func TestTheOldestCallIsNamedFirst(t *testing.T) {
	w := newWatchdog(timeout)
	returns := Begin(Call{Name: "cuEventRecord", Kind: Ordinary})
	defer Begin(Call{Name: "cuLaunchKernel", Kind: Ordinary}).End()
	returns.End()
	w.tick()
	defer Begin(Call{Name: "cuMemFree", Kind: Ordinary}).End()
	if _, blocked := ticksUntilStuck(w, 100); len(blocked) != 2 || blocked[0].Name != "cuLaunchKernel" {
		t.Errorf("it names %v", blocked)
	}
}

func TestCallsOnManyThreadsLeaveNothingBehind(t *testing.T) {
	w := newWatchdog(timeout)
	var threads sync.WaitGroup
	for range 2 * len(slots) {
		threads.Go(func() {
			for range 20 {
				call := Begin(Call{Name: "cuMemcpyAsync", Kind: Ordinary})
				time.Sleep(time.Microsecond)
				call.End()
			}
		})
	}
	ticksUntilStuck(w, 30)
	threads.Wait()
	if ticks, blocked := ticksUntilStuck(w, 100); ticks != 0 {
		t.Errorf("%v is left", blocked)
	}
}

func TestACallAllocatesNothing(t *testing.T) {
	if n := testing.AllocsPerRun(100, func() { Begin(Call{Name: "cuEventQuery", Kind: Ordinary}).End() }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkCall(b *testing.B) {
	for b.Loop() {
		Begin(Call{Name: "cuEventQuery", GPU: "GPU-1", Kind: Ordinary}).End()
	}
}
