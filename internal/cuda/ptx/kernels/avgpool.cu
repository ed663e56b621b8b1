// The workload avgpool in any shape. In both directions an output is the scaled sum of a rectangle
// of the input: a window, or the gradients of the windows that cover it. A team of lanes adds that up.
#include "avgpool.h"

namespace pooling {

constexpr u32 poolDepth = 8;

// Reach is the inputs along one axis that an output sums, from first up to end.
struct Reach {
  u32 first, end;

  DEVICE Reach(const AvgPoolParams& p, u32 output, u32 window, Divisor stride, u32 pooled) {
    if (p.backward) {
      first = output < window ? 0 : stride.divide(output - window) + 1;
      end = lesser(stride.divide(output) + 1, pooled);
    } else {
      first = output * stride.value;
      end = first + window;
    }
  }
};

// rectangle returns a lane's part of the sum. Each row has a sum of its own, which loses less to rounding.
template <class Element>
DEVICE float rectangle(const typename Element::Bits* row, u32 pitch, u32 rows, u32 column, u32 end, u32 lanes) {
  float sum = 0;
#pragma nounroll
  for (; rows > 0; rows--, row += pitch) {
    float part = 0;
#pragma nounroll
    for (u32 x = column; x < end; x += 4 * lanes) {
      u32 terms[4];
#pragma unroll
      for (u32 i = 0; i < 4; i++) terms[i] = x + i * lanes < end ? row[x + i * lanes] : 0;
#pragma unroll
      for (u32 term : terms) part += Element::element(&term, 0);
    }
    sum += part;
  }
  return sum;
}

template <class Element>
DEVICE void any(const AvgPoolParams& p) {
  using Bits = typename Element::Bits;
  u32 teams = blockThreads() / p.lanes, team = threadIndex() / p.lanes, lane = threadIndex() % p.lanes;
  u32 inputH = p.backward ? p.pooledH : p.height, inputW = p.backward ? p.pooledW : p.width;

  // Counted from the block's first output, the others' places can be worked out in 32 bits.
  u64 first = u64(blockIndex()) * teams * poolDepth;
  u64 firstRow = first / p.across.value, firstPlane = firstRow / p.down.value;
  u32 firstX = first - firstRow * p.across.value, firstY = firstRow - firstPlane * p.down.value;
  u32 count = lesser<u64>(p.planes * p.down.value * p.across.value - first, teams * poolDepth);

#pragma nounroll
  for (u32 round = 0; round < count; round += teams) {
    // Teams past the end repeat the last output, since a shuffle takes the whole warp.
    u32 i = lesser(round + team, count - 1);
    u32 rows = p.across.divide(firstX + i), planes = p.down.divide(firstY + rows);
    Reach x(p, firstX + i - rows * p.across.value, p.windowW, p.strideW, p.pooledW);
    Reach y(p, firstY + rows - planes * p.down.value, p.windowH, p.strideH, p.pooledH);
    const Bits* row = at<const Bits>(p.input) + ((firstPlane + planes) * inputH + y.first) * inputW;
    float sum = rectangle<Element>(row, inputW, y.end - y.first, x.first + lane, x.end, p.lanes);
#pragma nounroll
    for (u32 distance = p.lanes / 2; distance > 0; distance /= 2)
      sum += __nvvm_shfl_sync_bfly_f32(allLanes, sum, distance, warpThreads - 1);
    float mean[2] = {sum * p.scale};
    if (lane == 0 && round + team < count) at<Bits>(p.output)[first + i] = Element::word(mean, 0);
  }
}

}  // namespace pooling

KERNEL(pooling::poolMostThreads) avgpool_f32_any(AvgPoolParams p) { pooling::any<pooling::f32>(p); }
KERNEL(pooling::poolMostThreads) avgpool_bf16_any(AvgPoolParams p) { pooling::any<pooling::bf16>(p); }
