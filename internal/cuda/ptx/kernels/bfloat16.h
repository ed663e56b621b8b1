// bfloat16 is the high half of a float32.
#pragma once
#include "device.h"

// widened returns the first or second bfloat16 of a word.
DEVICE float widened(u32 pair, bool second) { return __builtin_bit_cast(float, second ? pair & 0xFFFF0000 : pair << 16); }

// rounded has the nearest bfloat16 in its high half, ties to even. Volta has no instruction for that.
DEVICE u32 rounded(float finite) {
  u32 bits = __builtin_bit_cast(u32, finite);
  return bits + 0x7FFF + (bits >> 16 & 1);
}
