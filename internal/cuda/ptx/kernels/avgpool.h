// What the kernels of the workload avgpool have in common. Package abi explains the parameters.
#pragma once
#include "bfloat16.h"
#include "device.h"

struct Divisor {
  u32 value, factor, shift;

  DEVICE u32 divide(u32 n) const { return ((u64(n) * factor >> 32) + n) >> shift; }
};

struct AvgPoolParams {
  u64 input, output, planes;
  u32 height, width, pooledH, pooledW, windowH, windowW;
  Divisor strideH, strideW;
  u32 elementBytes, backward;
  float scale;
  Divisor down, across;
  u32 blockStrips, lanes, unused;
};

static_assert(sizeof(AvgPoolParams) == 120);

namespace pooling {

constexpr u32 poolMostThreads = 512;

template <class T>
DEVICE T lesser(T a, T b) {
  return a < b ? a : b;
}

// The types of element. Each reads element i of some words, and makes word w of some values.

struct f32 {
  using Bits = u32;
  static constexpr int inWord = 1;

  static DEVICE float element(const u32* words, int i) { return __builtin_bit_cast(float, words[i]); }
  static DEVICE u32 word(const float* values, int w) { return __builtin_bit_cast(u32, values[w]); }
};

struct bf16 {
  using Bits = unsigned short;
  static constexpr int inWord = 2;

  static DEVICE float element(const u32* words, int i) { return widened(words[i / 2], i % 2); }
  static DEVICE u32 word(const float* values, int w) {
    constexpr u32 highHalves = 0x7632;
    return __nvvm_prmt(rounded(values[2 * w]), rounded(values[2 * w + 1]), highHalves);
  }
};

}  // namespace pooling
