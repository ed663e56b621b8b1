// The instructions that feed and drive the tensor cores. Places in shared memory are offsets into staging.
//
// A warp multiplies 16 rows by 8 rows, each of 32 bytes, whatever those bytes stand for. Lane l holds word l % 4 of
//   a[0], a[2]  the first and second 16 bytes of row l / 4      a[1], a[3]  the same of row l / 4 + 8
//   b[0], b[1]  the first and second 16 bytes of row l / 4
// Its sums are for those two rows of a in turn, each against rows 2 (l % 4) and 2 (l % 4) + 1 of b.
#pragma once
#include "device.h"

extern SHARED __attribute__((aligned(128))) u8 staging[];

DEVICE u32 sharedPlace(u32 offset) { return u32(u64((__attribute__((address_space(3))) void*)staging)) + offset; }

// startCopy begins to copy 16 aligned bytes. Unless they are present, it reads nothing and writes zeros.
DEVICE void startCopy(u32 to, u64 from, bool present) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(sharedPlace(to)), "l"(from), "r"(present ? 16 : 0) : "memory");
}

// groupCopies makes a group of the copies that this thread has begun since the last.
DEVICE void groupCopies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// awaitCopies waits for all this thread's groups but so many of the latest.
template <u32 latest>
DEVICE void awaitCopies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(latest) : "memory");
}

// loadMatrices reads 16 bytes from the place that each lane names. Lane l gets word l % 4 of those of lane 8 i + l / 4 as words[i].
DEVICE void loadMatrices(u32 (&words)[4], u32 from) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(sharedPlace(from))
               : "memory");
}

DEVICE void multiplyBFloat16(float (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// countCommonBits adds how many bits are set in both rows.
DEVICE void countCommonBits(u32 (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  asm volatile("mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// countUnequalBits adds how many bits differ. It is Turing's, and a quarter of the size: 8 rows by 8, of 16 bytes.
DEVICE void countUnequalBits(u32& sum0, u32& sum1, u32 a, u32 b) {
  asm volatile("mma.sync.aligned.m8n8k128.row.col.s32.b1.b1.s32.xor.popc {%0, %1}, {%2}, {%3}, {%0, %1};"
               : "+r"(sum0), "+r"(sum1)
               : "r"(a), "r"(b));
}
