package cpucache

// unordered is set from Skylake and Zen on, whose CLFLUSHOPT is many times faster than CLFLUSH.
var unordered = extendedFeatures()&(1<<23) != 0

// flush flushes each line that has a byte from the address from up to the address to.
func flush(from, to uintptr) { flushLines(from, to, unordered) }

// extendedFeatures returns EBX of CPUID leaf 7, or 0 if there is no such leaf.
func extendedFeatures() uint32

func flushLines(from, to uintptr, unordered bool)
