package engine

import (
	"errors"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/transfer"
)

func TestRefusals(t *testing.T) {
	e := openWith(t, Config{Simulate: "rtx-pair"})
	for _, c := range []struct {
		route  string
		part   transfer.Part
		end    int
		reason string
	}{
		{"G0G2 G0 G0 1", transfer.PartSource, 1, "there is no G2: this machine has 2 GPUs, G0 to G1"},
		{"G0 G0 C1 1", transfer.PartDestination, 0, "there is no C1: this machine has 1 NUMA node, C0"},
		{"P2 G0 G0 1", transfer.PartSource, 0, "there is no P2"},
		{"G0 D7 G0 1", transfer.PartExecutor, 0, "there is no D7"},
		{"R1G0 R0G0 R0G0 1", transfer.PartSource, 0, "one rank"},
		{"G1 C0 C0 1", transfer.PartSource, 0, "copy engine D1 or the kernel G1 as the executor, or managed memory M1"},
		{"G0 G0 G0G1 1", transfer.PartDestination, 1, "GPU 0 has no peer access to G1"},
		{"H0 G0 G0 1", transfer.PartSource, 0, "cannot reach the pageable memory H0"},
		{"N D0 H0 1", transfer.PartDestination, 0, "cannot reach the pageable memory H0"},
		{"G0G0 D0 G0 1", transfer.PartSource, 0, "one source"},
		{"G0 D0 N 1", transfer.PartDestination, 0, "needs a destination"},
		{"N T0 G0 1", transfer.PartSource, 0, "needs a source"},
		{"G0 B0 N 1", transfer.PartDestination, 0, "needs a destination"},
		{"G0 T0 G1 1", transfer.PartDestination, 0, "no peer access"},
		{"G0 G0.1 G0 1", transfer.PartExecutor, 0, "write G0"},
		{"G0 I0.1 G0 1", transfer.PartExecutor, 0, "there is no I0: this machine has no RDMA NIC"},
		{"G0 N0.1 G0 1", transfer.PartExecutor, 0, "there is no N0: this machine has no RDMA NIC"},
		{"C0 C0 C0 0", transfer.PartSubExecutors, 0, "only executor G"},
		{"C0 C0 C0 5000", transfer.PartSubExecutors, 0, "at most 4096 CPU threads"},
	} {
		var refusal *transfer.Refusal
		err := e.Check(parse(t, e, "-2 (G0 G0 G0 1) ("+c.route+")"), transfer.Options{})
		if !errors.As(err, &refusal) || refusal.Transfer != 1 || refusal.Part != c.part || refusal.End != c.end || !strings.Contains(refusal.Reason, c.reason) {
			t.Errorf("%s: got %#v, want %q", c.route, err, c.reason)
		}
	}
}

// oldDriver reports an earlier version of CUDA.
type oldDriver struct {
	cu.Driver
	version int
}

func (d oldDriver) Version() int { return d.version }

func TestRefusalsNameWhatIsNeeded(t *testing.T) {
	for _, c := range []struct {
		profile, line string
		driver        int
		options       transfer.Options
		want          string
	}{
		{"dgx-a100", "1 1 G0 T0 G0", 13000, transfer.Options{}, "needs compute capability 9.0 or later"},
		{"hgx-h100", "1 1 G0 T0 G0", 11080, transfer.Options{}, "needs a driver for CUDA 12.0 or later, and this one is for 11.8"},
		{"hgx-h100", "1 1 G0 B0 G0", 12060, transfer.Options{}, "needs a driver for CUDA 12.8 or later"},
		{"hgx-h100", "1 1 G0 T0 G0", 13000, transfer.Options{Bulk: transfer.BulkShape{StagingBytes: 1 << 20}}, "staging shared memory, not 1048576"},
		{"dgx1-v100", "1 1 G0 G0 G0", 12000, transfer.Options{Kernel: transfer.KernelShape{SharedBytes: 100 << 10}}, "reserved shared memory"},
	} {
		machine, driver := simulated(t, c.profile)
		e := open(Config{}, machine, func() (cu.Driver, error) { return oldDriver{driver, c.driver}, nil })
		if err := e.Check(parse(t, e, c.line), c.options); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s on %s: got %v, want %q", c.line, c.profile, err, c.want)
		}
	}
}

// A program can build what no config line can say.
func TestMalformedTests(t *testing.T) {
	e := openWith(t, Config{Simulate: "rtx-pair"})
	g0, exe := []transfer.Mem{{Kind: transfer.Device}}, transfer.Exe{Kind: transfer.Kernel}
	for reason, bad := range map[string]transfer.Transfer{
		"not a kind of executor": {},
		"not a kind of memory":   {Exe: exe, Src: []transfer.Mem{{}}},
		"there is no G-1":        {Exe: exe, Src: []transfer.Mem{{Kind: transfer.Device, Index: -1}}},
		"needs a destination":    {Exe: exe},
		"-1 sub-executors":       {Exe: exe, Src: g0, SubExecutors: -1},
		"the size is 6 bytes":    {Exe: exe, Src: g0, SubExecutors: 1, Bytes: 6},
	} {
		_, err := e.Run(t.Context(), transfer.Test{Transfers: []transfer.Transfer{bad}}, transfer.Options{})
		if err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("got %v, want %q", err, reason)
		}
	}
	if err := e.Check(transfer.Test{}, transfer.Options{}); err == nil {
		t.Error("an empty test passed")
	}
}

func TestBadOptions(t *testing.T) {
	e := openWith(t, Config{Simulate: "rtx-pair"})
	for name, options := range map[string]transfer.Options{
		"Bytes":             {Bytes: 10},
		"ByteOffset":        {ByteOffset: -4},
		"MinSearch":         {MinSearch: 9, MaxSearch: 8},
		"FillCompress":      {FillCompress: []int{50, 40}},
		"Kernel.Threads":    {Kernel: transfer.KernelShape{Threads: 100}},
		"Kernel.WordFloats": {Kernel: transfer.KernelShape{WordFloats: 3}},
		"Kernel.Order":      {Kernel: transfer.KernelShape{Order: "UUC"}},
	} {
		if err := e.Check(parse(t, e, "1 1 G0 G0 G0"), options); err == nil || !strings.Contains(err.Error(), "option "+name+" is") {
			t.Errorf("got %v, want an error about %s", err, name)
		}
	}
}

func TestWithoutADriverTheCPUSideWorks(t *testing.T) {
	machine, _ := simulated(t, "h100-pair")
	e := open(Config{}, machine, func() (cu.Driver, error) { return nil, errors.New("no NVIDIA driver is installed") })
	closeAtEnd(t, e)
	mustRun(t, e, "1 2 (C0B0D0K0H0 C0 C0K0H0)", quick(4096))
	const want = "there is no G0: this machine has no GPU, because no NVIDIA driver is installed"
	if err := e.Check(parse(t, e, "1 1 C0 G0 C0"), quick(4)); err == nil || !strings.HasSuffix(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}
