// The little of cublasLt.h that the binding uses. A rig holds it to the real header.
#include <stddef.h>
#include <stdint.h>

enum {
  ltMajorVersion = 0,  // libraryPropertyType
  ltMinorVersion = 1,
  ltFloat32 = 0,  // cudaDataType
  ltBFloat16 = 14,
  ltComputeFloat32 = 68,  // cublasComputeType_t
  ltTransposed = 1,       // cublasOperation_t
  ltTransposeA = 3,       // cublasLtMatmulDescAttributes_t
  ltMostWorkspace = 1,    // cublasLtMatmulPreferenceAttributes_t
  ltReductions = 3,
  ltReduceInComputeType = 2,  // cublasLtReductionScheme_t
  ltNotSupported = 15,        // cublasStatus_t
};

typedef struct {  // cublasLtMatmulHeuristicResult_t
  uint64_t algorithm[8];
  size_t workspaceBytes;
  int status;
  float waves;
  int reserved[4];
} ltChoice;

// Handles are held as integers of the same width.
typedef uintptr_t ltObject;

// The functions, without their prefix cublasLt. Every release since 11.0 has them.
#define LT_FUNCTIONS(X) \
  X(GetProperty, (int property, int *value)) \
  X(Create, (ltObject *handle)) \
  X(Destroy, (ltObject handle)) \
  X(MatmulDescCreate, (ltObject *operation, int computeType, int scaleType)) \
  X(MatmulDescSetAttribute, (ltObject operation, int attribute, const void *value, size_t bytes)) \
  X(MatmulDescDestroy, (ltObject operation)) \
  X(MatrixLayoutCreate, (ltObject *layout, int type, uint64_t rows, uint64_t columns, int64_t stride)) \
  X(MatrixLayoutDestroy, (ltObject layout)) \
  X(MatmulPreferenceCreate, (ltObject *preference)) \
  X(MatmulPreferenceSetAttribute, (ltObject preference, int attribute, const void *value, size_t bytes)) \
  X(MatmulPreferenceDestroy, (ltObject preference)) \
  X(MatmulAlgoGetHeuristic, (ltObject handle, ltObject operation, ltObject a, ltObject b, ltObject c, ltObject d, \
                             ltObject preference, int most, ltChoice *choices, int *count)) \
  X(Matmul, (ltObject handle, ltObject operation, const void *alpha, uintptr_t a, ltObject layoutA, uintptr_t b, \
             ltObject layoutB, const void *beta, uintptr_t c, ltObject layoutC, uintptr_t d, ltObject layoutD, \
             const void *algorithm, uintptr_t workspace, size_t workspaceBytes, ltObject stream))

#define LT_POINTER(name, params) int (*name) params;
typedef struct {
  LT_FUNCTIONS(LT_POINTER)
  ltObject handle;
} ltLibrary;

typedef struct {
  ltObject operation, a, b, c;
  ltChoice choice;
} ltPlan;

// ltLoad returns NULL, or the loader's message for the caller to free. The library is never unloaded.
char *ltLoad(ltLibrary *lt, const char *path);

// These return a cublasStatus_t.
int ltOpen(ltLibrary *lt, int *major, int *minor);
int ltClose(const ltLibrary *lt);
// ltPrepare fills in a plan of zeros, which needs ltDiscard even after a failure.
int ltPrepare(const ltLibrary *lt, ltPlan *plan, int64_t m, int64_t n, int64_t k, uint64_t mostWorkspace);
int ltMultiply(const ltLibrary *lt, const ltPlan *plan, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t workspace, ltObject stream);
void ltDiscard(const ltLibrary *lt, const ltPlan *plan);
