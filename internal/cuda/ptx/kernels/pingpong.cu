// Ping-pong: each block is one half, which trades flags with another. Package abi explains the structs.
#include "gate.h"

struct PingPongParams {
  GateParams gate;
  u64 halves, results, nanoseconds;
  u32 spinLimit, unused;
};

struct PingPongHalf {
  u64 src, out, in, outKey, inKey;
  u32 srcWord, laps, bytes, stride, serves, unused;
};

struct PingPongResult {
  u64 nanoseconds, seen;
  u32 lap, ended;
};

// A test holds the Go structs to the same sizes.
static_assert(sizeof(PingPongParams) == 56);
static_assert(sizeof(PingPongHalf) == 64);
static_assert(sizeof(PingPongResult) == 24);

namespace {

constexpr u64 tokenStep = 0x9E3779B97F4A7C15;

// send writes a token. Where there is a source, the store has to wait for a word of it, and is wrong if that is.
// These accesses have the scope of the system, so no cache but that of the memory itself answers or holds them.
DEVICE void send(const PingPongHalf& h, u32 offset, u64 token) {
  if (h.src != 0) {
    u32 word;
    asm volatile("ld.relaxed.sys.global.u32 %0, [%1];" : "=r"(word) : "l"(h.src) : "memory");
    token ^= word ^ h.srcWord;
  }
  asm volatile("st.relaxed.sys.global.u64 [%0], %1;" ::"l"(h.out + offset), "l"(token) : "memory");
}

// receive polls a flag until it holds the token or the wait is over, and returns what it held last.
// The clock is read only in a long wait, so that it adds nothing to a lap.
DEVICE u64 receive(u64 flag, u64 token, u32 spinLimit, u64 deadline) {
  constexpr u32 pollsPerLook = 256;
  u64 since = 0, waited = 0;
#pragma nounroll
  for (u32 polls = 1;; polls++) {
    u64 seen;
    asm volatile("ld.relaxed.sys.global.u64 %0, [%1];" : "=l"(seen) : "l"(flag) : "memory");
    if (seen == token || polls == spinLimit) return seen;
    if (polls % pollsPerLook != 0) continue;
    // The look before this one decides, so that a partner that was preempted too has time to answer.
    if (waited > deadline) return seen;
    u64 now = nanoseconds();
    if (polls == pollsPerLook) since = now;
    waited = now - since;
  }
}

DEVICE PingPongResult play(const PingPongHalf& h, const PingPongParams& p) {
  PingPongResult result = {};
  u64 turn = (u64(p.gate.ticket) << 32) * tokenStep, start = 0;
#pragma nounroll
  for (u32 offset = 0; result.lap <= h.laps; result.lap++, turn += tokenStep) {
    if (h.serves) send(h, offset, h.outKey + turn);
    result.seen = receive(h.in + offset, h.inKey + turn, result.lap == 0 ? 0 : p.spinLimit, p.nanoseconds);
    if (result.seen != h.inKey + turn) return result;
    if (!h.serves) send(h, offset, h.outKey + turn);
    if (result.lap == 0) start = nanoseconds();
    offset += h.stride;
    if (offset >= h.bytes) offset -= h.bytes;
  }
  result.nanoseconds = nanoseconds() - start;
  return result;
}

}  // namespace

KERNEL(warpThreads) pingpong(PingPongParams p) {
  const PingPongHalf half = at<const PingPongHalf>(p.halves)[blockIndex()];
  PingPongResult result = {};
  if (passGate(p.gate)) result = play(half, p);
  result.ended = 1;
  at<PingPongResult>(p.results)[blockIndex()] = result;
}
