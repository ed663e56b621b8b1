// What the GEMM kernels share. Package abi explains GemmParams.
//
// Once packed, both GEMMs are rows of bytes against rows of bytes, so each kernel is a template over an Op:
//   Input, Sum, Output     the types of an element as it is read, summed and written
//   valuesPerInput         how many of the Depth values an Input holds
//   term(p, row)           what a packed row, counted through both operands, adds to each of its results
//   result(p, sum, terms)  an element of the output
#pragma once
#include "device.h"

struct GemmParams {
  u64 a, b, c, packedA, packedB, counts;
  u32 rows, columns, depth, pitch, group, unused;
};

// A test holds the Go side to the same size.
static_assert(sizeof(GemmParams) == 72);

constexpr u32 chunkBytes = 16;
constexpr u32 packThreads = 128;
constexpr u32 packRows = 32;

template <u32 bytes>
struct Wide {
  typedef u32 Words __attribute__((vector_size(bytes)));
};

using Chunk = Wide<chunkBytes>::Words;
constexpr u32 chunkWords = chunkBytes / sizeof(u32);

// A quad is four neighbouring lanes.
constexpr u32 quadLanes = 4;

struct Corner {
  u32 row, column;
};

// tileCorner places this block's tile. Blocks that run at the same time
// cover a squarish patch, so that they find most of their rows in the L2 cache.
DEVICE Corner tileCorner(const GemmParams& p, u32 tileRows, u32 tileColumns) {
  u32 down = (p.rows + tileRows - 1) / tileRows, across = (p.columns + tileColumns - 1) / tileColumns;
  u32 top = blockIndex() / (p.group * across) * p.group, within = blockIndex() % (p.group * across);
  u32 height = down - top < p.group ? down - top : p.group;
  return {(top + within % height) * tileRows, within / height * tileColumns};
}

// termOfRow and termOfColumn may be asked beyond the edge of the output.
template <class Op>
DEVICE u32 termOfRow(const GemmParams& p, u32 row) {
  return Op::term(p, row < p.rows ? row : 0);
}

template <class Op>
DEVICE u32 termOfColumn(const GemmParams& p, u32 column) {
  return Op::term(p, p.rows + (column < p.columns ? column : 0));
}

// storeRun writes as many of some neighbouring results as lie within the output. The column is
// a multiple of their count, and aligned says that the output's width is one too.
template <class Output, u32 count>
DEVICE void storeRun(const GemmParams& p, u32 row, u32 column, const Output (&run)[count], bool aligned) {
  using Words = typename Wide<sizeof run>::Words;
  const u64 address = p.c + u64(row) * p.columns * sizeof(Output) + u64(column) * sizeof(Output);
  const int room = row < p.rows ? int(p.columns - column) : 0;
  if (aligned) {
    if (room > 0) *at<Words>(address) = __builtin_bit_cast(Words, run);
    return;
  }
#pragma unroll
  for (u32 i = 0; i < count; i++)
    if (int(i) < room) at<Output>(address)[i] = run[i];
}
