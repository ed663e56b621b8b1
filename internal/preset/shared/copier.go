package shared

import (
	"fmt"
	"slices"

	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/transfer"
)

// A Pair is two GPUs, or two endpoints, in the direction that data takes. They may be the same.
type Pair struct{ From, To int }

// RingPairs pairs each number with the next, and the last with the first.
func RingPairs(ring []int) []Pair {
	return Map(UpTo(len(ring)), func(i int) Pair { return Pair{ring[i], ring[(i+1)%len(ring)]} })
}

// AllPairs pairs each number with each other, and with itself if own is set.
func AllPairs(numbers []int, own bool) (pairs []Pair) {
	for _, from := range numbers {
		for _, to := range numbers {
			if own || from != to {
				pairs = append(pairs, Pair{from, to})
			}
		}
	}
	return pairs
}

// A GPUCopier makes the transfer for a pair of GPUs, which are numbered rank by rank.
type GPUCopier struct {
	Method CopyMethod
	// Remote makes the destination execute.
	Remote  bool
	PerRank int
}

// NewGPUCopier returns a GPUCopier that uses a kernel, with no count of sub-executors yet.
func NewGPUCopier(r *runner.Runner) (GPUCopier, error) {
	perRank, err := GPUsPerRank(r)
	return GPUCopier{CopyMethod{Mem: MemKind(r, MemType, GPUKinds), Exe: transfer.Kernel}, RemoteRead.Get(r.Settings), perRank}, err
}

func (c GPUCopier) Memory(gpu int) transfer.Mem {
	return transfer.Mem{Rank: gpu / c.PerRank, Kind: c.Method.Mem, Index: gpu % c.PerRank}
}

// Endpoint has the GPU's index for an adapter, as executor N does.
func (c GPUCopier) Endpoint(gpu int) Endpoint {
	return Endpoint{Mem: c.Memory(gpu), Adapter: gpu % c.PerRank}
}

func (c GPUCopier) Buffers(gpu, count int) []transfer.Mem {
	return slices.Repeat([]transfer.Mem{c.Memory(gpu)}, count)
}

func (c GPUCopier) Copy(p Pair) transfer.Transfer {
	by := c.Memory(p.From)
	if c.Remote {
		by = c.Memory(p.To)
	}
	return transfer.Transfer{
		Src: c.Buffers(p.From, 1), Exe: transfer.Exe{Rank: by.Rank, Kind: c.Method.Exe, Index: by.Index}, Dst: c.Buffers(p.To, 1),
		SubExecutors: c.Method.SubExecutors,
	}
}

func (s CopyMethod) ExecutorName() string {
	return map[transfer.ExeKind]string{transfer.Kernel: "GFX", transfer.CopyEngine: "DMA", transfer.Batch: "BMA"}[s.Exe]
}

// MemoryNames has the words by which the titles of presets name each kind of memory.
var MemoryNames = map[transfer.MemKind]string{
	transfer.Device: "default GPU", transfer.DeviceFineGrained: "fine-grained GPU", transfer.DeviceUncached: "uncached GPU", transfer.Managed: "managed GPU",
	transfer.Pinned: "default CPU", transfer.PinnedCoherent: "coherent CPU", transfer.PinnedNonCoherent: "non-coherent CPU",
	transfer.PinnedUncached: "uncached CPU", transfer.Pageable: "unpinned CPU",
}

// A CopyMethod is the memory and the executor that a device uses for a copy.
type CopyMethod struct {
	Mem          transfer.MemKind
	Exe          transfer.ExeKind
	SubExecutors int
}

// PeerCopyMethod returns what a GPU uses for a copy that has the machine to itself.
func PeerCopyMethod(r *runner.Runner) CopyMethod {
	s := CopyMethod{MemKind(r, GPUMemType, GPUKinds), GPUExecutor(r, UseGPUDMA), 1}
	if s.Exe == transfer.Kernel && len(r.Machine.GPUs) > 0 {
		s.SubExecutors = r.Machine.GPUs[0].SMs
	}
	s.SubExecutors = GPUSubExecutors.Or(r.Settings, s.SubExecutors)
	return s
}

// A Direction is one of the two tables of a peer-to-peer preset.
type Direction struct {
	Name, title, Short string
	// Arrows label the rows of a source: one for each transfer of a cell.
	Arrows []string
}

// The two directions.
var (
	OneWay   = Direction{"unidirectional", "Unidirectional", "UniDir", []string{" ->"}}
	bothWays = Direction{"bidirectional", "Bidirectional", "BiDir", []string{" ->", "<- "}}
)

// OneDirectionOnly is why the diagonal of a bidirectional table is skipped.
const OneDirectionOnly = "a device has only one direction to itself"

// Directions returns the tables that P2PMode asks for.
func Directions(r *runner.Runner) []Direction {
	return [][]Direction{{OneWay, bothWays}, {OneWay}, {bothWays}}[P2PMode.Get(r.Settings)]
}

// Heading is the line above a table.
func (d Direction) Heading(gpu CopyMethod, remote bool) string {
	mode := "Local read / Remote write"
	if remote {
		mode = "Remote read / Local write"
	}
	return fmt.Sprintf("%s copy peak bandwidth GB/s [%s] (GPU-Executor: %s)\n", d.title, mode, gpu.ExecutorName())
}
