// The kernels that need Turing or later.
#include "gemm_turing.cu"
