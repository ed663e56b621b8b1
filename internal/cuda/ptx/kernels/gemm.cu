// The GEMM kernels that need no tensor cores.
#include "op_binary.h"
#include "op_bf16.h"
#include "gemm_pack.h"
#include "gemm_plain.h"

KERNEL(packThreads) bgemm_pack(GemmParams p) {
  const u32 row = rowToPack();
  const bool exists = row < p.rows + p.columns;
  u32 ones = exists ? packRow<UnequalBits>(p, row, true) : 0;
#pragma unroll
  for (u32 distance = 1; distance < quadLanes; distance *= 2) ones += __nvvm_shfl_sync_bfly_i32(allLanes, ones, distance, warpThreads - 1);
  if (exists && threadIndex() % quadLanes == 0) at<u32>(p.counts)[row] = ones;
}

KERNEL(packThreads) gemm_pack(GemmParams p) {
  if (rowToPack() < p.rows + p.columns) packRow<BFloat16Product>(p, rowToPack(), false);
}

KERNEL(plainThreads) bgemm_plain(GemmParams p) { plainProduct<UnequalBits>(p); }
KERNEL(plainThreads) gemm_plain(GemmParams p) { plainProduct<BFloat16Product>(p); }
