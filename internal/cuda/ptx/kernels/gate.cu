// The start gate: holds a stream back until the host has queued everything behind it.
#include "gate.h"

KERNEL(warpThreads) gate(GateParams p) { passGate(p); }
