// The binary GEMM's operations. Of n pairs of bits, each that differs counts -1 and each other +1.
#pragma once
#include "gemm_common.h"

// UnequalBits sums how many differ.
struct UnequalBits {
  using Input = u32;
  using Sum = u32;
  using Output = float;
  static constexpr u32 valuesPerInput = 32;

  static DEVICE u32 term(const GemmParams&, u32) { return 0; }
  static DEVICE float result(const GemmParams& p, u32 unequal, u32) { return int(p.depth - 2 * unequal); }
  static DEVICE void add(u32& sum, u32 a, u32 b) { sum += __builtin_popcount(a ^ b); }
};
