//go:build cgo

package verbs

import (
	"context"
	"errors"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/go-transferbench/transferbench/transfer"
)

// lifetime runs one iteration from start to end, and returns every error on the way.
func (b *bench) lifetime() error {
	traffic, err := b.Open(b.ends, rdma(transfer.RDMAOptions{ChunkBytes: 64}))
	if err != nil {
		return errors.Join(err, b.Close())
	}
	if err = traffic.Connect(b.Context(), partners(traffic, len(b.ends))); err == nil {
		wantEqual(b.T, "done", iterate(traffic), true)
		for end := range b.ends {
			err = errors.Join(err, traffic.Outcome(end).Err)
		}
	}
	return errors.Join(err, traffic.Close(), b.Close())
}

func TestEachCallFailsInTurn(t *testing.T) {
	b := newBench(t)
	b.add(true, 512, 2)
	b.add(false, 512, 2)
	b.onGPU(1)
	must(t, b.lifetime())
	failed := map[string]bool{}
	for call := range panel.Calls {
		panel.Calls, panel.FailAt, panel.Errno = 0, call+1, int64(unix.EIO)
		err := b.lifetime()
		wantError(t, err, text(panel.Failed))
		wantEqual(t, "objects left after "+text(panel.Failed), panel.Live, 0)
		failed[text(panel.Failed)] = true
	}
	if len(failed) != 17 {
		t.Errorf("only these failed: %v", slices.Sorted(maps.Keys(failed)))
	}
}

func TestAnErrorCompletionEndsOnlyItsTransfer(t *testing.T) {
	for status, want := range map[int64]string{
		12: "mlx5_0: no answer from InfiniBand LID 41: retries exceeded (status 12, vendor code 0x81)",
		4:  "ACS or the IOMMU",
		19: "a request to InfiniBand LID 41 failed: trouble (status 19,",
	} {
		t.Run(want, func(t *testing.T) {
			b := newBench(t)
			b.add(true, 1<<14, 4)
			b.add(false, 1<<14, 4)
			traffic := b.wantMoved(rdma(transfer.RDMAOptions{ChunkBytes: 64}))
			for _, panel.Status[0] = range []int64{status, 0} {
				wantEqual(t, "done", iterate(traffic), true)
				wantError(t, traffic.Outcome(0).Err, want)
				if broken, other := traffic.Outcome(0), traffic.Outcome(3); !broken.Done || broken.Moved != 0 || other.Err != nil || other.Moved != 1<<14 {
					t.Errorf("the outcomes are %+v and %+v", broken, other)
				}
			}
		})
	}
}

func TestAPartnerOutOfReachIsAnOutcome(t *testing.T) {
	for name, c := range map[string]struct {
		change     func(*bench)
		here, over string
	}{
		"a port went down": {func(b *bench) { b.write[1]("ports/1/state", "1: DOWN") }, "mlx5_0: the port at the other end is down", "mlx5_1: port 1 is DOWN"},
		"two protocols":    {func(b *bench) { b.nics[1].Protocol = infiniBand }, "RoCE v2 address 10.0.0.1 cannot reach InfiniBand", "cannot reach RoCE v2"},
		"two families":     {func(b *bench) { b.write[1]("ports/1/gids/0", "fd00::2") }, "10.0.0.1 cannot reach RoCE v2 address fd00::2", "fd00::2 cannot reach"},
		"no route":         {func(*bench) { panel.NoRoute = 1 }, "10.0.0.1 cannot reach RoCE v2 address 10.0.0.2: ibv_modify_qp to RTR failed (connection timed out)", "timed out"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			b.useRoCE("v2 ::ffff:10.0.0.")
			c.change(b)
			for range 5 {
				b.add(true, 4096, 2)
			}
			traffic := b.connected(transfer.Options{})
			wantEqual(t, "done", iterate(traffic), true)
			for end := range b.ends {
				wantError(t, traffic.Outcome(end).Err, []string{c.here, c.over}[end%2])
			}
			if panel.Requests != 0 || panel.NoRoute > 1+2 {
				t.Errorf("%d requests were posted, and %d connections tried", panel.Requests, panel.NoRoute-1)
			}
		})
	}
}

func TestBadEndpointAddressesAreRefused(t *testing.T) {
	b := newBench(t)
	b.add(true, 4096, 2)
	traffic := b.opened(transfer.Options{})
	connect := func(endpoint []byte) error {
		return traffic.Connect(t.Context(), [][]byte{endpoint, traffic.Endpoint(0)})
	}
	for _, c := range []struct {
		want   string
		change func(*endpoint)
	}{
		{"same part", func(c *endpoint) { c.Active = true }},
		{"same part", func(c *endpoint) { c.Source = true }},
		{"for 8 bytes, not 4096", func(c *endpoint) { c.Bytes = 8 }},
		{"queue pairs is 1, not 2", func(c *endpoint) { c.qpNumbers = c.qpNumbers[:1] }},
		{"queue pair number", func(c *endpoint) { c.qpNumbers = []uint32{5, numberLimit} }},
		{"queue pair number", func(c *endpoint) { c.qpNumbers = []uint32{1, 5} }},
		{"a packet", func(c *endpoint) { c.PSN = numberLimit }},
		{"protocol", func(c *endpoint) { c.RoCE = 3 }},
		{"MTU", func(c *endpoint) { c.MTU = 0 }},
		{"MTU", func(c *endpoint) { c.MTU = 6 }},
		{"message size", func(c *endpoint) { c.MaxMessage = 0 }},
		{"address", func(c *endpoint) { c.Address = math.MaxUint64 - 8 }},
	} {
		bad := cardOf(traffic, 1)
		c.change(&bad)
		wantError(t, connect(bad.encode()), "mlx5_0: the endpoint address of the other end is unusable", c.want)
	}
	good := traffic.Endpoint(1)
	for length := range len(good) {
		wantError(t, connect(good[:length]), "unusable")
	}
	wantError(t, connect(append(good, 0)), "unusable")
	wantError(t, traffic.Connect(t.Context(), nil), "got 0 endpoint addresses for 2 ends")
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	wantEqual(t, "cancelled", errors.Is(traffic.Connect(ended, partners(traffic, 2)), context.Canceled), true)
	must(t, connect(good))
}

func TestWhatCannotStartIsExplained(t *testing.T) {
	denied := func() { panel.FailAt, panel.Errno = 2, int64(unix.EACCES) }
	for want, change := range map[string]func(*bench){
		"which was not found: install rdma-core":        func(b *bench) { b.libraryPath = filepath.Join(stubDir, "none.so") },
		"libibverbs could not be loaded":                func(b *bench) { b.libraryPath = filepath.Join(stubDir, "panel") },
		"too old: it lacks ibv_get_device_list":         func(b *bench) { b.libraryPath = stubLibrary(b.T, "ancient") },
		"may not open /dev/infiniband/uverbs0":          func(*bench) { denied() },
		"/dev/infiniband/uverbs0 is missing":            func(b *bench) { denied(); delete(b.files, "dev/infiniband/uverbs0") },
		"ib_uverbs is not loaded":                       func(b *bench) { denied(); delete(b.files, "sys/class/infiniband_verbs/uverbs0/ibdev") },
		"mlx5_1: port 1 has no GID at index 0":          func(b *bench) { b.write[1]("ports/1/gids/0", "fe80::") },
		"no GID: give its network interface an IP":      func(b *bench) { b.useRoCE(); b.write[0]("ports/1/gids/0", "::") },
		"there is no NIC 2":                             func(b *bench) { b.ends[1].Adapter = 2 },
		"at offset 256 is not within 500 bytes":         func(b *bench) { b.ends[1].Bytes = 500 },
		"ibv_create_cq for 2 completions, of at most 1": func(*bench) { panel.MaxCQE = 1 },
		"cannot do RDMA reads":                          func(*bench) { panel.ResponderResources[0] = 0 },
		"bnxt_re0: libibverbs does not list it: its provider library is not installed": func(b *bench) {
			b.files.nic("bnxt_re0", "virtual", 0)
			b.files.write("sys/class/infiniband_verbs/uverbs0/ibdev", "bnxt_re0")
			b.nics[0].Name = "bnxt_re0"
		},
	} {
		t.Run(strings.Fields(want)[0], func(t *testing.T) {
			b := newBench(t)
			b.add(false, 512, 2)
			change(b)
			wantError(t, b.lifetime(), want)
		})
	}
}
