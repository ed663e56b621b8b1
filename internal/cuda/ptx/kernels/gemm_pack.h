// Packing gives both operands of a GEMM aligned rows with nothing but zeros after their values.
#pragma once
#include "gemm_common.h"

// packRow has a quad pack one row, and returns how many set bits this lane has met. The lanes of a warp
// read whole sectors and write whole sectors, whether or not B comes transposed.
template <class Op>
DEVICE u32 packRow(const GemmParams& p, u32 row, bool transposedB) {
  using Input = typename Op::Input;
  constexpr u32 chunkInputs = chunkBytes / sizeof(Input);
  const u32 inputs = (p.depth + Op::valuesPerInput - 1) / Op::valuesPerInput, spare = inputs * Op::valuesPerInput - p.depth;
  const bool ofB = row >= p.rows, strided = ofB && transposedB;
  if (ofB) row -= p.rows;
  const Input* from = at<const Input>(ofB ? p.b : p.a) + u64(row) * (strided ? 1 : inputs);
  const u32 stride = strided ? p.columns : 1;
  Chunk* to = at<Chunk>((ofB ? p.packedB : p.packedA) + u64(row) * p.pitch);

  // The loads of a whole batch are in flight before its first store.
  constexpr u32 batch = 4;
  const u32 chunks = p.pitch / chunkBytes;
  u32 ones = 0;
#pragma nounroll
  for (u32 first = threadIndex() % quadLanes; first < chunks; first += batch * quadLanes) {
    Input values[batch][chunkInputs];
#pragma unroll
    for (u32 b = 0; b < batch; b++) {
#pragma unroll
      for (u32 i = 0; i < chunkInputs; i++) {
        u32 index = (first + b * quadLanes) * chunkInputs + i;
        values[b][i] = index < inputs ? from[u64(index) * stride] : 0;
      }
    }
#pragma unroll
    for (u32 b = 0; b < batch; b++) {
      u32 chunk = first + b * quadLanes;
#pragma unroll
      for (u32 i = 0; i < chunkInputs; i++) {
        if (chunk * chunkInputs + i == inputs - 1) values[b][i] &= ~0u >> spare;
        ones += __builtin_popcount(values[b][i]);
      }
      if (chunk < chunks) to[chunk] = __builtin_bit_cast(Chunk, values[b]);
    }
  }
  return ones;
}

// rowToPack is this quad's, counted through both operands. The last block has some beyond their end.
DEVICE u32 rowToPack() {
  static_assert(packRows * quadLanes == packThreads);
  return blockIndex() * packRows + threadIndex() / quadLanes;
}
