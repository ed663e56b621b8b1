//go:build cgo

#include "libpmix.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static int (*Init)(pmixProc *, void *infos, size_t);
static int (*Put)(uint8_t scope, const char *key, pmixValue *);
static int (*Commit)(void);
static int (*Fence_nb)(const pmixProc *, size_t, const pmixInfo *, size_t, void (*)(int, void *), void *);
static int (*Get_nb)(const pmixProc *, const char *key, const void *infos, size_t, void (*)(int, pmixValue *, void *), void *);
static int (*Finalize)(const void *infos, size_t);
static const char *(*Error_string)(int);

char *pmixLoad(const char *path) {
  // The plug-ins of some builds expect the library's symbols to be global.
  void *library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
#define RESOLVE(name) (name = dlsym(library, "PMIx_" #name))
  if (library && RESOLVE(Init) && RESOLVE(Put) && RESOLVE(Commit) && RESOLVE(Fence_nb) && RESOLVE(Get_nb) &&
      RESOLVE(Finalize) && RESOLVE(Error_string))
    return NULL;
  return strdup(dlerror());
}

int pmixInit(pmixProc *self) { return Init(self, NULL, 0); }

int pmixPublish(const char *key, char *text) {
  pmixValue value = {.type = pmixString, .data.string = text};
  int status = Put(pmixGlobal, key, &value);
  return status ? status : Commit();
}

// The callbacks run on the library's thread, or in PMIx 3 within the call. Versions differ in who frees a value, so this never does.
static void finish(int status, void *data) {
  pmixRequest *request = data;
  request->status = status;
  __atomic_store_n(&request->answered, 1, __ATOMIC_RELEASE);
}

static void receive(int status, pmixValue *value, void *data) {
  pmixRequest *request = data;
  if (!status && value && value->type == pmixString && value->data.string) request->text = strdup(value->data.string);
  finish(status, request);
}

int pmixFence(pmixRequest *request) {
  request->collect = (pmixInfo){.key = COLLECT_KEY, .value = {.type = pmixBool, .data.flag = 1}};
  return Fence_nb(NULL, 0, &request->collect, 1, finish, request);
}

int pmixAsk(pmixRequest *request, const pmixProc *self, const char *key) {
  request->leader = *self;
  request->leader.rank = 0;
  return Get_nb(&request->leader, key, NULL, 0, receive, request);
}

int pmixAnswered(pmixRequest *request) { return __atomic_load_n(&request->answered, __ATOMIC_ACQUIRE); }

void pmixFinalize(void) { Finalize(NULL, 0); }

const char *pmixExplain(int status) { return Error_string(status); }
