// The kernels that need Ampere or later.
#include "product_ampere.cu"
