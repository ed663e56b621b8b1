//go:build cgo

#include "binding.h"

#include <dlfcn.h>
#include <string.h>

char *ltLoad(ltLibrary *lt, const char *path) {
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
#define RESOLVE(name, params) &&(lt->name = dlsym(library, "cublasLt" #name))
  return library LT_FUNCTIONS(RESOLVE) ? NULL : strdup(dlerror());
}

int ltOpen(ltLibrary *lt, int *major, int *minor) {
  int status = lt->GetProperty(ltMajorVersion, major);
  if (!status) status = lt->GetProperty(ltMinorVersion, minor);
  return status ? status : lt->Create(&lt->handle);
}

int ltClose(const ltLibrary *lt) { return lt->Destroy(lt->handle); }

// The library's matrices are in column-major order, so it sees each of ours transposed.
// It is asked for the transpose of C, which is B times the transpose of A.
static int describe(const ltLibrary *lt, ltPlan *plan, int64_t m, int64_t n, int64_t k) {
  const int32_t transposed = ltTransposed;
  int status = lt->MatmulDescCreate(&plan->operation, ltComputeFloat32, ltFloat32);
  if (!status) status = lt->MatmulDescSetAttribute(plan->operation, ltTransposeA, &transposed, sizeof transposed);
  if (!status) status = lt->MatrixLayoutCreate(&plan->a, ltBFloat16, k, m, k);
  if (!status) status = lt->MatrixLayoutCreate(&plan->b, ltBFloat16, k, n, k);
  return status ? status : lt->MatrixLayoutCreate(&plan->c, ltBFloat16, n, m, n);
}

int ltPrepare(const ltLibrary *lt, ltPlan *plan, int64_t m, int64_t n, int64_t k, uint64_t mostWorkspace) {
  ltObject preference;
  int status = describe(lt, plan, m, n, k), count = 0;
  if (status || (status = lt->MatmulPreferenceCreate(&preference))) return status;
  // Left to itself, it may split a sum and round the parts to bfloat16.
  const uint32_t reductions = ltReduceInComputeType;
  status = lt->MatmulPreferenceSetAttribute(preference, ltReductions, &reductions, sizeof reductions);
  if (!status) status = lt->MatmulPreferenceSetAttribute(preference, ltMostWorkspace, &mostWorkspace, sizeof mostWorkspace);
  if (!status)
    status = lt->MatmulAlgoGetHeuristic(lt->handle, plan->operation, plan->b, plan->a, plan->c, plan->c, preference, 1, &plan->choice, &count);
  lt->MatmulPreferenceDestroy(preference);
  return status ? status : count ? plan->choice.status : ltNotSupported;
}

int ltMultiply(const ltLibrary *lt, const ltPlan *plan, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t workspace, ltObject stream) {
  const float alpha = 1, beta = 0;
  return lt->Matmul(lt->handle, plan->operation, &alpha, b, plan->b, a, plan->a, &beta, c, plan->c, c, plan->c, plan->choice.algorithm,
                    workspace, plan->choice.workspaceBytes, stream);
}

void ltDiscard(const ltLibrary *lt, const ltPlan *plan) {
  if (plan->operation) lt->MatmulDescDestroy(plan->operation);
  if (plan->a) lt->MatrixLayoutDestroy(plan->a);
  if (plan->b) lt->MatrixLayoutDestroy(plan->b);
  if (plan->c) lt->MatrixLayoutDestroy(plan->c);
}
