package sim_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/sim/drivertest"
	"github.com/go-transferbench/transferbench/internal/verify"
)

func sharer(g *drivertest.GPU) cu.Exporter { return g.Context.(cu.Exporter) }

// A crossing is a transfer between a GPU's own memory and another rank's.
type crossing struct {
	rank     int
	gpu      *drivertest.GPU
	kernel   bool
	src, dst cu.Ptr
	check    func() verify.Tally

	gbps    float64
	outcome string
}

// cross runs transfers written as "EXE VERB FAR", such as "R0D1 writes R1G2", with commas between.
func (r ranks) cross(reach cu.HandleKind, transfers string) (list []*crossing) {
	for text := range strings.SplitSeq(transfers, ",") {
		var (
			exe                  rune
			verb                 string
			own, farRank, farGPU int
			c                    crossing
		)
		_, err := fmt.Sscanf(strings.TrimSpace(text), "R%d%c%d %s R%dG%d", &c.rank, &exe, &own, &verb, &farRank, &farGPU)
		r[0].OK(err)
		c.gpu, c.kernel = r[c.rank].GPU(own), exe == 'G'
		owner := r[farRank].GPU(farGPU)
		far, handle, err := sharer(owner).AllocShared(reach, size)
		r[0].OK(err)
		r[0].Later(func() error { return sharer(owner).FreeShared(far) })
		imported, err := sharer(c.gpu).Import(reach, handle, size)
		r[0].OK(err)
		r[0].Later(func() error { return sharer(c.gpu).Release(imported) })

		near := c.gpu.Memory(cu.DeviceMemory, size)
		keepers, buffers := [2]*drivertest.GPU{c.gpu, owner}, [2]cu.Ptr{near, far}
		c.src, c.dst = near, imported
		if verb == "reads" {
			c.src, c.dst, keepers, buffers = imported, near, [2]*drivertest.GPU{owner, c.gpu}, [2]cu.Ptr{far, near}
		}
		number := len(list)
		scan := func(end int, kernel string, poison bool) verify.Tally {
			tally, err := keepers[end].Scan(kernel, buffers[end], size, patternOf(number, poison))
			r[0].OK(err)
			return tally
		}
		scan(0, abi.FillKernel, false)
		scan(1, abi.FillKernel, true)
		c.check = func() verify.Tally { return scan(1, abi.CheckKernel, false) }
		list = append(list, &c)
	}
	r.each(func(rank int) error {
		for _, c := range list {
			if c.rank == rank {
				c.run(r[rank])
			}
		}
		return nil
	})
	for _, c := range list {
		c.outcome = (&benchTransfer{dst: []cu.Ptr{c.dst}, wrong: []verify.Tally{c.check()}}).outcome()
	}
	return list
}

func (c *crossing) run(b bench) {
	g := c.gpu
	issue := func() error { return g.Copy(g.Stream, c.dst, c.src, size) }
	if c.kernel {
		move := g.NewMove(512, g.Team([]cu.Ptr{c.src}, []cu.Ptr{c.dst}, size, 64, 512))
		issue = func() error { return move.Launch(g.Stream) }
	}
	start := g.Mark(g.Stream)
	b.OK(issue())
	c.gbps = size / 1e9 / g.Seconds(start, g.Mark(g.Stream))
}

func TestImportedMemoryIsTheOwners(t *testing.T) {
	const pod, host = "gb200-nvl72", "hgx-h100 ranks-per-host=3"
	for _, c := range []struct {
		machine, transfers string
		gbps               float64
		outcome            string
	}{
		{pod, "R0D0 writes R1G0, R1D1 reads R2G3, R2D0 writes R0G1", 747, "ok"},
		{pod, "R0G0 writes R1G0, R1G1 reads R2G3", 675, "ok"},
		{pod, "R0D0 writes R2G0, R1D1 writes R2G0", 747.0 / 2, "ok"},
		{pod + " slow-peer:R1G0=0.5", "R0D0 writes R1G0, R1D0 reads R2G1", 747.0 / 2, "ok"},
		{pod + " slow-peer:R2G0=0.5", "R0D0 writes R2G0, R1D1 writes R2G0", 747.0 / 4, "ok"},
		{pod + " slow-pair:R1G1-G0=0.5", "R0D0 writes R1G1, R1D1 writes R0G0", 747.0 / 2, "ok"},
		{pod + " slow-pair:R1G1-G0=0.5 slow-pair:R0-R1=0.1 slow-peer:G1=0.1", "R0D0 writes R1G0, R2D0 writes R1G1", 747, "ok"},
		{pod + " corrupt:R0G0-R1G0", "R0G0 writes R1G0, R1G0 reads R0G0", 675, "flipped"},
		{pod + " drop:R0G0-R1G0", "R0D0 writes R1G0", 747, "unwritten"},
		{pod + " corrupt:R0G0-R1G0 corrupt:R2-R1", "R1D0 writes R0G0, R0D0 writes R2G0, R2D0 writes R1G0", 747, "ok"},
		{host, "R0D0 writes R1G1, R1D2 reads R2G7", 376, "ok"},
		{host, "R0D0 writes R1G0", 1498, "ok"},
		{host + " slow-pair:R0G0-R1G1=0.5", "R0D0 writes R1G1, R1D1 writes R0G0", 376.0 / 2, "ok"},
		{host + " corrupt:R0G0-R1G0", "R0D0 writes R1G0", 1498, "flipped"},
	} {
		t.Run(c.machine+"/"+c.transfers, func(t *testing.T) {
			words, reach := strings.Fields(c.machine), cu.IPCHandle
			if words[0] == pod {
				reach = cu.FabricHandle
			}
			for i, got := range newRanks(t, words[0], 3, words[1:]...).cross(reach, c.transfers) {
				if got.outcome != c.outcome || !near(got.gbps, c.gbps) {
					t.Errorf("transfer %d is %s at %.1f GB/s, want %s at %.1f", i, got.outcome, got.gbps, c.outcome, c.gbps)
				}
			}
		})
	}
}

func TestSharingHasTheDriversLimits(t *testing.T) {
	_, _, err := sharer(newRanks(t, "hgx-h100", 2)[0].GPU(0)).AllocShared(cu.FabricHandle, 4096)
	wantError(t, "fabric memory with no NVLink domain", err, "IMEX")

	r := newRanks(t, "gb200-nvl72", 19, "lost:R2")
	owner := r[0].GPU(0)
	export := func(reach cu.HandleKind) (cu.Ptr, []byte) {
		p, handle, err := sharer(owner).AllocShared(reach, 4096)
		r[0].OK(err)
		return p, handle
	}
	take := func(rank int, reach cu.HandleKind, handle []byte, bytes int64) error {
		_, err := sharer(r[rank].GPU(0)).Import(reach, handle, bytes)
		return err
	}
	local, ipc := export(cu.IPCHandle)
	p, handle := export(cu.FabricHandle)
	for want, err := range map[string]error{
		"means nothing on simulated-1": take(1, cu.IPCHandle, ipc, 4096), "its own IPC handle": take(0, cu.IPCHandle, ipc, 4096),
		"IMEX": take(18, cu.FabricHandle, handle, 4096), "with that kind of handle": take(1, cu.FabricHandle, ipc, 4096),
		"4096 bytes, not 8192": take(1, cu.FabricHandle, handle, 8192), "not an allocation of device": owner.Free(cu.DeviceMemory, p),
	} {
		wantError(t, "a call", err, want)
	}
	r[0].OK(sharer(owner).FreeShared(local))

	g, other := r[2].GPU(0), r[2].GPU(1)
	imported, err := sharer(g).Import(cu.FabricHandle, handle, 4096)
	r[0].OK(err)
	wantError(t, "Leaks", r[2].machine.Leaks(), "an import of 4096 bytes from G0 of rank 0")
	wantError(t, "Set", other.Set(other.Stream, imported, 0, 1), "imported for another context")
	wantError(t, "Set", g.Set(g.Stream, imported, 0, 1025), "lie in no one allocation")
	wantError(t, "FreeShared", sharer(owner).FreeShared(p), "rank 2 has yet to release")
	// A process that has ended holds nothing.
	wantError(t, "Lost", r[2].machine.Lost(), "stopped answering")
	r[0].OK(sharer(owner).FreeShared(p))
	wantError(t, "Import", take(1, cu.FabricHandle, handle, 4096), "no such memory")
	r[0].OK(sharer(g).Release(imported))
	wantError(t, "Release", sharer(g).Release(imported), "not memory that this context imported")

	pair := newRanks(t, "rtx-pair", 2, "ranks-per-host=2")
	owner = pair[0].GPU(1)
	p, handle = export(cu.IPCHandle)
	_, err = sharer(pair[1].GPU(0)).Import(cu.IPCHandle, handle, 4096)
	pair[0].Want("Import with no peer access", err, cu.ErrPeerUnsupported)
	pair[0].OK(sharer(owner).FreeShared(p))
}
