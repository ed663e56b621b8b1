package settings

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-transferbench/transferbench/internal/bytesize"
	"github.com/go-transferbench/transferbench/internal/defaults"
	"github.com/go-transferbench/transferbench/internal/limits"
	"github.com/go-transferbench/transferbench/internal/workload"
)

// Common lists the settings that every run reads.
func Common() []Group {
	return []Group{
		{"Size", []Any{Size, samplingFactor, SweepMinPow2, SweepMaxPow2}},
		{"Iterations and timing", []Any{Iterations, Warmups, SubIterations, deviceEvents, stallLimit, Interactive, ContinueOnError}},
		{"Data and validation", []Any{blockBytes, byteOffset, fillPattern, fillCompress, AlwaysValidate, validateSource}},
		{"Executors", []Any{SingleStream, CopyEngine, Memset, cpuThreads, minSearch, maxSearch}},
		{"Load", []Any{Load}},
		{"Kernel shape", []Any{BlockSize, Unroll, WordSize, singleTeam, WaveOrder, blockOrder, warpExecutors, Temporal, sharedBytes, KernelChoice}},
		{"Bulk copies", []Any{BulkBlockSize, BulkStaging, BulkBlockOrder}},
		{"Ping-pong", []Any{flagBuffer, flagStride, spinLimit}},
		{"Machine", []Any{PCIOrder, AllNodes, HardwareQueues}},
		{"Network", []Any{
			NICFilter, NICPort, ClosestNICs, gidIndex, roceVersion, ipVersion, relaxedOrder, chunkBytes, pollBatch,
			serviceLevel, trafficClass, TCPInterfaces, SinglePod,
		}},
		{"Ranks", []Any{numRanks, rank, masterHost, masterPort, MasterInterface, Token, Insecure, JoinTimeout, RankTimeout, SingleLog}},
		{"Output", []Any{OutputToCSV, HideEnv, ShowBorders, ShowIterations, ShowPercentiles}},
		{"Diagnostics", []Any{DumpFile, Verbose, Debug, DriverTimeout}},
		{"Only for AMD hardware", amdOnly()},
		{"Accepted with a warning, and without effect", superseded()},
	}
}

// The size of a transfer.
var (
	Size = Setting[int64]{
		Name: "SIZE", Source: ArgumentOnly, Type: sizeType, Default: "256M",
		Help:   "Bytes in each transfer that has no size of its own",
		Detail: "0 runs each line of a config over a range of sizes.",
	}
	samplingFactor = Setting[int]{
		Name: "SAMPLING_FACTOR", Type: Int(1, Unbounded), Default: "1",
		Help: "Sizes for each power of two when the size is 0",
	}
	SweepMinPow2 = Setting[int]{
		Name: "SWEEP_MIN_POW2", Type: powerType, Default: "10",
		Help: "First power of two when the size is 0",
	}
	SweepMaxPow2 = Setting[int]{
		Name: "SWEEP_MAX_POW2", Type: powerType, Default: "29",
		Help: "Last power of two when the size is 0",
	}
)

// Iterations and timing.
var (
	Iterations = Setting[int]{
		Name: "NUM_ITERATIONS", Type: Int(-Unbounded, Unbounded), Default: fmt.Sprint(defaults.Iterations),
		Help:   "Timed iterations",
		Detail: "-N goes on until they and their checks have taken N seconds. 0 goes on until the run is interrupted.",
	}
	Warmups = Setting[int]{
		Name: "NUM_WARMUPS", Type: Int(0, Unbounded), Default: fmt.Sprint(defaults.Warmups),
		Help: "Untimed iterations before the timed ones",
	}
	SubIterations = Setting[int]{
		Name: "NUM_SUBITERATIONS", Type: Int(0, MaxRepeats), Default: "1",
		Help:   "Repeats within an iteration",
		Detail: "Times are divided by it. 0 goes on until the run is interrupted.",
	}
	deviceEvents = Setting[bool]{
		Name: "USE_HIP_EVENTS", Type: Switch, Default: "1",
		Help: "Time GPU work on the device, not by the host's clock",
	}
	stallLimit = Setting[time.Duration]{
		Name: "STALL_LIMIT", Source: FlagOnly, Type: Duration, Unset: "by size",
		Help:   "Time without progress after which a transfer is stuck",
		Detail: "Unset, it is a few seconds and grows with the size.",
	}
	DriverTimeout = Setting[time.Duration]{
		Name: "TB_DRIVER_TIMEOUT", Type: Duration, Default: "30s", private: true, perRank: true,
		Help:   "Time after which a driver call is stuck",
		Detail: "Starting, compiling and large buffers are given longer. Raise it under a profiler that replays kernels.",
	}
	Interactive = Setting[bool]{
		Name: "USE_INTERACTIVE", Type: Switch, Default: "0",
		Help:   "Wait for Enter before the warm-ups and before validation",
		Detail: "The prompt and the buffers' addresses go to stderr.",
	}
	ContinueOnError = Setting[bool]{
		Name: "CONTINUE_ON_ERROR", Type: Switch, Default: "1",
		Help:   "Run the remaining tests after one fails",
		Detail: "The exit code reports the failure either way.",
	}
)

// Data and validation.
var (
	blockBytes = Setting[int]{
		Name: "BLOCK_BYTES", Type: Multiple(4, 4, Unbounded), Default: fmt.Sprint(defaults.BlockBytes),
		Help:   "Unit in which a transfer is sliced among sub-executors",
		Detail: "It applies to executors C, B, I, N and E, and to G with GFX_SINGLE_TEAM=0.",
	}
	byteOffset = Setting[int]{
		Name: "BYTE_OFFSET", Type: Multiple(4, 0, Unbounded), Default: "0",
		Help: "Start the data this far into each buffer",
	}
	fillPattern = Setting[[]byte]{
		Name: "FILL_PATTERN", Type: patternType,
		Help:   "Bytes to repeat through every source",
		Detail: "They are stored last byte first, so that DEADBEEF reads as the word 0xDEADBEEF.",
	}
	fillCompress = Setting[[]int]{
		Name: "FILL_COMPRESS", Type: percentagesType,
		Help: "Make source data compressible",
		Detail: "The shares of 64-byte lines with these bytes zeroed: none; every second; the last 2 of every 4; " +
			"the last 4 of every 8; the last 32. It overrides FILL_PATTERN.",
	}
	AlwaysValidate = Setting[int]{
		Name: "ALWAYS_VALIDATE", Type: validationType, Default: "1",
		Help: "Check data at the end (0), every iteration (1) or never (-1)",
	}
	validateSource = Setting[bool]{
		Name: "VALIDATE_SOURCE", Type: Switch, Default: "0",
		Help: "Also check the sources after filling them",
	}
)

// Executors.
var (
	SingleStream = Setting[bool]{
		Name: "USE_SINGLE_STREAM", Type: Switch, Default: "1",
		Help:   "Run all of a GPU's kernel transfers in one launch",
		Detail: "0 gives each a stream and a launch of its own.",
	}
	CopyEngine = Setting[bool]{
		Name: "USE_HIP_CALL", Type: Switch, Default: "0",
		Help:   "Hand the transfers of executor G to the copy engine",
		Detail: "It implies USE_SINGLE_STREAM=0.",
	}
	Memset = Setting[bool]{
		Name: "USE_MEMSET", Type: Switch, Default: "0",
		Help: "Write a constant and leave the sources unread",
	}
	cpuThreads = Setting[int]{
		Name: "NUM_CPU_PER_TRANSFER", Aliases: []string{"NUM_CPU_PER_LINK"}, Type: Threads, Unset: "as written",
		Help: "Threads for every CPU transfer, whatever its line says",
	}
	minSearch = Setting[int]{
		Name: "MIN_VAR_SUBEXEC", Type: SubExecutors, Default: "1",
		Help: "First count tried for a transfer with 0 sub-executors",
	}
	maxSearch = Setting[int]{
		Name: "MAX_VAR_SUBEXEC", Type: Int(0, limits.MaxSubExecutors), Default: "0",
		Help: "Last count tried; 0 is as many as the SMs allow",
	}
)

// The machine.
var (
	PCIOrder = Setting[bool]{
		Name: "USE_PCIE_INDEX", Type: Switch, Default: "0",
		Help: "Number GPUs by PCI address, not in CUDA's order",
	}
	AllNodes = Setting[bool]{
		Name: "TB_SHOW_ALL_NUMA", Type: Switch, Default: "0",
		Help:   "Number NUMA nodes in the kernel's order and hide none",
		Detail: "Otherwise nodes without CPUs come last, and wildcards and presets leave them out.",
	}
	HardwareQueues = Setting[int]{
		Name: "CUDA_DEVICE_MAX_CONNECTIONS", Source: EnvOnly, Type: Int(1, Unbounded),
		Help:   "The CUDA driver's hardware queues for each GPU",
		Detail: "The driver reads it too, which is why it has no flag. Streams beyond this count cannot all run at once.",
	}
)

// Output.
var (
	OutputToCSV = Setting[bool]{
		Name: "OUTPUT_TO_CSV", Type: Switch, Default: "0",
		Help: "Print CSV, unless --format says otherwise",
	}
	HideEnv = Setting[bool]{
		Name: "HIDE_ENV", Type: Switch, Default: "0",
		Help: "Leave the settings out of the text header",
	}
	ShowBorders = Setting[bool]{
		Name: "SHOW_BORDERS", Type: Switch, Default: "1",
		Help: "Draw the borders of tables",
	}
	ShowIterations = Setting[bool]{
		Name: "SHOW_ITERATIONS", Type: Switch, Default: "0",
		Help:   "Show each iteration and the standard deviation",
		Detail: "Matrices show the lowest, the highest and the standard deviation.",
	}
	ShowPercentiles = Setting[[]int]{
		Name: "SHOW_PERCENTILES", Type: List(Int(0, 100)),
		Help:   "Show these percentiles of the iteration time",
		Detail: "They are interpolated linearly between the two nearest iterations.",
	}
)

// Diagnostics.
var (
	DumpFile = Setting[string]{
		Name: "TB_DUMP_CFG_FILE", Type: Path, perRank: true,
		Help:   "Write each test to this config file before it runs",
		Detail: "A link, or another user's file, is refused.",
	}
	Verbose = Setting[bool]{
		Name: "TB_VERBOSE", Type: Switch, Default: "0", perRank: true,
		Help: "Say on stderr what each test is, and how and where it ran",
	}
	Debug = Setting[bool]{
		Name: "DEBUG", Type: tolerantSwitch, Default: "0", perRank: true,
		Help:   "Say on stderr what share each sub-executor has",
		Detail: "Other programs read this variable too, so any text but 1, true, yes or on means 0.",
	}
)

var tolerantSwitch = Type[bool]{Range: Text.Range, Switch: true, Parse: func(text string) (bool, bool) {
	on, _ := Switch.Parse(text)
	return on, true
}}

// Counts of a GPU's sub-executors and of a CPU's.
var (
	SubExecutors = Int(1, limits.MaxSubExecutors)
	Threads      = Int(1, 4096)
)

var sizeType = Type[int64]{
	Range: fmt.Sprintf("a multiple of 4 bytes up to %dG, such as 4096, 64M or 1.5G", limits.MaxBytes>>30),
	Parse: func(text string) (int64, bool) {
		bytes, err := bytesize.Parse(text)
		return bytes, err == nil
	},
}

// powerType keeps every size of a sweep between one word and limits.MaxBytes.
var powerType = Int(2, 43)

var patternType = Type[[]byte]{
	Range: "an even number of hex digits, with or without 0x",
	Parse: func(text string) ([]byte, bool) {
		pattern, err := hex.DecodeString(strings.TrimPrefix(strings.ToLower(text), "0x"))
		slices.Reverse(pattern)
		return pattern, err == nil && len(pattern) > 0
	},
}

var percentagesType = Type[[]int]{
	Range: "up to 5 percentages with commas, totalling 100",
	Parse: func(text string) ([]int, bool) {
		shares, ok := List(Int(0, 100)).Parse(text)
		total := 0
		for _, share := range shares {
			total += share
		}
		return shares, ok && len(shares) <= 5 && total == 100
	},
}

// validationType is a switch with a third position, -1.
var validationType = Type[int]{
	Range:  "-1, 0 or 1",
	Switch: true,
	Parse: func(text string) (int, bool) {
		if on, ok := SwitchWord(text); ok {
			text = show(on, text)
		}
		return OneOf(-1, 0, 1).Parse(text)
	},
}

// Explain is read by the presets that run a user's own lines.
var Explain = Setting[bool]{
	Name: "EXPLAIN", Source: FlagOnly, Type: Switch, Default: "0",
	Help:   "Run each transfer of a test alone too, and name what limits them together",
	Detail: "It works for config files too. The runs alone are not counted as tests.",
}

const noLoad = "none"

// Load is the workload that runs beside every test's transfers.
var Load = Setting[string]{
	Name: "LOAD", Source: FlagOnly, Default: noLoad, quiet: true,
	Type: Type[string]{Range: strings.Join(workload.Names(), ", ") + " or " + noLoad, Parse: func(text string) (string, bool) {
		if text == noLoad {
			return "", true
		}
		return text, slices.Contains(workload.Names(), text)
	}},
	Help:   "Keep this workload running on the GPUs while transfers are timed",
	Detail: "It runs on each GPU that a test uses, or on all if it uses none. A result lists it only when there is one.",
}

// NoLoad is for a preset that times no transfers to list.
var NoLoad = Load.Fixed(noLoad)
