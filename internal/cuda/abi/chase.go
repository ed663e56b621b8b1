package abi

// ChaseKernel follows a chain of links, each load waiting for the one before. It takes ChaseParams
// and one thread in each block. Its side of these structs is in internal/cuda/ptx/kernels/chase.cu.
const ChaseKernel = "chase"

const (
	// LinkBytes is the distance between links, which is a line of the GPU's caches. A link is a 64-bit
	// word whose low half is the number of the next link. The high half only goes into the checksum.
	LinkBytes = 128
	// ChaseBurst is how many links the kernel follows between two looks at the clock.
	ChaseBurst = 8
	// ChaseFactor multiplies the checksum before each word is added, so that their order counts.
	ChaseFactor = 33
)

// ChaseParams is the parameter of one walk along a chain.
type ChaseParams struct {
	Chain uint64
	// Walk points to a ChaseWalk.
	Walk uint64
	// Nanoseconds is the time after which no further burst begins.
	Nanoseconds uint64
	// First is the link to begin at. Last is the chain's highest, which stands in
	// for any higher number, so that a damaged link cannot lead out of the chain.
	First, Last uint32
	// Bursts counts those that are timed. One more comes before them, to warm the address translation.
	Bursts uint32
	// Block is the one that walks. The others end at once.
	Block uint32
}

// ChaseWalk is what came of one walk.
type ChaseWalk struct {
	// Took is the nanoseconds of the timed bursts.
	Took uint64
	// Checksum covers every word that was read.
	Checksum uint64
	// Bursts counts the timed ones that were made. End is the link that the last word named.
	Bursts, End uint32
	SM          uint32
	_           uint32
}
