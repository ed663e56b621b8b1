//go:build cgo

#include "binding.h"

#include <dlfcn.h>
#include <string.h>

enum { notSupported = 801 };  // CUDA_ERROR_NOT_SUPPORTED

#define POINTER(name, params, args) int (*name) params;
static struct {
  REQUIRED(POINTER)
  OPTIONAL(POINTER)
} api;

#define DEFINE(name, params, args) \
  int call_##name(handle current, UNPACK params) { \
    if (!api.name) return notSupported; \
    int code = current ? api.cuCtxSetCurrent(current) : 0; \
    return code ? code : api.name args; \
  }
REQUIRED(DEFINE)
OPTIONAL(DEFINE)

const char *openLibrary(const char *path, const char **missing) {
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library) return strdup(dlerror());
#define RESOLVE(name, params, args) \
  if (!(api.name = dlsym(library, #name)) && !*missing) *missing = #name;
  REQUIRED(RESOLVE)
#define TRY(name, params, args) api.name = dlsym(library, #name);
  OPTIONAL(TRY)
  return NULL;
}

int launch(handle current, handle stream, handle function, unsigned blocks, unsigned threads, unsigned shared,
           void *param) {
  return call_cuLaunchKernel(current, function, blocks, 1, 1, threads, 1, 1, shared, stream, &param, NULL);
}

int copyBatch(handle current, handle stream, address *dsts, address *srcs, size_t *sizes, size_t count) {
  enum { inStreamOrder = 1 };  // CU_MEMCPY_SRC_ACCESS_ORDER_STREAM
  copyAttributes attributes = {.srcAccessOrder = inStreamOrder};
  size_t firstCopy = 0, failed;
  return call_cuMemcpyBatchAsync(current, dsts, srcs, sizes, count, &attributes, &firstCopy, 1, &failed, stream);
}

int loadModule(handle current, handle *module, const char *ptx, char *log, size_t logBytes) {
  enum { errorLogBuffer = 5 };           // CU_JIT_ERROR_LOG_BUFFER
  enum { errorLogBufferSizeBytes = 6 };  // CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES
  int options[] = {errorLogBuffer, errorLogBufferSizeBytes};
  void *values[] = {log, (void *)logBytes};
  return call_cuModuleLoadDataEx(current, module, ptx, 2, options, values);
}

static int copyAndWait(handle current, handle stream, address dst, address src, size_t bytes) {
  int code = call_cuMemcpyAsync(current, dst, src, bytes, stream);
  return code ? code : api.cuStreamSynchronize(stream);
}

int upload(handle current, handle stream, address dst, const void *src, size_t bytes) {
  return copyAndWait(current, stream, dst, (uintptr_t)src, bytes);
}

int download(handle current, handle stream, void *dst, address src, size_t bytes) {
  return copyAndWait(current, stream, (uintptr_t)dst, src, bytes);
}
