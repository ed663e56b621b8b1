// The kernels that need Hopper or later.
#include "bulk.cu"
