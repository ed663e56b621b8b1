// The little of CUDA's headers that the kernels need, so that clang builds them without a toolkit.
#pragma once

// The bounds are the most threads in a block and, optionally, the fewest blocks that an SM must hold.
#define KERNEL(...) extern "C" __attribute__((global, launch_bounds(__VA_ARGS__))) void
#define DEVICE __attribute__((device, always_inline)) inline
#define SHARED __attribute__((shared))

using u8 = unsigned char;
using u32 = unsigned int;
using u64 = unsigned long long;

constexpr u32 warpThreads = 32;
constexpr u32 maxBlockThreads = 1024;
constexpr u32 allLanes = ~0u;

DEVICE u32 threadIndex() { return __nvvm_read_ptx_sreg_tid_x(); }
DEVICE u32 blockIndex() { return __nvvm_read_ptx_sreg_ctaid_x(); }
DEVICE u32 blockThreads() { return __nvvm_read_ptx_sreg_ntid_x(); }
DEVICE u32 gridBlocks() { return __nvvm_read_ptx_sreg_nctaid_x(); }

// at views an address as a T in global memory.
template <class T>
DEVICE T* at(u64 address) {
  return (T*)(__attribute__((address_space(1))) T*)address;
}

// nanoseconds reads the clock that all SMs of a GPU share.
DEVICE u64 nanoseconds() {
  u64 now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)::"memory");
  return now;
}

// systemFence waits until the writes that this thread has made or seen have reached their memory.
DEVICE void systemFence() { asm volatile("fence.acq_rel.sys;" ::: "memory"); }

// warpSum returns the sum of value over a whole warp.
DEVICE u64 warpSum(u64 value) {
#pragma unroll
  for (u32 distance = warpThreads / 2; distance > 0; distance /= 2) {
    u32 low = __nvvm_shfl_sync_bfly_i32(allLanes, u32(value), distance, warpThreads - 1);
    u32 high = __nvvm_shfl_sync_bfly_i32(allLanes, u32(value >> 32), distance, warpThreads - 1);
    value += u64(high) << 32 | low;
  }
  return value;
}
