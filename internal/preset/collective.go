package preset

import (
	"fmt"
	"slices"

	"github.com/go-transferbench/transferbench/internal/limits"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

func collectivePresets() []Preset {
	return []Preset{allToAll(), allToAllSweep(), rings(), scaling(), schmoo(), smokeTest()}
}

// Settings of the presets in which all GPUs copy at once.
var (
	blocksPerTransfer = settings.Setting[int]{
		Name: "NUM_SUB_EXEC", Type: settings.SubExecutors, Default: "8",
		Help: "Thread blocks for each transfer",
	}
	useDMAExecutor = settings.Setting[bool]{Name: "USE_DMA_EXEC", Type: settings.Switch, Default: "0", Help: useGPUDMA.Help}
	queuePairs     = settings.Setting[int]{
		Name: "NUM_QUEUE_PAIRS", Type: settings.Int(0, limits.MaxConnections), Default: "0",
		Help: "Queue pairs for NIC transfers beside the GPUs' own",
	}
)

// readSources keeps a copy a copy, for a preset that says itself what is read and written.
var readSources = settings.Memset.Fixed("0")

// A pair is two GPUs, or two sites, in the direction that data takes. They may be the same.
type pair struct{ from, to int }

// around pairs each number with the next, and the last with the first.
func around(ring []int) []pair {
	pairs := make([]pair, len(ring))
	for i, from := range ring {
		pairs[i] = pair{from, ring[(i+1)%len(ring)]}
	}
	return pairs
}

// among pairs each number with each other, and with itself if own is set.
func among(numbers []int, own bool) (pairs []pair) {
	for _, from := range numbers {
		for _, to := range numbers {
			if own || from != to {
				pairs = append(pairs, pair{from, to})
			}
		}
	}
	return pairs
}

// A gpuCopier makes the transfer for a pair of GPUs, which are numbered rank by rank.
type gpuCopier struct {
	side
	// remote makes the destination execute.
	remote  bool
	perRank int
}

// newGPUCopier returns one that uses a kernel, with no count of sub-executors yet.
func newGPUCopier(r *runner.Runner) (gpuCopier, error) {
	perRank, err := gpusPerRank(r)
	return gpuCopier{side{mem: memKind(r, memType, gpuKinds), exe: transfer.Kernel}, remoteRead.Get(r.Settings), perRank}, err
}

func (c gpuCopier) place(gpu int) transfer.Mem {
	return transfer.Mem{Rank: gpu / c.perRank, Kind: c.mem, Index: gpu % c.perRank}
}

// site has the GPU's index for an adapter, as executor N does.
func (c gpuCopier) site(gpu int) site { return site{mem: c.place(gpu), adapter: gpu % c.perRank} }

func (c gpuCopier) buffers(gpu, count int) []transfer.Mem {
	return slices.Repeat([]transfer.Mem{c.place(gpu)}, count)
}

func (c gpuCopier) copy(p pair) transfer.Transfer {
	by := c.place(p.from)
	if c.remote {
		by = c.place(p.to)
	}
	return transfer.Transfer{
		Src: c.buffers(p.from, 1), Exe: transfer.Exe{Rank: by.Rank, Kind: c.exe, Index: by.Index}, Dst: c.buffers(p.to, 1),
		SubExecutors: c.subExecutors,
	}
}

// byNIC returns the transfers that queuePairs adds for some pairs, if it adds any.
func (c gpuCopier) byNIC(r *runner.Runner, pairs []pair, read bool) (lane, error) {
	n := network{Runner: r, kind: transfer.NearestNIC, connections: queuePairs.Get(r.Settings), read: read}
	if n.connections == 0 {
		return lane{}, nil
	}
	if err := n.countAdapters(); err != nil {
		return lane{}, err
	}
	if n.perRank == 0 {
		return lane{}, queuePairs.Reject(r.Settings, "0, since there is no RDMA NIC"+because(r.Machine.NoNIC))
	}
	n.findDown(onlyNearest)
	return lane{pairs, func(p pair) transfer.Transfer { return n.copy(c.site(p.from), c.site(p.to)) }}, nil
}

func (s side) executorName() string {
	return map[transfer.ExeKind]string{transfer.Kernel: "GFX", transfer.CopyEngine: "DMA", transfer.Batch: "BMA"}[s.exe]
}

var memoryNames = map[transfer.MemKind]string{
	transfer.Device: "default GPU", transfer.DeviceFineGrained: "fine-grained GPU", transfer.DeviceUncached: "uncached GPU", transfer.Managed: "managed GPU",
	transfer.Pinned: "default CPU", transfer.PinnedCoherent: "coherent CPU", transfer.PinnedNonCoherent: "non-coherent CPU",
	transfer.PinnedUncached: "uncached CPU", transfer.Pageable: "unpinned CPU",
}

// introduce prints the title of a preset, and its parameters in brackets. Shape is any that it adds.
func (c gpuCopier) introduce(r *runner.Runner, title, shape string) {
	executor := c.executorName()
	r.Printf("GPU-%s %s benchmark:\n==============================\n", executor, title)
	r.Printf("[%d bytes per Transfer] [%s:%d] %s[MemType:%s] [NIC QueuePairs:%d] [#Ranks:%d]\n",
		r.Options.Bytes, executor, c.subExecutors, shape, memoryNames[c.mem], queuePairs.Get(r.Settings), r.Machine.NumRanks())
}

// twoGPUs returns an error unless there are two or more.
func twoGPUs(r *runner.Runner, preset string, count int) error {
	switch count {
	case 0:
		return noneToTest(r, "GPU")
	case 1:
		return fmt.Errorf("%s needs 2 GPUs, and has 1", preset)
	}
	return nil
}
