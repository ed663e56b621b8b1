// Whatever else a driver must have in order to be loaded.
#include "../binding.h"

#define UNUSED(name, params, args) \
  __attribute__((weak)) int name params { return 801; }
REQUIRED(UNUSED)
