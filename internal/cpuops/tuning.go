package cpuops

// tuning is how a job walks through memory. BenchmarkKernels compares the choices.
//
// One core's bandwidth is the lines it has in flight over the memory's latency.
// Each page that is walked at once gives the hardware prefetcher another stream
// to follow, and a software prefetch to L2 holds none of L1's few miss buffers.
type tuning struct {
	// pages is how many consecutive pages of a buffer are walked at once.
	pages    int
	prefetch prefetch
	// ahead is the distance of the prefetch in bytes.
	ahead int
	// stringOps asks for x86's string instructions where they can do the job. They overwrite
	// whole cache lines without reading them first, and leave them in the cache.
	stringOps bool
}

// tunings are a processor's best for buffers beyond its caches.
type tunings struct {
	// read is for one source, and readSeveral for more.
	copy, read, readSeveral, write, sum tuning
	// streamingSet names the instruction set for streaming stores, if the widest is not the fastest.
	streamingSet string
	// fastStrings means that string instructions are the best for buffers within its caches.
	fastStrings bool
}

// straight leaves everything to the hardware.
var straight = tuning{pages: 1}

// byStrings is like straight, but with string instructions.
var byStrings = tuning{pages: 1, stringOps: true}

const (
	// uncachedBytes is more than any core has in caches of its own.
	uncachedBytes = 4 << 20
	// maxStreams is the most pages, over all buffers, that are worth walking at once.
	maxStreams = 16
)

// chooseSet returns the fastest instruction set for a job that has streaming stores, or for one that has none.
func chooseSet(streamingStores bool) instructionSet {
	sets := instructionSets()
	for _, set := range sets {
		if streamingStores && set.name == processorTunings().streamingSet {
			return set
		}
	}
	return sets[0]
}

func tune(src, dst [][]uint32, streaming bool) tuning {
	best := processorTunings()
	if !streaming && best.fastStrings && chooseLoop(src, dst, byStrings) == stringLoop {
		return byStrings
	}
	if !streaming && (len(src) == 0 || len(src)*len(src[0])*wordBytes < uncachedBytes) {
		return straight
	}
	t := best.sum
	switch {
	case len(dst) == 0 && len(src) > 1:
		t = best.readSeveral
	case len(dst) == 0:
		t = best.read
	case len(src) == 0:
		t = best.write
	case len(src) == 1:
		t = best.copy
	}
	if t.pages*(len(src)+len(dst)) > maxStreams {
		return straight
	}
	return t
}
