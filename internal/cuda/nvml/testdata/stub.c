// A stand-in for libnvidia-ml.so.1, compiled against the real nvml.h. The test
// writes machine.h, which defines cards and init_status.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct link {
  int present, active;
  nvmlReturn_t state_status, pci_status;
  nvmlIntNvLinkDeviceType_t kind;
  const char *address;
};

// SELF stands for the caller's own PID.
#define SELF -1
struct process { int pid; unsigned long long mib; };

// A zero answers "not supported", unless it says otherwise.
struct state {
  unsigned mhz, bits, generation, width, max_generation, max_width;
  unsigned nvlink_version, nvlink_mbps, c2c_links, c2c_mbps, mig, confidential;
  unsigned replays, ecc, link_field_errors, link_errors, recoveries;
  unsigned sm_mhz, max_sm_mhz, limit_mw, default_mw;
  unsigned long long reasons;
  // compute[1] answers every query after the first, if later is set.
  struct process compute[2][4], graphics[4];
  int later, unlisted, asked;
  // denied is a card that the device cgroup keeps from this process.
  int denied;
  // The GPU shows a load for that many samples, and then none. These two are always supported.
  unsigned busy_samples;
  unsigned long long used_mib;
  nvmlGpuFabricInfo_t fabric;
};

struct nvmlDevice_st {
  const char *uuid, *address;
  // node is the nearest NUMA node, and also decides the PCIe level of a pair.
  int node;
  unsigned long extra_nodes;
  struct link links[NVML_NVLINK_MAX_LINKS];
  struct state v;
};

#include "machine.h"

#define CARDS (sizeof cards / sizeof *cards)

static int running;

static void need_running(void) {
  if (!running) abort();
}

nvmlReturn_t nvmlInit_v2(void) {
  running += init_status == NVML_SUCCESS;
  return init_status;
}

nvmlReturn_t nvmlShutdown(void) {
  need_running();
  if (--running == 0) fputs("shut down\n", stderr);
  return NVML_SUCCESS;
}

const char *nvmlErrorString(nvmlReturn_t status) {
  switch (status) {
    case NVML_ERROR_NOT_SUPPORTED: return "Not Supported";
    case NVML_ERROR_NOT_FOUND: return "Not Found";
    case NVML_ERROR_GPU_IS_LOST: return "GPU is lost";
    case NVML_ERROR_LIB_RM_VERSION_MISMATCH: return "Driver/library version mismatch";
    case NVML_ERROR_DRIVER_NOT_LOADED: return "\n!!!\nMany lines, which call this a stub library.\n!!!\n";
    default: return "Unknown Error";
  }
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device) {
  need_running();
  for (size_t i = 0; i < CARDS; i++) {
    device->handle = &cards[i];
    if (cards[i].v.denied) return NVML_ERROR_NO_PERMISSION;  // The search opens each card on its way.
    if (strcmp(cards[i].uuid, uuid) == 0) return NVML_SUCCESS;
  }
  device->handle = NULL;
  return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char *address, nvmlDevice_t *device) {
  need_running();
  for (size_t i = 0; i < CARDS; i++) {
    device->handle = &cards[i];
    if (strcmp(cards[i].address, address) == 0) return cards[i].v.denied ? NVML_ERROR_NO_PERMISSION : NVML_SUCCESS;
  }
  device->handle = NULL;
  return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link, nvmlEnableState_t *active) {
  need_running();
  const struct link *links = device.handle->links;
  if (!links[0].present) return NVML_ERROR_NOT_SUPPORTED;
  if (link >= NVML_NVLINK_MAX_LINKS || !links[link].present) return NVML_ERROR_INVALID_ARGUMENT;
  *active = links[link].active ? NVML_FEATURE_ENABLED : NVML_FEATURE_DISABLED;
  return links[link].state_status;
}

nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t device, unsigned link, nvmlIntNvLinkDeviceType_t *kind) {
  need_running();
  *kind = device.handle->links[link].kind;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t device, unsigned link, nvmlPciInfo_t *pci) {
  need_running();
  const struct link *l = &device.handle->links[link];
  if (l->pci_status != NVML_SUCCESS) return l->pci_status;
  memset(pci, 0, sizeof *pci);
  if (sscanf(l->address, "%x:%x:%x", &pci->domain, &pci->bus, &pci->device) == 3)
    snprintf(pci->busId, sizeof pci->busId, NVML_DEVICE_PCI_BUS_ID_FMT, NVML_DEVICE_PCI_BUS_ID_FMT_ARGS(pci));
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetTopologyCommonAncestor(nvmlDevice_t a, nvmlDevice_t b, nvmlGpuTopologyLevel_t *level) {
  need_running();
  if (a.handle->node < 0) return NVML_ERROR_NOT_SUPPORTED;
  *level = a.handle->node == b.handle->node ? NVML_TOPOLOGY_MULTIPLE : NVML_TOPOLOGY_SYSTEM;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryAffinity(nvmlDevice_t device, unsigned size, unsigned long *nodes, nvmlAffinityScope_t scope) {
  need_running();
  int node = device.handle->node;
  if (node < 0) return NVML_ERROR_NOT_SUPPORTED;
  if (scope != NVML_AFFINITY_SCOPE_NODE || (unsigned)node / 64 >= size) return NVML_ERROR_INVALID_ARGUMENT;
  memset(nodes, 0, size * sizeof *nodes);
  nodes[0] = device.handle->extra_nodes;
  nodes[node / 64] |= 1UL << node % 64;
  return NVML_SUCCESS;
}

#define V device.handle->v
#define ANSWER(out, value) { need_running(); *out = (value); return *out ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED; }

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *out) ANSWER(out, type == NVML_CLOCK_MEM ? V.mhz : type == NVML_CLOCK_SM ? V.max_sm_mhz : 1)
nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *out) ANSWER(out, type == NVML_CLOCK_SM ? V.sm_mhz : 1)
nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t device, unsigned *out) ANSWER(out, V.limit_mw)
nvmlReturn_t nvmlDeviceGetPowerManagementDefaultLimit(nvmlDevice_t device, unsigned *out) ANSWER(out, V.default_mw)
nvmlReturn_t nvmlDeviceGetMemoryBusWidth(nvmlDevice_t device, unsigned *out) ANSWER(out, V.bits)
nvmlReturn_t nvmlDeviceGetCurrPcieLinkGeneration(nvmlDevice_t device, unsigned *out) ANSWER(out, V.generation)
nvmlReturn_t nvmlDeviceGetCurrPcieLinkWidth(nvmlDevice_t device, unsigned *out) ANSWER(out, V.width)
nvmlReturn_t nvmlDeviceGetMaxPcieLinkGeneration(nvmlDevice_t device, unsigned *out) ANSWER(out, V.max_generation)
nvmlReturn_t nvmlDeviceGetMaxPcieLinkWidth(nvmlDevice_t device, unsigned *out) ANSWER(out, V.max_width)
nvmlReturn_t nvmlDeviceGetNvLinkVersion(nvmlDevice_t device, unsigned link, unsigned *out) ANSWER(out, V.nvlink_version)
nvmlReturn_t nvmlDeviceGetC2cModeInfoV(nvmlDevice_t device, nvmlC2cModeInfo_v1_t *info) ANSWER(&info->isC2cEnabled, V.c2c_links > 0)
nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *out, unsigned *pending) ANSWER(out, V.mig)
nvmlReturn_t nvmlSystemGetConfComputeState(nvmlConfComputeSystemState_t *state) ANSWER(&state->ccFeature, cards[0].v.confidential)
nvmlReturn_t nvmlDeviceGetPcieReplayCounter(nvmlDevice_t device, unsigned *out) ANSWER(out, V.replays)
nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device, unsigned long long *out) ANSWER(out, V.reasons)
nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device, unsigned long long *out) ANSWER(out, V.reasons)
nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t type, nvmlEccCounterType_t since, unsigned long long *out)
  ANSWER(out, since != NVML_VOLATILE_ECC ? 999 : type == NVML_MEMORY_ERROR_TYPE_CORRECTED ? 10 * V.ecc : V.ecc)
nvmlReturn_t nvmlDeviceGetNvLinkErrorCounter(nvmlDevice_t device, unsigned link, nvmlNvLinkErrorCounter_t counter, unsigned long long *out)
  ANSWER(out, counter == NVML_NVLINK_ERROR_DL_REPLAY ? V.link_errors : 10 * V.link_errors)

nvmlReturn_t nvmlDeviceGetGpuFabricInfo(nvmlDevice_t device, nvmlGpuFabricInfo_t *info) {
  *info = V.fabric;
  ANSWER(&info->state, V.fabric.state)
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t *info) {
  if (info->version != nvmlGpuFabricInfo_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  memcpy(info->clusterUuid, V.fabric.clusterUuid, sizeof info->clusterUuid);
  info->status = V.fabric.status;
  info->cliqueId = V.fabric.cliqueId;
  ANSWER(&info->state, V.fabric.state)
}

static unsigned field(struct state *v, unsigned id) {
  switch (id) {
    case NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON: return v->nvlink_mbps;
    case NVML_FI_DEV_C2C_LINK_COUNT: return v->c2c_links;
    case NVML_FI_DEV_C2C_LINK_GET_MAX_BW: return v->c2c_mbps;
    case NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY: return v->link_field_errors;
    case NVML_FI_DEV_NVLINK_ERROR_DL_CRC: return 10 * v->link_field_errors;
    case NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS: return v->recoveries;
    default: return 0;
  }
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t *values) {
  need_running();
  for (nvmlFieldValue_t *f = values; f < values + count; f++) {
    f->value.ullVal = ~0ULL;
    f->valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
    f->value.uiVal = field(&V, f->fieldId);
    f->nvmlReturn = f->value.uiVal ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
  }
  return NVML_SUCCESS;
}

static nvmlReturn_t list(const struct process *processes, unsigned *count, nvmlProcessInfo_t *infos) {
  need_running();
  unsigned room = *count;
  for (*count = 0; processes[*count].pid; ++*count) {
    const struct process *p = &processes[*count];
    if (*count < room) infos[*count] = (nvmlProcessInfo_t){p->pid == SELF ? getpid() : p->pid, p->mib == ~0ULL ? p->mib : p->mib << 20};
  }
  return *count > room ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *infos) {
  if (V.unlisted) return NVML_ERROR_NO_PERMISSION;
  nvmlReturn_t status = list(V.compute[V.later && V.asked], count, infos);
  V.asked |= status == NVML_SUCCESS;
  return status;
}

nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses_v3(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *infos) {
  return list(V.graphics, count, infos);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) {
  need_running();
  memory->used = V.used_mib << 20;
  return memory->version == nvmlMemory_v2 ? NVML_SUCCESS : NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *rates) {
  need_running();
  *rates = (nvmlUtilization_t){.gpu = V.busy_samples ? 97 : 0};
  V.busy_samples -= V.busy_samples > 0;
  return NVML_SUCCESS;
}
