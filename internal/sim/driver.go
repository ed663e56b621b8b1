package sim

import (
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/machine/telemetry"
)

// smClockMHz is what every simulated GPU says of its clock. It sets no rate.
const smClockMHz = 1980

// driver is the machine's cu.Driver.
type driver struct{ m *Machine }

func (d driver) Version() int { return 1000*d.m.profile.CUDA.Major + 10*d.m.profile.CUDA.Minor }

func (d driver) Devices() ([]cu.Device, error) {
	var devices []cu.Device
	for _, g := range d.m.visible() {
		devices = append(devices, cu.Device{
			Name:           g.model.Name,
			UUID:           "GPU-" + d.m.uuid(d.m.hostName(), g.slot.PCI),
			PCI:            g.slot.PCI,
			Major:          g.model.Capability.Major,
			Minor:          g.model.Capability.Minor,
			SMs:            g.model.SMs,
			MemoryBytes:    g.bank.size,
			L2Bytes:        int64(g.model.CacheMiB * mib),
			ClockMHz:       smClockMHz,
			MemoryGBps:     telemetry.GPU{MemoryMHz: g.model.Rated.MemoryMHz, MemoryBits: g.model.Rated.MemoryBits}.MemoryGBps(),
			SharedPerBlock: g.sharedPerBlock(),
			SharedPerSM:    g.emptySM().shared,
			PageableAccess: g.model.PageableAccess,
		})
	}
	return devices, nil
}

func (d driver) device(ordinal int) (*gpu, error) {
	gpus := d.m.visible()
	if ordinal < 0 || ordinal >= len(gpus) {
		return nil, &cu.Error{Call: "cuDeviceGet", Code: cu.ErrInvalidDevice}
	}
	return gpus[ordinal], nil
}

func (d driver) CanAccessPeer(device, peer int) (bool, error) {
	d.m.mu.Lock()
	defer d.m.mu.Unlock()
	a, err := d.device(device)
	if err != nil {
		return false, err
	}
	b, err := d.device(peer)
	if err != nil {
		return false, err
	}
	return a != b && d.m.pair(a, b).peers, nil
}

func (d driver) Open(device int) (cu.Context, error) {
	d.m.mu.Lock()
	defer d.m.mu.Unlock()
	g, err := d.device(device)
	if err != nil {
		return nil, err
	}
	const call = "cuDevicePrimaryCtxRetain"
	if err := d.m.faults.strike(g, call); err != nil {
		return nil, inCall(call, err)
	}
	if g.primary == nil {
		g.primary = newPrimary(d.m, g)
	}
	g.primary.retained++
	c := &context{primary: g.primary}
	d.m.held[c] = holding{name: "a context on " + g.name}
	return c, nil
}
