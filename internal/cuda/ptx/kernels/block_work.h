// What the kernels that carry out a BlockWork have in common.
#pragma once
#include "abi.h"

// workOf returns the work of one of a launch's sub-executors.
DEVICE BlockWork workOf(const MoveParams& p, u32 index) {
  BlockWork s = p.common;
  s.rank = index;
  if (p.workList) {
    s = at<const BlockWork>(p.workList)[index];
    // Without this the compiler chooses between the two addresses, and so moves the parameter to the stack.
    asm volatile("" ::: "memory");
  }
  return s;
}

// awaitWrites waits until the writes that this thread has made or seen have got as far as the launch asks.
DEVICE void awaitWrites(const MoveParams& p) {
  if (p.fence == systemScope) systemFence();
  if (p.fence == deviceScope) asm volatile("fence.acq_rel.gpu;" ::: "memory");
}

// S is BlockWork, which may be volatile.
template <class S>
DEVICE u64 source(const S& s, u32 i) {
  return at<const u64>(s.ends)[i];
}
template <class S>
DEVICE u64 destination(const S& s, u32 i) {
  return at<const u64>(s.ends)[s.sources + i];
}

// Body is the part of a BlockWork that moves in vectors of some size. It starts on a cache
// line. The few bytes of head and tail around it move a word at a time.
struct Body {
  u64 offset, bytes;
  u32 head, tail;

  template <class S>
  DEVICE Body(const S& s, u32 vectorBytes) {
    constexpr u32 line = 128;
    head = -((s.sources ? s.src : s.dst) + s.offset) % line;
    if (head > s.bytes) head = s.bytes;
    tail = (s.bytes - head) % vectorBytes;
    offset = s.offset + head;
    bytes = s.bytes - head - tail;
  }

  // eachEdge calls visit with the offset of each word of head and tail that falls to one of lanes threads.
  template <class Visit>
  DEVICE void eachEdge(u32 lane, u32 lanes, Visit visit) const {
#pragma nounroll
    for (u32 edge = 4 * lane; edge < head + tail; edge += 4 * lanes)
      visit(offset - head + edge + (edge < head ? 0 : bytes));
  }
};

// claimTile returns n for a team's nth claim, which wins tile n + team if there is one. Member r
// begins with tile r and claims once for each tile that it handles. That makes as
// many claims as tiles, so the counter wraps to 0 just as the launch ends.
template <class S>
DEVICE u32 claimTile(const S& s, u32 tiles) {
  u64 counter = s.ends + sizeof(u64) * (s.sources + s.destinations);
  u32 claimed;
  asm volatile("atom.global.inc.u32 %0, [%1], %2;" : "=r"(claimed) : "l"(counter), "r"(tiles - 1));
  return claimed;
}
