// The bfloat16 GEMM's operations.
#pragma once
#include "bfloat16.h"
#include "gemm_common.h"

struct BFloat16Product {
  using Input = unsigned short;
  using Sum = float;
  using Output = Input;
  static constexpr u32 valuesPerInput = 1;

  static DEVICE u32 term(const GemmParams&, u32) { return 0; }
  static DEVICE Output result(const GemmParams&, float sum, u32) { return rounded(sum) >> 16; }
  static DEVICE void add(float& sum, u32 a, u32 b) {
    sum = __builtin_fmaf(widened(a, false), widened(b, false), sum);
    sum = __builtin_fmaf(widened(a, true), widened(b, true), sum);
  }
};
