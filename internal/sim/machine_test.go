package sim_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/machine/host"
	"github.com/go-transferbench/transferbench/internal/sim"
	"github.com/go-transferbench/transferbench/transfer"
)

const smallProfile = `{"format": 1, "cuda": "12.4",
  "host": {"thread": {"read_gbps": 10, "write_gbps": 10, "copy_gbps": 6}, "memory": {"gib": 32, "read_gbps": 90, "write_gbps": 90, "copy_gbps": 40}},
  "nodes": [{"id": 0, "cpus": "4,6"}],
  "models": {"m": {"name": "M", "capability": "8.0", "sms": 10, "cache_mib": 4, "shared_kib": 100,
    "sm": {"read_gbps": 50, "write_gbps": 50, "copy_gbps": 30}, "memory": {"gib": 16, "read_gbps": 400, "write_gbps": 400, "copy_gbps": 180},
    "host_link": {"to_gpu_gbps": 20, "from_gpu_gbps": 20, "both_ways_gbps": 15}, "pageable_gbps": 8, "staged_gbps": 11}},
  "gpus": [{"model": "m", "pci": "0000:01:00.0", "node": 0, "switch": "s", "reported_node": -1},
    {"model": "m", "pci": "0000:02:00.0", "node": 0, "switch": "s"}, {"model": "m", "pci": "0000:03:00.0", "node": 0}],
  "switches": {"s": {"path": "PIX", "uplink": {"to_gpu_gbps": 5, "from_gpu_gbps": 7, "both_ways_gbps": 4}}},
  "pcie_peers": {"reach": "PXB"}}`

func writeProfile(t *testing.T, text string) string {
	name := filepath.Join(t.TempDir(), "mine.json")
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

// layout gives each GPU's node, then its links to the others. A path in lower case has no peer access.
func (b bench) layout() (rows []string) {
	devices, err := b.Driver.Devices()
	b.OK(err)
	for i, links := range b.machine.Links() {
		row := fmt.Sprintf("%d:", b.Host.NodeOfPCI(devices[i].PCI))
		for j, link := range links {
			cell := link.PCIe
			if link.NVLinks > 0 {
				cell += fmt.Sprint(link.NVLinks)
			}
			if can, _ := b.Driver.CanAccessPeer(i, j); !can {
				cell = strings.ToLower(cell)
			}
			if link == (transfer.Link{}) {
				cell = "x"
			}
			row += " " + cell
		}
		rows = append(rows, row)
	}
	return rows
}

func TestLayouts(t *testing.T) {
	for name, want := range map[string][2]string{
		"hgx-h100":  {"0: x NODE18 NODE18 NODE18 SYS18 SYS18 SYS18 SYS18", "1: SYS18 SYS18 SYS18 SYS18 NODE18 NODE18 NODE18 x"},
		"dgx-a100":  {"3: x PXB12 SYS12 SYS12 SYS12 SYS12 SYS12 SYS12", "5: SYS12 SYS12 SYS12 SYS12 SYS12 SYS12 PXB12 x"},
		"dgx1-v100": {"0: x PIX1 PHB1 PHB2 SYS2 sys sys sys", "1: sys sys sys SYS1 PHB2 PHB1 PIX2 x"},
		"pcie-a100": {"0: x PXB NODE NODE SYS SYS SYS SYS", "1: SYS SYS SYS SYS NODE NODE PXB x"},
		"h100-pair": {"0: x NODE12", "0: NODE12 x"},
		"rtx-pair":  {"0: x phb", "0: phb x"},
		"gh200":     {"0: x", "0: x"},
	} {
		b := newBench(t, name)
		if rows := b.layout(); rows[0] != want[0] || rows[len(rows)-1] != want[1] || b.machine.Name() != name {
			t.Errorf("%s is called %s, and has the layout\n%s", name, b.machine.Name(), strings.Join(rows, "\n"))
		}
	}
	for i, links := range newBench(t, "dgx1-v100").machine.Links() {
		total := 0
		for _, link := range links {
			total += link.NVLinks
		}
		if total != 6 {
			t.Errorf("V100 %d has %d NVLinks", i, total)
		}
	}
}

func TestAUsersProfile(t *testing.T) {
	b := newBench(t, writeProfile(t, smallProfile))
	if got, want := b.layout(), []string{"-1: x PIX node", "0: PIX x node", "0: node node x"}; !slices.Equal(got, want) {
		t.Errorf("got the layout %q", got)
	}
	if b.machine.Name() != "mine.json" || b.Driver.Version() != 12040 {
		t.Errorf("got the name %q and the version %d", b.machine.Name(), b.Driver.Version())
	}
	b.wantRates("G0 D0 G1", 20)
	b.wantRates("G0 D0 C0", 7)
}

func TestSparseNodes(t *testing.T) {
	b := newBench(t, "sparse-numa")
	var got []string
	for _, n := range b.Host.Nodes() {
		got = append(got, fmt.Sprint(n.ID, len(n.CPUs), n.MemoryBytes>>30, n.Hidden, n.Distances[7]))
	}
	if want := []string{"2 0 64 true 21", "4 60 126 false 21", "7 60 126 false 10", "17 12 0 false 12", "37 0 64 true 12"}; !slices.Equal(got, want) {
		t.Errorf("got the nodes %q", got)
	}
	_, noGPU := b.machine.Driver()
	_, noNode := b.Host.Alloc(0, 4)
	_, noMemory := b.Host.Alloc(17, 4)
	_, noRoom := b.Host.Alloc(2, 65<<30)
	_, noCPUs := b.Host.StartThreads([]host.Task{{Node: 37}})
	_, misplaced := b.Host.CheckPlacement(7, b.Pageable(4, 1<<30), 1<<30)
	for want, err := range map[string]error{
		"sees no GPU": noGPU, "no NUMA node 0": noNode, "17 has no memory": noMemory, "too little memory": noRoom,
		"37 has no CPUs": noCPUs, "lies on node 4": misplaced, "has no memory": b.Host.OnNode(17, nil),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	for node, want := range map[int]int64{4: 125, 17: 0, host.AnyNode: 379} {
		if room, limit, err := b.Host.Room(node); room != want<<30 || limit == "" || err != nil {
			t.Errorf("Room(%d) = %d, %q, %v", node, room, limit, err)
		}
	}
}

func TestThreadPoolsArePinnedAndSayWhenTheyAreCrowded(t *testing.T) {
	b := newBench(t, writeProfile(t, smallProfile))
	for _, want := range [][]int{{4, 6}, {4, 6, 4}} {
		pool, err := b.Host.StartThreads(make([]host.Task, len(want)))
		b.OK(err)
		pool.Arm()
		pool.Open()
		if !pool.Wait(1e9) || (pool.Crowded() != "") != (len(want) > 2) {
			t.Errorf("a pool of %d did not end, or says %q", len(want), pool.Crowded())
		}
		for i, cpu := range want {
			if report := pool.Report(i); report.CPU != cpu || report.Stop <= report.Start {
				t.Errorf("task %d of %d: %+v", i, len(want), report)
			}
		}
		pool.Arm()
		if pool.Report(0).Done {
			t.Error("a report outlived its iteration")
		}
		pool.Stop()
	}
}

func TestOnNodeBindsOnlyItsOwnGoroutine(t *testing.T) {
	b := newBench(t, "dgx-a100")
	g := b.GPU(0)
	liesOn := func(node int) error {
		p, err := g.Alloc(cu.PinnedMemory, 4096)
		if err != nil {
			return err
		}
		_, err = b.Host.CheckPlacement(node, p, 4096)
		return errors.Join(err, g.Free(cu.PinnedMemory, p))
	}
	b.OK(b.Host.OnNode(6, func() error {
		var others errgroup.Group
		others.Go(func() error { return liesOn(3) }) // the node nearest the GPU
		others.Go(func() error { return b.Host.OnNode(1, func() error { return liesOn(1) }) })
		return errors.Join(others.Wait(), liesOn(6))
	}))
	b.OK(liesOn(3))
}

func TestLeaksNamesWhatIsHeld(t *testing.T) {
	m, err := sim.New("hgx-h100", nil)
	if err != nil {
		t.Fatal(err)
	}
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	check(m.Leaks())
	driver, err := m.Driver()
	check(err)
	context, err := driver.Open(2)
	check(err)
	p, hostErr := m.Host().Alloc(1, 8192)
	_, deviceErr := context.Alloc(cu.DeviceMemory, 100)
	_, streamErr := context.NewStream()
	_, firstErr := context.NewEvent()
	_, secondErr := context.NewEvent()
	pool, crewErr := m.Host().StartThreads(make([]host.Task, 3))
	check(errors.Join(hostErr, deviceErr, streamErr, firstErr, secondErr, crewErr, context.Register(p, 4096)))
	const inContext = "a registration of 4096 bytes on C1; a stream on G2; an event on G2 (2 times)"
	if got, want := fmt.Sprint(m.Leaks()), "still held: 100 bytes of device memory on G2; 8192 bytes of host memory on C1; a context on G2; a pool of 3 threads; "+inContext; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	// Closing a context does not excuse what was left in it.
	pool.Stop()
	check(errors.Join(m.Host().Free(p), context.Close()))
	if got, want := fmt.Sprint(m.Leaks()), "still held: 100 bytes of device memory on G2; "+inContext; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
