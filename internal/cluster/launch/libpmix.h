// The part of the PMIx ABI that is used, so that building needs none of its headers.
// A test holds it to the installed pmix_common.h.

#include <stddef.h>
#include <stdint.h>

enum {
  pmixSuccess = 0,
  pmixErrTimeout = -24,
  pmixErrNotFound = -46,
  pmixBool = 1,  // pmix_data_type_t
  pmixString = 3,
  pmixGlobal = 3,  // pmix_scope_t
};

#define COLLECT_KEY "pmix.collect"

typedef struct {
  char nspace[256];
  uint32_t rank;
} pmixProc;

typedef struct {
  uint16_t type;
  union {
    _Bool flag;
    char *string;
    void *widest[3];
  } data;
} pmixValue;

typedef struct {
  char key[512];
  uint32_t flags;
  pmixValue value;
} pmixInfo;

// pmixRequest is a call that the library answers later. It starts as zeros.
typedef struct {
  pmixProc leader;
  pmixInfo collect;
  int answered, status;
  // text is for the caller to free. It is NULL if the value is of another type.
  char *text;
} pmixRequest;

// pmixLoad returns NULL, or a message for the caller to free.
char *pmixLoad(const char *path);
int pmixInit(pmixProc *self);
int pmixPublish(const char *key, char *text);
int pmixFence(pmixRequest *request);
// pmixAsk asks for a key of rank 0.
int pmixAsk(pmixRequest *request, const pmixProc *self, const char *key);
int pmixAnswered(pmixRequest *request);
void pmixFinalize(void);
const char *pmixExplain(int status);
