package schedule

import (
	"errors"
	"slices"
	"testing"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/sim"
	"github.com/go-transferbench/transferbench/transfer"
)

// The engine's tests run whole transfers. These look at the choices made on the way.

func simulatedDriver(t *testing.T, profile string) cu.Driver {
	machine, err := sim.New(profile, nil)
	if err != nil {
		t.Fatal(err)
	}
	driver, err := machine.Driver()
	if err != nil {
		t.Fatal(err)
	}
	return driver
}

func hopper(t *testing.T) *Device {
	system, err := Open(simulatedDriver(t, "h100-pair"), Config{})
	if err != nil {
		t.Fatal(err)
	}
	device, err := system.Device(0)
	if err != nil {
		t.Fatal(err)
	}
	return device
}

func TestBlocksShrinkUntilAllAreResident(t *testing.T) {
	d := hopper(t)
	sms := d.info.SMs
	for _, c := range []struct {
		blocks   []int
		threads  int
		resident bool
	}{
		{[]int{4}, 1024, true},
		{[]int{sms / 2, sms / 2}, 1024, true},
		{[]int{sms, sms}, 512, true},
		{[]int{sms, sms, 1}, 320, true},
		{[]int{16 * sms, 16 * sms}, 32, true},
		{[]int{16 * sms, 16*sms + 1}, waveThreads, false},
		{[]int{16 * sms}, waveThreads, false},
	} {
		var jobs []*plannedJob
		for _, blocks := range c.blocks {
			jobs = append(jobs, &plannedJob{Job: Job{Src: []uint64{4096}, Dst: []uint64{8192}, Bytes: 1 << 30, SubExecutors: blocks}})
		}
		got, err := d.chooseShape([][]*plannedJob{jobs}, 0, transfer.Options{})
		if err != nil || got.Threads != c.threads || got.resident != c.resident {
			t.Errorf("%v blocks have %d threads, resident %v (%v); want %d, %v", c.blocks, got.Threads, got.resident, err, c.threads, c.resident)
		}
	}
}

func TestBuffersAlignedUnalikeMoveByWords(t *testing.T) {
	job := &plannedJob{Job: Job{Src: []uint64{4096}, Dst: []uint64{8196}, Bytes: 1 << 20, SubExecutors: 1}}
	if got, err := hopper(t).chooseShape([][]*plannedJob{{job}}, 0, transfer.Options{}); err != nil || got.WordFloats != 1 {
		t.Errorf("got %+v, %v", got, err)
	}
}

// Whatever the order, one round of all the threads must touch each load once.
func TestOrdersCoverARound(t *testing.T) {
	const blocks, warps, unroll = 3, 2, 5
	for order, fastest := range map[string]func(abi.BlockWork) uint32{
		"UWC": func(s abi.BlockWork) uint32 { return s.UnrollStride }, "UCW": func(s abi.BlockWork) uint32 { return s.UnrollStride },
		"WUC": func(s abi.BlockWork) uint32 { return s.WarpStride }, "WCU": func(s abi.BlockWork) uint32 { return s.WarpStride },
		"CUW": func(s abi.BlockWork) uint32 { return s.TeamStride }, "CWU": func(s abi.BlockWork) uint32 { return s.TeamStride },
	} {
		s := shape{KernelShape: transfer.KernelShape{Threads: warps * abi.WarpThreads, Unroll: unroll, Order: order}}
		var rows []uint32
		for _, p := range s.divide(&plannedJob{Job: Job{SubExecutors: blocks}}, transfer.Options{}) {
			for i := range uint32(warps * unroll) {
				rows = append(rows, p.share.Rank*p.share.TeamStride+i%warps*p.share.WarpStride+i/warps*p.share.UnrollStride)
			}
			if fastest(p.share) != abi.WarpThreads {
				t.Errorf("%s: the strides are %+v", order, p.share)
			}
		}
		slices.Sort(rows)
		for i, row := range rows {
			if row != uint32(i*abi.WarpThreads) {
				t.Fatalf("%s: the rows start at %v", order, rows)
			}
		}
	}
}

// reversed lists its GPUs against the order of their PCI addresses.
type reversed struct{ cu.Driver }

func (r reversed) Devices() ([]cu.Device, error) {
	devices, err := r.Driver.Devices()
	slices.Reverse(devices)
	return devices, err
}

func (reversed) CanAccessPeer(device, peer int) (bool, error) { return device == 7 && peer == 6, nil }

func (reversed) Open(device int) (cu.Context, error) { return nil, cu.Code(1000 + device) }

func TestPCIOrder(t *testing.T) {
	system, err := Open(reversed{simulatedDriver(t, "hgx-h100")}, Config{PCIOrder: true})
	if err != nil {
		t.Fatal(err)
	}
	gpus := system.GPUs()
	if gpus[0].PCI >= gpus[1].PCI || !gpus[0].Peers[1] || gpus[1].Peers[0] || system.Ordinal(0) != 7 {
		t.Errorf("the first GPUs are %+v", gpus[:2])
	}
	if _, err := system.Device(1); !errors.Is(err, cu.Code(1006)) {
		t.Errorf("GPU 1 opened as %v, want the driver's GPU 6", err)
	}
}

func TestPaceFollowsOperationAndPlace(t *testing.T) {
	d := hopper(t)
	one := []uint64{4096}
	for name, c := range map[string]struct {
		job     Job
		unroll  int
		dynamic bool
	}{
		"a few blocks":    {Job{Src: one, Dst: one, SubExecutors: 4}, 8, false},
		"near saturation": {Job{Src: one, Dst: one, SubExecutors: 36}, 6, false},
		"just past it":    {Job{Src: one, Dst: one, SubExecutors: 48}, 8, true},
		"a quarter write": {Job{Dst: one, SubExecutors: 32}, 8, true},
		"half the SMs":    {Job{Src: one, Dst: one, SubExecutors: 66}, 8, true},
		"a third read":    {Job{Src: one, SubExecutors: 44}, 8, false},
		"every SM":        {Job{Src: one, Dst: one, SubExecutors: 132}, 4, true},
		"every SM reads":  {Job{Src: one, SubExecutors: 132}, 8, true},
		"over a link":     {Job{Src: one, Dst: one, SubExecutors: 132, RemoteSrc: true}, 8, false},
		"both ways":       {Job{Src: one, Dst: one, SubExecutors: 132, RemoteSrc: true, RemoteDst: true}, 1, false},
	} {
		c.job.Bytes = 1 << 30
		job := &plannedJob{Job: c.job}
		s, err := d.chooseShape([][]*plannedJob{{job}}, 0, transfer.Options{})
		if unroll, dynamic := s.unrollAndTiles(job, 1); err != nil || unroll != c.unroll || dynamic != c.dynamic {
			t.Errorf("%s: unroll %d, dealt %v (%v); want %d, %v", name, unroll, dynamic, err, c.unroll, c.dynamic)
		}
	}
}
