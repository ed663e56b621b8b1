package sim_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/cuda/ptx"
	"github.com/go-transferbench/transferbench/internal/machine/host"
	"github.com/go-transferbench/transferbench/internal/sim/drivertest"
	"github.com/go-transferbench/transferbench/internal/verify"
)

// These are the rules that the contract suite of package cu cannot hold against
// a real driver: they take two GPUs, or the real one's answer is undefined.

func TestHandlesBelongToTheirContext(t *testing.T) {
	b := newBench(t, "h100-pair")
	own, other := b.GPU(0), b.GPU(1)
	gate, p := own.NewGate(0), own.Memory(cu.DeviceMemory, 8)
	variant, grid := ptx.Variant{Entry: abi.GateKernel}, cu.Grid{Blocks: 1, Threads: 1}
	_, reached := own.Reached(other.AddEvent())
	_, elapsed := own.Elapsed(own.Mark(own.Stream), other.Mark(other.Stream))
	for what, err := range map[string]error{
		"Record on a stream": own.Record(other.Stream, own.AddEvent()),
		"Record of an event": own.Record(own.Stream, other.AddEvent()),
		"Reached":            reached,
		"Elapsed":            elapsed,
		"Launch on a stream": own.Launch(other.Stream, own.Kernel(variant), grid, abi.Bytes(&gate.Params)),
		"Launch of a kernel": own.Launch(own.Stream, other.Kernel(variant), grid, abi.Bytes(&gate.Params)),
		"Copy":               own.Copy(other.Stream, p, p+4, 4),
		"DestroyStream":      own.DestroyStream(other.Stream),
		"DestroyEvent":       own.DestroyEvent(other.AddEvent()),
	} {
		b.Want(what, err, cu.ErrInvalidHandle)
	}
	b.Want("Launch with short parameters", own.Launch(own.Stream, own.Kernel(variant), grid, make([]byte, 8)), cu.ErrInvalidValue)
	b.Want("Set on a peer without access", other.Set(other.Stream, p, 0, 1), cu.ErrInvalidValue)
}

func TestUseAfterClose(t *testing.T) {
	b := newBench(t, "h100-pair")
	g := b.GPU(0)
	again, err := b.Driver.Open(0)
	b.OK(err)
	kernel, err := ptx.Load(again, ptx.Variant{Entry: abi.GateKernel})
	b.OK(errors.Join(err, again.Close()))
	_, err = again.NewStream()
	b.Want("NewStream", err, cu.ErrInvalidContext)
	b.Want("Close", again.Close(), cu.ErrInvalidContext)
	b.Want("EnablePeer to it", b.GPU(1).EnablePeer(again), cu.ErrInvalidContext)
	_, err = g.BlocksPerSM(kernel, 32, 0)
	b.Want("its kernel", err, cu.ErrInvalidHandle)
}

func TestPeerAccessGoesOneWayAndAFailureStaysInItsContext(t *testing.T) {
	b := newBench(t, "h100-pair")
	b.Wrecked = true
	first, second := b.GPU(0), b.GPU(1)
	ofFirst, ofSecond := first.Memory(cu.DeviceMemory, 4096), second.Memory(cu.DeviceMemory, 4096)
	b.OK(errors.Join(first.EnablePeer(second.Context), first.EnablePeer(second.Context)))
	_, err := second.Scan(abi.FillKernel, ofFirst, 4096, verify.Pattern{})
	b.Want("a kernel without access", err, cu.ErrIllegalAddress)
	first.Fill(ofSecond, 4096, verify.Pattern{})
}

func TestABrokenContextCanBeClosedAndOpenedAfresh(t *testing.T) {
	b := newBench(t, "h100-pair")
	t.Run("break it", func(t *testing.T) {
		r := &drivertest.Rig{T: t, Driver: b.Driver, Host: b.Host, Wrecked: true}
		r.GPU(0).Memory(cu.DeviceMemory, size)
		_, err := r.GPU(0).Scan(abi.FillKernel, 0, 4, verify.Pattern{})
		r.Want("the kernel", err, cu.ErrIllegalAddress)
	})
	b.OK(b.machine.Leaks())
	if free, err := b.GPU(0).FreeBytes(); free != b.GPU(0).MemoryBytes || err != nil {
		t.Errorf("%d bytes are free, %v", free, err)
	}
}

func TestMemoryFreedUnderATransfer(t *testing.T) {
	b := newBench(t, "hgx-h100")
	b.Wrecked = true
	g, dst := b.GPU(0), b.Pageable(0, size)
	src, err := b.Host.Alloc(0, size)
	b.OK(err)
	pool, err := b.Host.StartThreads([]host.Task{
		{Src: []cu.Ptr{src}, Bytes: size},
		{Call: func() error { return g.Copy(g.Stream, dst, src, size) }},
	})
	b.OK(err)
	defer pool.Stop()
	pool.Arm()
	pool.Open()
	b.OK(b.Host.Free(src))
	if !pool.Wait(drivertest.Patience) || pool.Report(0).Err == nil {
		t.Errorf("the thread reports %+v", pool.Report(0))
	}
	b.Want("the copy", pool.Report(1).Err, cu.ErrIllegalAddress)
}

func TestCPUsCannotReachDeviceMemory(t *testing.T) {
	b := newBench(t, "hgx-h100")
	p := b.GPU(0).Memory(cu.DeviceMemory, 4096)
	if _, err := b.Host.StartThreads([]host.Task{{Src: []cu.Ptr{p}, Bytes: 4096}}); err == nil {
		t.Error("StartThreads took it")
	}
	defer func() {
		if recover() == nil {
			t.Error("Spans took it")
		}
	}()
	b.Host.Spans(p, 4096)
}

func TestBadMoves(t *testing.T) {
	type change func(shares []abi.BlockWork, move *drivertest.Move)
	for name, c := range map[string]struct {
		want   cu.Code
		change change
	}{
		"nothing wrong":       {0, func([]abi.BlockWork, *drivertest.Move) {}},
		"a rank twice":        {cu.ErrLaunchFailed, func(s []abi.BlockWork, _ *drivertest.Move) { s[1].Rank = 0 }},
		"a rank beyond":       {cu.ErrLaunchFailed, func(s []abi.BlockWork, _ *drivertest.Move) { s[1].Rank = 4 }},
		"a member missing":    {cu.ErrLaunchFailed, func(_ []abi.BlockWork, m *drivertest.Move) { m.Params.Count = 3 }},
		"too few blocks":      {cu.ErrLaunchFailed, func(_ []abi.BlockWork, m *drivertest.Move) { m.Grid.Blocks = 3 }},
		"odd lanes":           {cu.ErrLaunchFailed, func(_ []abi.BlockWork, m *drivertest.Move) { m.Params.Lanes = 64 }},
		"unrolled too far":    {cu.ErrLaunchFailed, func(s []abi.BlockWork, _ *drivertest.Move) { s[2].Unroll = 9 }},
		"unlike ends":         {cu.ErrLaunchFailed, func(s []abi.BlockWork, _ *drivertest.Move) { s[2].Sources = 0 }},
		"a word too many":     {cu.ErrIllegalAddress, func(s []abi.BlockWork, _ *drivertest.Move) { s[3].Bytes += 4 }},
		"before the start":    {cu.ErrIllegalAddress, func(s []abi.BlockWork, _ *drivertest.Move) { s[3].Offset -= 4 }},
		"stamps out of reach": {cu.ErrIllegalAddress, func(_ []abi.BlockWork, m *drivertest.Move) { m.Params.Stamps += 32 }},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, "hgx-h100")
			b.Wrecked = c.want != 0
			e := b.prepare("G0 G0 G0 4")
			shares := e.gpu.Team(e.src, e.dst, size, 4, 512)
			c.change(shares, e.move)
			b.OK(e.gpu.Upload(e.gpu.Stream, e.move.Params.WorkList, abi.Cast[byte](shares)))
			b.Want("the move", e.move.Run(), c.want)
		})
	}
}

// A share that is tampered with must show in a large buffer, whichever member it belongs to.
func TestEveryMemberMovesSomeOfTheKeptData(t *testing.T) {
	b := newBench(t, "hgx-h100")
	g, pattern := b.GPU(0), verify.Pattern{Key: 3, Count: 1}
	src, decoy, dst := g.Memory(cu.DeviceMemory, size), g.Memory(cu.DeviceMemory, size), g.Memory(cu.DeviceMemory, size)
	g.Fill(src, size, pattern)
	for _, member := range []int{0, 66, 131} {
		shares := g.Team([]cu.Ptr{src}, []cu.Ptr{dst}, size, 132, 256)
		shares[member].Src = decoy
		b.OK(g.NewMove(256, shares).Run())
		if wrong := g.Check(dst, size, pattern).Wrong; wrong == 0 || wrong > 256 {
			t.Errorf("with member %d on the wrong buffer %d words are wrong", member, wrong)
		}
	}
}

func TestALargeAllocationKeepsItsEnds(t *testing.T) {
	const total, window = 1 << 20, 64 << 10
	b := newBench(t, "hgx-h100")
	g := b.GPU(0)
	p := g.Memory(cu.ManagedMemory, total)
	spans := b.Host.Spans(p+4096, total-8192)
	if len(spans) != 2 || spans[0].First != 0 || len(spans[0].Words) != (window-4096)/4 ||
		spans[1].First != (total-window-4096)/4 || len(spans[1].Words) != (window-4096)/4 {
		t.Fatalf("got %d spans, the first of %d words", len(spans), len(spans[0].Words))
	}
	if slices.Contains(spans[0].Words, 0) {
		t.Error("fresh memory holds zeros")
	}
	b.OK(g.Set(g.Stream, p, 0x01010101, total/4))
	ones := bytes.Repeat([]byte{1}, window)
	if !bytes.Equal(g.Read(p, total), slices.Concat(ones, make([]byte, total-2*window), ones)) {
		t.Error("Download does not give the ends, with zeros between them")
	}
	b.OK(g.Upload(g.Stream, p+total/2, []byte("middle")))
	if all := g.Read(p, total); !bytes.HasPrefix(all, ones) || !bytes.HasSuffix(all, ones) || !bytes.HasPrefix(all[total/2:], []byte("middle")) {
		t.Error("an Upload to the middle was lost, or lost the ends")
	}
}

func TestLoadReadsTargetsAndEntries(t *testing.T) {
	b := newBench(t, "hgx-h100")
	for text, want := range map[string]cu.Code{
		"sm_90 gate": 0, "sm_90a move_x": 0, "sm_80a gate": cu.ErrInvalidPTX, "sm_100 gate": cu.ErrInvalidPTX, "sm_100f gate": cu.ErrInvalidPTX,
		"sm_70 move": cu.ErrNotSupported, "sm_70 gate2": cu.ErrNotSupported,
	} {
		target, entry, _ := strings.Cut(text, " ")
		_, err := b.GPU(0).Load(cu.Module{PTX: ".target " + target + "\n.visible .entry " + entry + "() { ret; }", Entry: entry})
		b.Want(text, err, want)
	}
}
