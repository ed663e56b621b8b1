// Executor G for launches of short, plain copies, whose buffers are aligned and less than 2 GiB long.
//
// An SM starts each launch with an empty instruction cache, and every miss costs about 0.16 us. The general
// kernel of move.cu has enough of them to add a fifth to a small copy. These kernels are a single loop.
#include "block_work.h"
#include "vector.h"

namespace {

// shortCopy copies the part of a BlockWork that falls to one of a team of blocks.
template <int Depth>
DEVICE void shortCopy(const BlockWork& s, u32 rank, u32 team) {
  constexpr u32 size = sizeof(Vector<4>);
  u32 bytes = s.bytes, stride = team * blockThreads() * size;
#pragma nounroll
  for (u32 offset = (rank * blockThreads() + threadIndex()) * size; offset < bytes; offset += Depth * stride) {
    Vector<4> v[Depth];
#pragma unroll
    for (int i = 0; i < Depth; i++)
      if (offset + i * stride < bytes) load(v[i], s.src + (offset + i * stride));
#pragma unroll
    for (int i = 0; i < Depth; i++)
      if (offset + i * stride < bytes) store(s.dst + (offset + i * stride), v[i]);
  }
}

template <int Depth>
DEVICE void stampedCopy(const MoveParams& p) {
  u64 start = nanoseconds();
  const BlockWork s = at<const BlockWork>(p.workList)[blockIndex()];
  shortCopy<Depth>(s, s.rank, s.team);
  __syncthreads();
  if (threadIndex() != 0) return;
  awaitWrites(p);
  at<Stamp>(p.stamps)[blockIndex()] = {start, nanoseconds(), 0, 0};
}

}  // namespace

#define SHORT_COPY(depth)                                                                 \
  KERNEL(maxBlockThreads, 1) move_w4_d##depth##_short(MoveParams p) {                     \
    shortCopy<depth>(p.common, blockIndex(), gridBlocks());                               \
  }                                                                                       \
  KERNEL(maxBlockThreads, 1) move_w4_d##depth##_short_stamped(MoveParams p) { stampedCopy<depth>(p); }

SHORT_COPY(1)
SHORT_COPY(2)
SHORT_COPY(4)
SHORT_COPY(8)
