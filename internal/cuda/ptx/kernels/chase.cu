// The kernel that measures the latency of memory. Package abi explains its structs.
#include "device.h"

struct ChaseParams {
  u64 chain, walk, nanoseconds;
  u32 first, last, bursts, block;
};

struct ChaseWalk {
  u64 took, checksum;
  u32 bursts, end, sm, unused;
};

// A test holds the Go side to the same sizes and constants.
static_assert(sizeof(ChaseParams) == 40);
static_assert(sizeof(ChaseWalk) == 32);

namespace {

constexpr u32 linkBytes = 128;
constexpr u32 chaseBurst = 8;
constexpr u32 chaseFactor = 33;

// follow reads a link with an ordinary load, which may use every cache.
DEVICE u64 follow(const ChaseParams& p, u32 link) {
  u64 word;
  asm volatile(
      "{ .reg .u32 link; .reg .u64 address;\n"
      "min.u32 link, %1, %2;\n"
      "mad.wide.u32 address, link, %3, %4;\n"
      "ld.global.u64 %0, [address]; }"
      : "=l"(word)
      : "r"(link), "r"(p.last), "n"(linkBytes), "l"(p.chain)
      : "memory");
  return word;
}

}  // namespace

KERNEL(warpThreads) chase(ChaseParams p) {
  if (blockIndex() != p.block) return;
  ChaseWalk walk = {.end = p.first, .sm = u32(__nvvm_read_ptx_sreg_smid())};
  const u64 began = nanoseconds();
  u64 start = 0;
#pragma nounroll
  for (;; walk.bursts++) {
#pragma unroll
    for (u32 step = 0; step < chaseBurst; step++) {
      u64 word = follow(p, walk.end);
      walk.checksum = walk.checksum * chaseFactor + word;
      walk.end = word;
    }
    // Start and stop are read at the same point of a burst, so whole loads lie
    // between them whether or not the read waits for the one in flight.
    u64 now = nanoseconds();
    if (walk.bursts == 0) start = now;
    walk.took = now - start;
    if (walk.bursts == p.bursts || now - began > p.nanoseconds) break;
  }
  *at<ChaseWalk>(p.walk) = walk;
}
