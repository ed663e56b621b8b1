// The binary GEMM on Turing's tensor cores.
#include "op_binary.h"
#include "gemm_tensor.h"

struct UnequalBitsByQuarters : UnequalBits {
  static DEVICE void multiply(u32 (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) {
    countUnequalBits(sums[0], sums[1], a[0], b0);
    countUnequalBits(sums[2], sums[3], a[1], b0);
    countUnequalBits(sums[0], sums[1], a[2], b1);
    countUnequalBits(sums[2], sums[3], a[3], b1);
  }
};

// RegisterCopies does without the asynchronous copies that came with Ampere.
struct RegisterCopies {
  static DEVICE void start(u32 to, u64 from, bool present) { *(Chunk*)(staging + to) = present ? *at<const Chunk>(from) : Chunk{}; }
  static DEVICE void group() {}
  template <u32>
  static DEVICE void await() {}
};

TENSOR_KERNEL(bgemm, UnequalBitsByQuarters, 128, 128, 2, RegisterCopies)
