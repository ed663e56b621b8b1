package cudaops

import (
	"errors"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/sim"
	"github.com/go-transferbench/transferbench/transfer"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestCopiesAreTimedTogether(t *testing.T) {
	const bytes = 256 << 20
	machine := must(sim.New("hgx-h100", nil))
	system := must(open(must(machine.Driver()), func() { machine.Host().Idle(0) }))
	own, peer := must(system.Alloc(0, transfer.Device, bytes)), must(system.Alloc(1, transfer.Device, bytes))
	host, small := must(system.Alloc(0, transfer.Pinned, bytes)), must(system.Alloc(0, transfer.Device, 4))

	times := must(system.Time(t.Context(), Copy{By: transfer.Kernel, Blocks: 4, Src: own, Dst: peer}, Copy{By: transfer.CopyEngine, Src: own, Dst: host}))
	for i, want := range []float64{196, 54} {
		if got := bytes / times[i].Seconds() / 1e9; got < 0.97*want || got > 1.03*want {
			t.Errorf("copy %d has %v GB/s, and the simulated machine %v", i, got, want)
		}
	}
	for want, c := range map[string]Copy{
		"there is no GPU 8": {GPU: 8, By: transfer.Kernel, Src: own, Dst: peer},
		"G, T or D, not C":  {By: transfer.CPU, Src: own, Dst: peer},
		"of one size":       {By: transfer.Bulk, Src: own, Dst: small},
		"in device memory":  {By: transfer.CopyEngine, Src: host, Dst: host},
	} {
		if _, err := system.Time(t.Context(), c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := system.Alloc(0, transfer.Pageable, 4); err == nil {
		t.Error("a GPU allocated pageable memory")
	}
	if err := errors.Join(own.Free(), peer.Free(), host.Free(), small.Free(), system.Close(), machine.Leaks()); err != nil {
		t.Error(err)
	}
}
