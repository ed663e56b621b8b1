// This compiles only if libpmix.h and libpmix.c agree with the headers of PMIx.
#include <pmix.h>

#include "../libpmix.h"

#define SAME(a, b) _Static_assert((long)(a) == (long)(b), #a " is not " #b)
#define DECLARED(name, ...) _Static_assert(__builtin_types_compatible_p(__typeof__(&name), __VA_ARGS__), #name)

SAME(pmixSuccess, PMIX_SUCCESS);
SAME(pmixErrTimeout, PMIX_ERR_TIMEOUT);
SAME(pmixErrNotFound, PMIX_ERR_NOT_FOUND);
SAME(pmixBool, PMIX_BOOL);
SAME(pmixString, PMIX_STRING);
SAME(pmixGlobal, PMIX_GLOBAL);
SAME(sizeof(pmixProc), sizeof(pmix_proc_t));
SAME(offsetof(pmixProc, rank), offsetof(pmix_proc_t, rank));
SAME(sizeof(pmixValue), sizeof(pmix_value_t));
SAME(sizeof((pmixValue){0}.type), sizeof(pmix_data_type_t));
SAME(offsetof(pmixValue, data.string), offsetof(pmix_value_t, data.string));
SAME(sizeof(pmixInfo), sizeof(pmix_info_t));
SAME(offsetof(pmixInfo, flags), offsetof(pmix_info_t, flags));
SAME(offsetof(pmixInfo, value), offsetof(pmix_info_t, value));
SAME(__builtin_strcmp(COLLECT_KEY, PMIX_COLLECT_DATA), 0);

DECLARED(PMIx_Init, int (*)(pmix_proc_t *, pmix_info_t *, size_t));
DECLARED(PMIx_Put, int (*)(uint8_t, const char *, pmix_value_t *));
DECLARED(PMIx_Commit, int (*)(void));
DECLARED(PMIx_Fence_nb, int (*)(const pmix_proc_t *, size_t, const pmix_info_t *, size_t, void (*)(int, void *), void *));
DECLARED(PMIx_Get_nb, int (*)(const pmix_proc_t *, const char *, const pmix_info_t *, size_t, void (*)(int, pmix_value_t *, void *), void *));
DECLARED(PMIx_Finalize, int (*)(const pmix_info_t *, size_t));
DECLARED(PMIx_Error_string, const char *(*)(int));
