// Makes the function that STUB_HANG names block in a library that is compiled with -finstrument-functions:
// for ever, or for STUB_HANG_SECONDS. The name "dlopen" makes loading the library block.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PRIVATE __attribute__((no_instrument_function, visibility("hidden")))

PRIVATE void hang_if_named(const char *name) {
  const char *wanted = getenv("STUB_HANG"), *seconds = getenv("STUB_HANG_SECONDS");
  if (!wanted || !name || strcmp(name, wanted) != 0) return;
  fputs("the stub blocks\n", stderr);
  for (int tenths = 0; !seconds || tenths < 10 * atof(seconds); tenths++) usleep(100000);
}

PRIVATE __attribute__((constructor)) void hang_in_dlopen(void) { hang_if_named("dlopen"); }

PRIVATE void __cyg_profile_func_enter(void *function, void *caller) {
  Dl_info info;
  if (getenv("STUB_HANG") && dladdr(function, &info) && info.dli_saddr == function) hang_if_named(info.dli_sname);
}

PRIVATE void __cyg_profile_func_exit(void *function, void *caller) {}
