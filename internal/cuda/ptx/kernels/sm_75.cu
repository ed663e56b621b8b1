// The kernels that need Turing or later.
#include "product_turing.cu"
