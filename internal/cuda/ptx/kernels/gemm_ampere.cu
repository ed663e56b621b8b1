// The GEMMs on the tensor cores of Ampere and later.
#include "op_binary.h"
#include "op_bf16.h"
#include "gemm_tensor.h"

// CommonBits sums the bits that are set in both rows, since Hopper takes twice as long to count those that differ.
// The set bits of the two rows are the unequal ones and twice the common ones.
struct CommonBits : UnequalBits {
  static DEVICE u32 term(const GemmParams& p, u32 row) { return at<const u32>(p.counts)[row]; }
  static DEVICE float result(const GemmParams& p, u32 common, u32 set) { return UnequalBits::result(p, set - 2 * common, 0); }
  static DEVICE void multiply(u32 (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) { countCommonBits(sums, a, b0, b1); }
};

struct TensorBFloat16 : BFloat16Product {
  static DEVICE void multiply(float (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) { multiplyBFloat16(sums, a, b0, b1); }
};

TENSOR_KERNEL(bgemm, CommonBits, 128, 128, 3)
TENSOR_KERNEL(gemm, TensorBFloat16, 128, 256, 4)
TENSOR_KERNEL(gemm, TensorBFloat16, 128, 256, 3)
TENSOR_KERNEL(gemm, TensorBFloat16, 128, 128, 3)
