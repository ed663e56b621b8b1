// A cuBLASLt that multiplies in host memory, by the rules of the real one's manual: matrices
// are in column-major order, and D = alpha op(A) op(B) + beta C. Its numbers are those of cublasLt.h.
// It has no algorithm for a depth of 13, and fails to launch one of 14.
#define _GNU_SOURCE
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { invalidValue = 7, executionFailed = 13, internalError = 14, workspaceBytes = 16, algorithmMark = 0xA160 };

typedef struct {
  int64_t rows, columns, stride;  // of a layout
  uint64_t attributes[8];         // of an operation or a preference
} object;

static int live;

static int create(object **made, object value) {
  *(*made = malloc(sizeof value)) = value;
  live++;
  return 0;
}

static int destroy(object *o) {
  free(o);
  live--;
  return 0;
}

static int set(object *o, int attribute, const void *value, size_t bytes, size_t wanted) {
  if (attribute >= 8 || bytes != wanted) return invalidValue;
  memcpy(&o->attributes[attribute], value, bytes);
  return 0;
}

int cublasLtGetProperty(int property, int *value) {
  *value = property == 0 ? RELEASE : 4;
  return 0;
}

#ifndef START_STATUS
#define START_STATUS 0
#endif
int cublasLtCreate(object **handle) { return START_STATUS ? START_STATUS : create(handle, (object){0}); }
int cublasLtDestroy(object *handle) { return destroy(handle) || live ? internalError : 0; }

int cublasLtMatmulDescCreate(object **operation, int computeType, int scaleType) {
  return computeType == 68 && scaleType == 0 ? create(operation, (object){0}) : invalidValue;
}
int cublasLtMatmulDescSetAttribute(object *o, int attribute, const void *value, size_t bytes) { return set(o, attribute, value, bytes, 4); }
int cublasLtMatmulDescDestroy(object *o) { return destroy(o); }

int cublasLtMatrixLayoutCreate(object **layout, int type, uint64_t rows, uint64_t columns, int64_t stride) {
  return type == 14 && stride >= rows ? create(layout, (object){rows, columns, stride}) : invalidValue;
}
int cublasLtMatrixLayoutDestroy(object *o) { return destroy(o); }

int cublasLtMatmulPreferenceCreate(object **preference) { return create(preference, (object){.attributes[3] = 7}); }
int cublasLtMatmulPreferenceSetAttribute(object *o, int attribute, const void *value, size_t bytes) {
  return set(o, attribute, value, bytes, attribute == 1 ? 8 : 4);
}
int cublasLtMatmulPreferenceDestroy(object *o) { return destroy(o); }

// A view is a matrix after its op.
typedef struct {
  int64_t rows, columns, down, across;
} view;

static view seen(const object *l, int transposed) {
  return transposed ? (view){l->columns, l->rows, l->stride, 1} : (view){l->rows, l->columns, 1, l->stride};
}

static float at(const uint16_t *matrix, view v, int64_t i, int64_t j) {
  union { uint32_t bits; float value; } x = {(uint32_t)matrix[i * v.down + j * v.across] << 16};
  return x.value;
}

int cublasLtMatmulAlgoGetHeuristic(object *handle, object *operation, object *a, object *b, object *c, object *d, object *preference,
                                   int most, uint64_t *choice, int *count) {
  view x = seen(a, operation->attributes[3]), y = seen(b, operation->attributes[4]);
  enum { lossyReductions = 1 | 4 };
  if (x.columns != y.rows || x.rows != d->rows || y.columns != d->columns || preference->attributes[3] & lossyReductions) return invalidValue;
  *count = x.columns != 13 && preference->attributes[1] >= workspaceBytes;
  choice[0] = algorithmMark, choice[8] = workspaceBytes, choice[9] = 0;
  return 0;
}

#ifndef INCOMPLETE
// The workspace is left holding the calling thread and the stream.
int cublasLtMatmul(object *handle, object *operation, const float *alpha, const uint16_t *a, object *layoutA, const uint16_t *b,
                   object *layoutB, const float *beta, const uint16_t *c, object *layoutC, uint16_t *d, object *layoutD,
                   const uint64_t *algorithm, uint64_t *workspace, size_t bytes, uint64_t stream) {
  view x = seen(layoutA, operation->attributes[3]), y = seen(layoutB, operation->attributes[4]);
  if (*algorithm != algorithmMark || bytes < workspaceBytes) return invalidValue;
  if (x.columns == 14) return executionFailed;
  workspace[0] = gettid(), workspace[1] = stream;
  for (int64_t i = 0; i < x.rows; i++) {
    for (int64_t j = 0; j < y.columns; j++) {
      union { float value; uint32_t bits; } sum = {*beta ? *beta * at(c, seen(layoutC, 0), i, j) : 0};
      for (int64_t k = 0; k < x.columns; k++) sum.value += *alpha * at(a, x, i, k) * at(b, y, k, j);
      d[i + j * layoutD->stride] = sum.bits >> 16;
    }
  }
  return 0;
}
#endif
