// A GEMM without tensor cores. Op::add(sum, a, b) adds the product of two packed words.
#pragma once
#include "gemm_common.h"

extern SHARED __attribute__((aligned(128))) u8 staging[];

constexpr u32 plainThreads = 256;

// Each thread computes a square with a chunk's words to a side. Shared memory holds a slice of
// each operand transposed, so that one load gives the same word of all the square's rows.
template <class Op>
DEVICE void plainProduct(const GemmParams& p) {
  constexpr u32 side = 64, square = chunkWords, sliceChunks = plainThreads / side, sliceWords = sliceChunks * chunkWords;
  static_assert(side / square * (side / square) == plainThreads);
  u32 *sliceA = (u32*)staging, *sliceB = sliceA + sliceWords * side;
  const Corner tile = tileCorner(p, side, side);
  const u32 loadRow = threadIndex() % side, loadChunk = threadIndex() / side;
  const u32 down = threadIndex() / (side / square) * square, across = threadIndex() % (side / square) * square;
  auto load = [&](u64 packed, u32 row, u32 rows, u32 start) {
    u32 offset = start + loadChunk * chunkBytes;
    return row < rows && offset < p.pitch ? *at<const Chunk>(packed + u64(row) * p.pitch + offset) : Chunk{};
  };

  typename Op::Sum sums[square][square] = {};
#pragma nounroll
  for (u32 start = 0; start < p.pitch; start += sliceChunks * chunkBytes) {
    Chunk a = load(p.packedA, tile.row + loadRow, p.rows, start), b = load(p.packedB, tile.column + loadRow, p.columns, start);
    __syncthreads();
#pragma unroll
    for (u32 i = 0; i < chunkWords; i++) {
      sliceA[(loadChunk * chunkWords + i) * side + loadRow] = a[i];
      sliceB[(loadChunk * chunkWords + i) * side + loadRow] = b[i];
    }
    __syncthreads();
#pragma unroll 4
    for (u32 word = 0; word < sliceWords; word++) {
      a = *(const Chunk*)&sliceA[word * side + down], b = *(const Chunk*)&sliceB[word * side + across];
#pragma unroll
      for (u32 i = 0; i < square * square; i++) Op::add(sums[i / square][i % square], a[i / square], b[i % square]);
    }
  }

#pragma unroll
  for (u32 i = 0; i < square; i++) {
    const u32 row = tile.row + down + i, column = tile.column + across;
    typename Op::Output run[square];
#pragma unroll
    for (u32 j = 0; j < square; j++) run[j] = Op::result(p, sums[i][j], termOfRow<Op>(p, row) + termOfColumn<Op>(p, column + j));
    storeRun(p, row, column, run, p.columns % square == 0);
  }
}
