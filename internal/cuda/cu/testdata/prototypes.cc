// Compiles only if binding.h agrees with cuda.h. The test appends the constants.
#include <cuda.h>

#include <type_traits>

#include "../binding.h"

// An argument passes alike if it has the same size, and is in the same kind of register.
template <class Ours, class Theirs>
constexpr bool alike() {
  if constexpr (sizeof(Ours) != sizeof(Theirs) || std::is_floating_point_v<Ours> != std::is_floating_point_v<Theirs>) {
    return false;
  } else if constexpr (std::is_pointer_v<Ours>) {
    using To = std::remove_pointer_t<Ours>;
    using TheirsTo = std::remove_pointer_t<Theirs>;
    if constexpr (!std::is_void_v<To> && !std::is_void_v<TheirsTo>) return std::is_pointer_v<Theirs> && alike<To, TheirsTo>();
  }
  return true;
}

template <class... Ours, class... Theirs>
constexpr bool agree(int (*)(Ours...), CUresult (*)(Theirs...)) {
  return (alike<Ours, Theirs>() && ...);
}

// cuda.h defines a name as its newer version, where it has one that programs should use.
#define EXPANDED(name) #name
#define CHECK(name, params, args) \
  static_assert(agree((int(*) params) nullptr, (decltype(&name))nullptr), #name); \
  static_assert(sizeof #name == sizeof EXPANDED(name), #name " has a newer version");
REQUIRED(CHECK)
OPTIONAL(CHECK)

static_assert(sizeof(CUuuid) == 16);
static_assert(sizeof(copyAttributes) == sizeof(CUmemcpyAttributes));
static_assert(offsetof(copyAttributes, srcAccessOrder) == offsetof(CUmemcpyAttributes, srcAccessOrder));
