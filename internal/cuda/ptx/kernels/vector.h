// Loads and stores of 4, 8 and 16 bytes of global memory.
#pragma once
#include "device.h"

template <int Words>
struct alignas(4 * Words) Vector {
  u32 word[Words];
};

// Package ptx swaps the .cs (streaming) hint for the one that a run asks for.
DEVICE void load(Vector<1>& v, u64 from) {
  asm volatile("ld.global.cs.b32 %0, [%1];" : "=r"(v.word[0]) : "l"(from));
}
DEVICE void load(Vector<2>& v, u64 from) {
  asm volatile("ld.global.cs.v2.b32 {%0, %1}, [%2];" : "=r"(v.word[0]), "=r"(v.word[1]) : "l"(from));
}
DEVICE void load(Vector<4>& v, u64 from) {
  asm volatile("ld.global.cs.v4.b32 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.word[0]), "=r"(v.word[1]), "=r"(v.word[2]), "=r"(v.word[3])
               : "l"(from));
}
DEVICE void store(u64 to, const Vector<1>& v) {
  asm volatile("st.global.cs.b32 [%0], %1;" ::"l"(to), "r"(v.word[0]));
}
DEVICE void store(u64 to, const Vector<2>& v) {
  asm volatile("st.global.cs.v2.b32 [%0], {%1, %2};" ::"l"(to), "r"(v.word[0]), "r"(v.word[1]));
}
DEVICE void store(u64 to, const Vector<4>& v) {
  asm volatile("st.global.cs.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(v.word[0]), "r"(v.word[1]),
               "r"(v.word[2]), "r"(v.word[3]));
}
