// A GEMM on the tensor cores. Op::multiply(sums, a, b0, b1) is one of the steps that tensor.h describes.
//
// A block walks along its rows of both operands a slice at a time, through a ring of stages in
// shared memory. Each warp keeps the sums of a 64 × 64 part of the tile in its registers.
#pragma once
#include "gemm_common.h"
#include "tensor.h"

constexpr u32 sliceBytes = 128, stepBytes = 32, sliceSteps = sliceBytes / stepBytes, sliceChunks = sliceBytes / chunkBytes;
constexpr u32 warpSide = 64, stepRows = 16, stepColumns = 8;

// placeOf says where a stage keeps a chunk of a row. A slice is as wide as all the banks, so each of
// eight neighbouring rows has its chunks in another order, and loadMatrices meets no conflict.
DEVICE u32 placeOf(u32 row, u32 chunk) { return row * sliceBytes + (chunk ^ row % sliceChunks) * chunkBytes; }

// AsyncCopies moves slices into shared memory without passing them through registers.
struct AsyncCopies {
  static DEVICE void start(u32 to, u64 from, bool present) { startCopy(to, from, present); }
  static DEVICE void group() { groupCopies(); }
  template <u32 latest>
  static DEVICE void await() {
    awaitCopies<latest>();
  }
};

template <class Op, u32 tileRows, u32 tileColumns, u32 stages, class Copies = AsyncCopies>
class TensorProduct {
 public:
  static constexpr u32 threads = tileRows / warpSide * (tileColumns / warpSide) * warpThreads;

  DEVICE TensorProduct(const GemmParams& p) : p(p), tile(tileCorner(p, tileRows, tileColumns)) {}

  DEVICE void run() {
#pragma unroll
    for (u32 stage = 0; stage < stages - 1; stage++) fetch(stage * stageBytes, 0, passes);

    // Each step loads fragments and multiplies those of the step before, which at first are zeros. So there is
    // work in hand at the one barrier, which both brings in a slice and frees the stage of the last.
    Fragments fragments[2] = {};
    u32 reading = 0, filling = (stages - 1) * stageBytes;
#pragma nounroll
    for (u32 start = 0; start < p.pitch; start += sliceBytes) {
      Copies::template await<stages - 2>();
      __syncthreads();
#pragma unroll
      for (u32 step = 0; step < sliceSteps; step++) {
        load(fragments[step % 2], reading, step);
        fetch(filling, passes * step / sliceSteps, passes * (step + 1) / sliceSteps);
        multiply(fragments[(step + 1) % 2]);
      }
      filling = reading;
      reading = reading == (stages - 1) * stageBytes ? 0 : reading + stageBytes;
    }
    multiply(fragments[(sliceSteps - 1) % 2]);
    Copies::template await<0>();
    store();
  }

 private:
  using Output = typename Op::Output;
  static constexpr u32 stageBytes = (tileRows + tileColumns) * sliceBytes;
  // In one pass, the block's threads copy a chunk each.
  static constexpr u32 passRows = threads / sliceChunks, passes = (tileRows + tileColumns) / passRows;
  static constexpr u32 stepsDown = warpSide / stepRows, stepsAcross = warpSide / stepColumns;
  // A lane writes runs of one chunk, and a quad writes a span of neighbouring runs.
  static constexpr u32 runColumns = chunkBytes / sizeof(Output), spanColumns = quadLanes * runColumns;

  // Each element of b is for two steps across.
  struct Fragments {
    u32 a[stepsDown][4], b[stepsAcross / 2][4];
  };

  // Source is the chunk that this thread copies in an operand's first pass, and how many rows there are from that one on.
  struct Source {
    u64 address;
    int rows;
  };

  const GemmParams& p;
  const Corner tile;
  const u32 lane = threadIndex() % warpThreads, warp = threadIndex() / warpThreads;
  const Corner part = {warp % (tileRows / warpSide) * warpSide, warp / (tileRows / warpSide) * warpSide};
  const u32 copyRow = threadIndex() / sliceChunks, copyChunk = threadIndex() % sliceChunks;
  u32 offset = copyChunk * chunkBytes;
  Source a = source(p.packedA, tile.row, p.rows), b = source(p.packedB, tile.column, p.columns);
  typename Op::Sum sums[stepsDown][stepsAcross][4] = {};

  // rowOfColumn says which row of a stage holds that of B for a column of the tile. A step gives
  // a lane only two neighbouring sums, so the rows are assigned in a way that joins those into runs.
  static DEVICE u32 rowOfColumn(u32 column) {
    u32 span = column / spanColumns, run = column % spanColumns / runColumns, pair = column % runColumns / 2;
    return tileRows + span * spanColumns + pair * stepColumns + run * 2 + column % 2;
  }

  DEVICE Source source(u64 packed, u32 first, u32 rows) const {
    return {packed + u64(first + copyRow) * p.pitch + offset, int(rows - first - copyRow)};
  }

  // fetch makes some of the passes that fill a stage with the next slice. Beyond the operands, it holds zeros.
  DEVICE void fetch(u32 stage, u32 firstPass, u32 endPass) {
    if (firstPass == 0 && offset >= p.pitch) a.rows = b.rows = 0;
#pragma unroll
    for (u32 pass = firstPass; pass < endPass; pass++) {
      const bool ofB = pass * passRows >= tileRows;
      const Source& from = ofB ? b : a;
      // Whole spans are added last, which lets the compiler fold them into the instruction.
      const u32 down = pass * passRows - (ofB ? tileRows : 0), row = copyRow + down % spanColumns;
      const u32 to = placeOf(ofB ? rowOfColumn(row) : row, copyChunk) + (down - down % spanColumns) * sliceBytes;
      Copies::start(stage + to, from.address + u64(down) * p.pitch, int(down) < from.rows);
    }
    if (endPass < passes) return;
    Copies::group();
    offset += sliceBytes, a.address += sliceBytes, b.address += sliceBytes;
  }

  DEVICE void load(Fragments& into, u32 stage, u32 step) const {
    const u32 chunk = step * (stepBytes / chunkBytes);
    const u32 inA = stage + placeOf(part.row + lane % 16, chunk + lane / 16);
    const u32 inB = stage + placeOf(tileRows + part.column + lane / 16 * 8 + lane % 8, chunk + lane / 8 % 2);
#pragma unroll
    for (u32 i = 0; i < stepsDown; i++) {
      loadMatrices(into.a[i], inA + i * stepRows * sliceBytes);
      loadMatrices(into.b[i], inB + i * 2 * stepColumns * sliceBytes);
    }
  }

  // multiply goes to and fro, so that each instruction shares an operand with the one before.
  DEVICE void multiply(const Fragments& f) {
#pragma unroll
    for (u32 j = 0; j < stepsAcross; j++) {
#pragma unroll
      for (u32 turn = 0; turn < stepsDown; turn++) {
        const u32 i = j % 2 ? stepsDown - 1 - turn : turn;
        Op::multiply(sums[i][j], f.a[i], f.b[j / 2][j % 2 * 2], f.b[j / 2][j % 2 * 2 + 1]);
      }
    }
  }

  DEVICE void store() const {
    constexpr u32 rows = stepsDown * 2, rowsApart = stepRows / 2, runs = warpSide / spanColumns;
    const u32 row = tile.row + part.row + lane / quadLanes, column = tile.column + part.column + lane % quadLanes * runColumns;
    // A load that came after a store would have to wait its turn.
    u32 rowTerms[rows], columnTerms[runs * runColumns];
#pragma unroll
    for (u32 i = 0; i < rows; i++) rowTerms[i] = termOfRow<Op>(p, row + i * rowsApart);
#pragma unroll
    for (u32 j = 0; j < runs * runColumns; j++)
      columnTerms[j] = termOfColumn<Op>(p, column + j / runColumns * spanColumns + j % runColumns);
    Output results[rows * runs][runColumns];
#pragma unroll
    for (u32 n = 0; n < rows * runs * runColumns; n++) {
      const u32 i = n / (runs * runColumns), j = n % (runs * runColumns);
      results[n / runColumns][n % runColumns] = Op::result(p, sums[i / 2][j / 2][i % 2 * 2 + j % 2], rowTerms[i] + columnTerms[j]);
    }
    auto write = [&](bool aligned) __attribute__((always_inline)) {
#pragma unroll
      for (u32 n = 0; n < rows * runs; n++) storeRun(p, row + n / runs * rowsApart, column + n % runs * spanColumns, results[n], aligned);
    };
    // One branch for all leaves the usual stores in a straight line.
    p.columns % runColumns == 0 ? write(true) : write(false);
  }
};

// TENSOR_KERNEL defines the entry for one of package abi's tilings.
#define TENSOR_KERNEL(name, Op, rows, columns, stages, ...)                                      \
  KERNEL((TensorProduct<Op, rows, columns, stages>::threads), 1)                                 \
  name##_##rows##x##columns##_s##stages(GemmParams p) {                                       \
    TensorProduct<Op, rows, columns, stages __VA_OPT__(, ) __VA_ARGS__>(p).run();                \
  }
