package abi

// The kernels of package probe. Their side of these structs is in internal/cuda/ptx/kernels/probe.cu.
const (
	EmptyKernel = "empty"     // takes EmptyParams
	ClockKernel = "wallclock" // takes ClockParams, and one thread in each block
)

// EmptyParams is the parameter of the kernel that does nothing. A launch needs one.
type EmptyParams struct{ _ uint32 }

// ClockParams is the parameter of the kernel whose blocks all read the GPU's clock.
type ClockParams struct {
	// Readings points to a ClockReading for each block, in mapped host memory.
	Readings uint64
	// Barrier points to a 32-bit zero in device memory, at which the blocks count
	// their arrivals before they read. With 0 each block reads as it starts.
	Barrier uint64
	// Nanoseconds is how long a block waits at the barrier at most.
	Nanoseconds uint64
	// Reads is how many further reads each block times.
	Reads uint32
	_     uint32
}

// ClockReading is what one block saw of the clock. Times are in nanoseconds.
type ClockReading struct {
	// Time is the block's first reading after the barrier. It is 0 if the block gave up waiting.
	Time uint64
	// Took is the time of all the further reads. Sum adds up how far into that time
	// each came, so that none can be optimised away.
	Took, Sum uint64
	// Tick is the smallest step that the clock was seen to take, or 0 if it stood still.
	Tick uint32
	SM   uint32
}
