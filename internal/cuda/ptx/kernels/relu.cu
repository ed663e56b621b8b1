// The workload relu: max(x, 0) of each int8. Package abi explains the parameters.
//
// A thread makes one access and ends, so that the blocks that run at any time
// work within the same few pages, and other kernels soon find an SM.
#include "vector.h"

struct ReluParams {
  u64 input, output, elements;
};

static_assert(sizeof(ReluParams) == 24);

namespace rectifier {

// rectify clears the negative bytes of a word.
DEVICE u32 rectify(u32 word) { return word & ~((word >> 7 & 0x01010101) * 0xFF); }

template <int Words>
DEVICE void relu(const ReluParams& p) {
  constexpr u32 size = sizeof(Vector<Words>);
  u64 offset = (u64(blockIndex()) * blockThreads() + threadIndex()) * size;
  if (offset + size <= p.elements) {
    Vector<Words> v;
    load(v, p.input + offset);
    for (u32& word : v.word) word = rectify(word);
    store(p.output + offset, v);
    return;
  }
#pragma nounroll
  for (; offset < p.elements; offset++) *at<u8>(p.output + offset) = rectify(*at<u8>(p.input + offset));
}

}  // namespace rectifier

#define RELU(words) \
  KERNEL(maxBlockThreads) relu_w##words(ReluParams p) { rectifier::relu<words>(p); }

RELU(1)
RELU(2)
RELU(4)
