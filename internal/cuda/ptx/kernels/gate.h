// The wait at the start gate.
#pragma once
#include "abi.h"

// passGate waits for the gate to open. If that takes too long, it marks the gate as expired and returns false.
DEVICE bool passGate(const GateParams& p) {
  volatile Gate* gate = at<Gate>(p.gate);
  u64 start = nanoseconds();
  for (;;) {
    // The clock is read first, so that a kernel that was preempted still sees an open gate.
    bool late = nanoseconds() - start > p.nanoseconds;
    if (int(gate->opened - p.ticket) >= 0) return true;
    if (late) break;
  }
  gate->expired = p.ticket;
  return false;
}
