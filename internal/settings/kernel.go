package settings

import "github.com/go-transferbench/transferbench/transfer"

// tuned is what an unset kernel setting means: the engine chooses for the GPU and the transfer.
const tuned = "tuned"

// The shape of executor G's kernel.
var (
	BlockSize = Setting[int]{
		Name: "GFX_BLOCK_SIZE", Aliases: []string{"BLOCK_SIZE"}, Type: blockThreads, Unset: tuned,
		Help: "Threads in a block",
	}
	Unroll = Setting[int]{
		Name: "GFX_UNROLL", Type: Int(0, 32), Unset: tuned,
		Help:   "Loads that a thread issues before it stores",
		Detail: "0 also means tuned.",
	}
	WordSize = Setting[int]{
		Name: "GFX_WORD_SIZE", Type: OneOf(1, 2, 4), Unset: tuned,
		Help: "Floats in one load or store",
	}
	singleTeam = NewSwitch("GFX_SINGLE_TEAM", "1", "A transfer's blocks stride over the buffer together").
			WithDetail("0 gives each block a slice of its own.")
	WaveOrder = Setting[int]{
		Name: "GFX_WAVE_ORDER", Type: Int(0, len(waveOrders)-1), Unset: tuned,
		Help:   "Nesting of unroll step, warp and block in an address",
		Detail: "With U, W and C for those three, fastest-changing first: 0 UWC, 1 UCW, 2 WUC, 3 WCU, 4 CUW, 5 CWU.",
	}
	blockOrder = Setting[int]{
		Name: "GFX_BLOCK_ORDER", Aliases: []string{"BLOCK_ORDER"}, Type: Int(0, len(blockOrders)-1), Default: "0",
		Help:   "Order of the blocks in a shared launch",
		Detail: "0 transfer by transfer, 1 round-robin, 2 shuffled.",
	}
	warpExecutors = Setting[int]{
		Name: "GFX_SE_TYPE", Type: OneOf(0, 1), Default: "0",
		Help: "A sub-executor is a block (0) or a warp (1)",
	}
	Temporal = Setting[int]{
		Name: "GFX_TEMPORAL", Type: Int(0, len(cacheHints)-1), Unset: tuned,
		Help:   "Accesses that are marked as streaming",
		Detail: "0 none, 1 loads, 2 stores, 3 both.",
	}
	sharedBytes = Setting[int]{
		Name: "SHARED_MEM_BYTES", Type: Int(0, Unbounded), Default: "0",
		Help:   "Shared memory that each block reserves and leaves unused",
		Detail: "More than half of an SM's keeps blocks on separate SMs.",
	}
	KernelChoice = Setting[int]{
		Name: "GFX_KERNEL", Type: Int(-1, 1), Unset: "one kernel",
		Help:   "A general or a copy-only kernel; it has no effect",
		Detail: "Here " + OneKernel + ".",
	}
)

// OneKernel says why there is no choice of kernels.
const OneKernel = "there is one kernel, which takes a copy-only path for each transfer that allows it"

// The shape of executor T's kernel.
var (
	BulkBlockSize = Setting[int]{
		Name: "TDM_BLOCK_SIZE", Type: blockThreads, Unset: tuned,
		Help:   "Threads in a block of executor T",
		Detail: "One of them issues all the bulk copies.",
	}
	BulkStaging = Setting[int]{
		Name: "TDM_LDS_BYTES", Type: stagingType, Unset: tuned,
		Help:   "Shared memory that each block copies through",
		Detail: "0 also means tuned. More than the GPU lets a block have is refused.",
	}
	BulkBlockOrder = Setting[int]{
		Name: "TDM_BLOCK_ORDER", Type: blockOrder.Type, Default: "0",
		Help:   "Order of the blocks in a shared launch of executor T",
		Detail: blockOrder.Detail,
	}
)

var (
	blockThreads = Multiple(32, 32, 1024)
	stagingType  = integer("0, or 256 or more", func(n int) bool { return n == 0 || 256 <= n && n <= Unbounded })
)

// What the numbers of the settings above stand for.
var (
	waveOrders  = [...]string{"UWC", "UCW", "WUC", "WCU", "CUW", "CWU"}
	blockOrders = [...]transfer.BlockOrder{transfer.BlocksByTransfer, transfer.BlocksRoundRobin, transfer.BlocksShuffled}
	cacheHints  = [...]transfer.CacheHints{transfer.HintsNone, transfer.HintsLoads, transfer.HintsStores, transfer.HintsBoth}
)

func (v *Values) bulkShape() transfer.BulkShape {
	return transfer.BulkShape{
		Threads: BulkBlockSize.Get(v), StagingBytes: BulkStaging.Get(v), BlockOrder: blockOrders[BulkBlockOrder.Get(v)],
	}
}

func (v *Values) kernelShape() transfer.KernelShape {
	shape := transfer.KernelShape{
		Threads:     BlockSize.Get(v),
		Unroll:      Unroll.Get(v),
		WordFloats:  WordSize.Get(v),
		Slices:      !singleTeam.Get(v),
		Warps:       warpExecutors.Get(v) == 1,
		BlockOrder:  blockOrders[blockOrder.Get(v)],
		SharedBytes: sharedBytes.Get(v),
	}
	if order, ok := WaveOrder.Lookup(v); ok {
		shape.Order = waveOrders[order]
	}
	if hints, ok := Temporal.Lookup(v); ok {
		shape.Hints = cacheHints[hints]
	}
	return shape
}

// The flags of a ping-pong.
var (
	flagBuffer = Setting[int]{
		Name: "PNP_FLAG_BUFFER", Type: Int(1, 1<<30), Default: "1",
		Help:   "Bytes in the flag buffer of each half of a ping-pong",
		Detail: "It is rounded up to whole flags, which have 8 bytes.",
	}
	flagStride = Setting[int]{
		Name: "PNP_STRIDE", Type: Int(0, Unbounded), Default: "1",
		Help:   "Bytes that a ping-pong's flag moves on in each lap",
		Detail: "It is rounded up to whole flags, and wraps around in the buffer. 0 keeps the flag in place.",
	}
	spinLimit = Setting[int]{
		Name: "PNP_SPIN_LIMIT", Type: Int(0, Unbounded), Default: "67108864",
		Help:   "Polls for one flag before a ping-pong gives up",
		Detail: "0 sets no limit on polls. Whatever it is, a wait ends after 250 ms.",
	}
)

func (v *Values) pingPongOptions() transfer.PingPongOptions {
	if !flagBuffer.Given(v) && !flagStride.Given(v) && !spinLimit.Given(v) {
		// The defaults come to the same: one flag, and more polls than fit in a wait.
		return transfer.PingPongOptions{}
	}
	return transfer.PingPongOptions{FlagBytes: int64(flagBuffer.Get(v)), Stride: int64(flagStride.Get(v)), SpinLimit: spinLimit.Get(v)}
}
