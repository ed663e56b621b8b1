// Fills in the cards for the stub of NVML in internal/cuda/nvml.
#include "cards.h"

static nvmlReturn_t init_status;
static struct nvmlDevice_st cards[CARD_COUNT + SLICE_COUNT];

// A card's memory clock ends in its number. Its NVLinks go to the card two further on or back,
// and the last pair has the most. STUB_BUSY lists the cards, and then the slices, that another process uses.
// STUB_ON_NODE_1 lists the cards whose NUMA node is known.
__attribute__((constructor)) static void fill_in(void) {
  static char uuids[CARD_COUNT + SLICE_COUNT][48], addresses[CARD_COUNT + SLICE_COUNT][16];
  init_status = number("STUB_NVML_INIT", NVML_SUCCESS);
  for (int i = 0; i < CARD_COUNT + SLICE_COUNT; i++) {
    struct nvmlDevice_st *card = &cards[i];
    *card = (struct nvmlDevice_st){uuids[i], addresses[i], .node = listed("STUB_ON_NODE_1", i) ? 1 : -1};
    if (listed("STUB_BUSY", i)) card->v.compute[0][0] = (struct process){.pid = 5000000 + i, .mib = 900};
    if (i >= CARD_COUNT) {
      sprintf(uuids[i], SLICE_UUID, SLICE_ID(i - CARD_COUNT));
      continue;
    }
    sprintf(uuids[i], CARD_UUID, i);
    sprintf(addresses[i], "%04x:%02x:00.0", DOMAIN(i), BUS(i));
    card->v.mhz = 2000 + i, card->v.bits = 5120, card->v.nvlink_version = NVML_NVLINK_VERSION_4_0;
    card->v.generation = card->v.max_generation = 5, card->v.width = card->v.max_width = 16;
    card->v.denied = denied(i), card->v.mig = i == SLICED_CARD && getenv("STUB_MIG");
    for (int link = 0; link <= (i & ~2); link++)
      card->links[link] = (struct link){1, 1, .kind = NVML_NVLINK_DEVICE_TYPE_GPU, .address = addresses[i ^ 2]};
  }
}
