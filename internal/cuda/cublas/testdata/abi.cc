// This compiles only if binding.h agrees with cublasLt.h.
#include <cublasLt.h>

#include <type_traits>

#include "../binding.h"

#define SAME(a, b) static_assert((long)(a) == (long)(b))

SAME(ltMajorVersion, MAJOR_VERSION);
SAME(ltMinorVersion, MINOR_VERSION);
SAME(ltFloat32, CUDA_R_32F);
SAME(ltBFloat16, CUDA_R_16BF);
SAME(ltComputeFloat32, CUBLAS_COMPUTE_32F);
SAME(ltTransposed, CUBLAS_OP_T);
SAME(ltTransposeA, CUBLASLT_MATMUL_DESC_TRANSA);
SAME(ltMostWorkspace, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
SAME(ltReductions, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK);
SAME(ltReduceInComputeType, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
SAME(ltNotSupported, CUBLAS_STATUS_NOT_SUPPORTED);
SAME(sizeof(ltChoice), sizeof(cublasLtMatmulHeuristicResult_t));
SAME(offsetof(ltChoice, algorithm), offsetof(cublasLtMatmulHeuristicResult_t, algo));
SAME(offsetof(ltChoice, workspaceBytes), offsetof(cublasLtMatmulHeuristicResult_t, workspaceSize));
SAME(offsetof(ltChoice, status), offsetof(cublasLtMatmulHeuristicResult_t, state));

// Integers, enumerations and pointers of one size are passed alike.
template <class A, class B>
constexpr bool alike = sizeof(A) == sizeof(B) && std::is_scalar_v<B> && !std::is_floating_point_v<B>;

template <class... Ours, class... Theirs>
constexpr bool agree(int (*)(Ours...), cublasStatus_t (*)(Theirs...)) {
  return (alike<Ours, Theirs> && ...);
}

#define DECLARED(name, params) static_assert(agree(decltype(ltLibrary::name)(), &cublasLt##name), #name);
LT_FUNCTIONS(DECLARED)
