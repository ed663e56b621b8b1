// The kernels that need Ampere or later.
#include "gemm_ampere.cu"
