// A libpmix whose server is the folder $PMIX_STUB. Each call adds its name to the file "calls" there.
// $PMIX_STUB_FAULT names a call that fails, or is "hang", "absent", "silence" or "number".
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../libpmix.h"

static FILE *file(const char *name, const char *mode) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%s", getenv("PMIX_STUB"), name);
  return fopen(path, mode);
}

static int fault(const char *name) { return strcmp(getenv("PMIX_STUB_FAULT"), name) == 0; }

static int call(const char *name) {
  FILE *calls = file("calls", "a");
  fprintf(calls, "%s ", name);
  fclose(calls);
  return fault(name) ? -25 : pmixSuccess;
}

int PMIx_Init(pmixProc *self, void *infos, size_t count) {
  while (fault("hang")) pause();
  *self = (pmixProc){"job", 7};
  return call("Init");
}

int PMIx_Put(uint8_t scope, const char *key, pmixValue *value) {
  if (scope != pmixGlobal || value->type != pmixString) abort();
  FILE *store = file(key, "w");
  fputs(value->data.string, store);
  fclose(store);
  return call("Put");
}

int PMIx_Commit(void) { return call("Commit"); }

int PMIx_Fence_nb(const pmixProc *procs, size_t ranks, const pmixInfo *infos, size_t count, void (*done)(int, void *), void *data) {
  if (count != 1 || strcmp(infos->key, COLLECT_KEY) || !infos->value.data.flag) abort();
  int status = call("Fence");
  if (!status && !fault("absent")) done(pmixSuccess, data);
  return status;
}

// The first question finds nothing, as when rank 0 is late.
int PMIx_Get_nb(const pmixProc *of, const char *key, const void *infos, size_t count, void (*answer)(int, pmixValue *, void *), void *data) {
  static int asked;
  static char text[8192];
  if (strcmp(of->nspace, "job") || of->rank) abort();
  int status = call("Get");
  if (status || fault("silence")) return status;
  if (!asked++) {
    answer(pmixErrNotFound, NULL, data);
    return pmixSuccess;
  }
  FILE *store = file(key, "r");
  text[fread(text, 1, sizeof text - 1, store)] = 0;
  fclose(store);
  answer(pmixSuccess, &(pmixValue){.type = fault("number") ? 14 : pmixString, .data.string = text}, data);
  return pmixSuccess;
}

int PMIx_Finalize(const void *infos, size_t count) { return call("Finalize"); }

const char *PMIx_Error_string(int status) { return "UNREACHABLE"; }
