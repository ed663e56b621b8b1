// The kernels of package probe, which move no data. Package abi explains their structs.
#include "device.h"

struct EmptyParams {
  u32 unused;
};

struct ClockParams {
  u64 readings, barrier, nanoseconds;
  u32 reads, unused;
};

struct ClockReading {
  u64 time, took, sum;
  u32 tick, sm;
};

// A test holds the Go structs to the same sizes.
static_assert(sizeof(EmptyParams) == 4);
static_assert(sizeof(ClockParams) == 32);
static_assert(sizeof(ClockReading) == 32);

namespace {

// allArrive waits for every block of the grid, and reports whether they came in time.
DEVICE bool allArrive(const ClockParams& p) {
  __atomic_fetch_add(at<u32>(p.barrier), 1, __ATOMIC_RELAXED);
  const volatile u32* arrived = at<u32>(p.barrier);
  for (u64 start = nanoseconds();;) {
    // The clock is read first, so that a kernel that was preempted still sees the others arrive.
    bool late = nanoseconds() - start > p.nanoseconds;
    if (*arrived >= gridBlocks()) return true;
    if (late) return false;
  }
}

// smallestStep watches a few steps of the clock. Its deadline is a count, since the clock may not move.
DEVICE u32 smallestStep() {
  constexpr u32 steps = 16, mostReads = 1 << 16;
  u32 smallest = 0;
  u64 before = nanoseconds();
#pragma nounroll
  for (u32 seen = 0, reads = 0; seen < steps && reads < mostReads; reads++) {
    u64 now = nanoseconds();
    u32 step = now - before;
    before = now;
    if (step == 0) continue;
    seen++;
    if (smallest == 0 || step < smallest) smallest = step;
  }
  return smallest;
}

}  // namespace

KERNEL(maxBlockThreads) empty(EmptyParams) {}

KERNEL(warpThreads) wallclock(ClockParams p) {
  ClockReading reading = {};
  if (p.barrier == 0 || allArrive(p)) {
    reading.time = nanoseconds();
    reading.tick = smallestStep();
    u64 start = nanoseconds(), now = start;
    for (u32 i = 0; i < p.reads; i++) {
      now = nanoseconds();
      reading.sum += now - start;
    }
    reading.took = now - start;
  }
  reading.sm = __nvvm_read_ptx_sreg_smid();
  at<ClockReading>(p.readings)[blockIndex()] = reading;
}
