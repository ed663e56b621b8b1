package host

import (
	"testing"
	"time"
)

func TestFreeTakesOnlyWhatWasAllocated(t *testing.T) {
	r := newRig(t)
	addr, err := r.m.Alloc(r.node.ID, 8192)
	if err != nil {
		t.Fatal(err)
	}
	if inside, first, again := r.m.Free(addr+4096), r.m.Free(addr), r.m.Free(addr); inside == nil || first != nil || again == nil {
		t.Errorf("freeing the middle: %v; the block: %v; the block again: %v", inside, first, again)
	}
}

func TestSpansAreTheMemoryItself(t *testing.T) {
	r := newRig(t)
	addr, words := r.buffer(64, 0)
	words[3] = 7
	if spans := r.m.Spans(addr+12, 20); len(spans) != 1 || spans[0].First != 0 || len(spans[0].Words) != 5 || spans[0].Words[0] != 7 {
		t.Errorf("spans %+v", spans)
	}
}

func TestIdle(t *testing.T) {
	for waited, want := range map[time.Duration]time.Duration{0: 0, 100 * time.Millisecond: 0, 2 * time.Second: 2 * time.Millisecond} {
		if got := pauseAfter(waited); got != want {
			t.Errorf("after %v the pause is %v, want %v", waited, got, want)
		}
	}
}
