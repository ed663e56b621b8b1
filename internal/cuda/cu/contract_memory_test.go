package cu_test

import (
	"errors"
	"regexp"
	"slices"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
)

const (
	page = 4 << 10
	// small is a size of which the simulator keeps every byte, and large one of which it does not.
	small = 96 << 10
	large = 32 << 20
)

var deviceClauses = clauses{
	"attributes are filled in": func(r *rig, g *gpu) {
		d := g.Device
		if !regexp.MustCompile(`^GPU-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`).MatchString(d.UUID) ||
			!regexp.MustCompile(`^[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.\d$`).MatchString(d.PCI) ||
			d.Name == "" || d.Major < 7 || d.SMs < 1 || d.MemoryBytes < 1<<30 || d.L2Bytes < 1<<20 {
			r.Errorf("got %+v", d)
		}
		if reserved := d.SharedPerSM - d.SharedPerBlock; d.Major >= 8 && reserved != 1<<10 {
			r.Errorf("an SM has %d bytes of shared memory more than a block can ask for, want 1024", reserved)
		}
		if version := r.Driver.Version(); version < 11000 || version%10 != 0 {
			r.Errorf("got version %d", version)
		}
	},
	"ordinals are checked": func(r *rig, _ *gpu) {
		devices, err := r.Driver.Devices()
		r.OK(err)
		for _, ordinal := range []int{-1, len(devices)} {
			_, err = r.Driver.Open(ordinal)
			r.Want("Open", err, cu.ErrInvalidDevice)
			_, err = r.Driver.CanAccessPeer(0, ordinal)
			r.Want("CanAccessPeer", err, cu.ErrInvalidDevice)
		}
	},
	"a GPU is not its own peer": func(r *rig, g *gpu) {
		if can, err := r.Driver.CanAccessPeer(0, 0); can || err != nil {
			r.Errorf("CanAccessPeer(0, 0) = %v, %v", can, err)
		}
		r.Want("EnablePeer", g.EnablePeer(g.Context), cu.ErrPeerUnsupported)
	},
	"opening twice shares the context": func(r *rig, g *gpu) {
		again, err := r.Driver.Open(0)
		r.OK(err)
		p := g.Memory(cu.DeviceMemory, page)
		r.Want("Set on the first one's stream", again.Set(g.Stream, p, 7, 1), 0)
		r.Want("Close", again.Close(), 0)
		if got := abi.Cast[uint32](g.Read(p, 4))[0]; got != 7 {
			r.Errorf("got %d, want 7", got)
		}
	},
}

var memoryClauses = clauses{
	"allocations are aligned and take free memory": func(r *rig, g *gpu) {
		before, err := g.FreeBytes()
		r.OK(err)
		p := g.Memory(cu.DeviceMemory, large)
		after, err := g.FreeBytes()
		r.OK(err)
		if p%256 != 0 || before > g.MemoryBytes || before-after < large {
			r.Errorf("allocating %d bytes at %#x took the free bytes from %d to %d, of %d", large, p, before, after, g.MemoryBytes)
		}
	},
	"out of memory is not sticky": func(r *rig, g *gpu) {
		_, err := g.Alloc(cu.DeviceMemory, 2*g.MemoryBytes)
		r.Want("Alloc of twice the GPU's memory", err, cu.ErrOutOfMemory)
		g.Memory(cu.DeviceMemory, page)
	},
	"zero bytes are refused": func(r *rig, g *gpu) {
		_, err := g.Alloc(cu.DeviceMemory, 0)
		r.Want("Alloc", err, cu.ErrInvalidValue)
		r.Want("Register", g.Register(r.Pageable(r.Node(), page), 0), cu.ErrInvalidValue)
	},
	"double free": func(r *rig, g *gpu) {
		for name, kind := range map[string]cu.Memory{"device": cu.DeviceMemory, "managed": cu.ManagedMemory, "pinned": cu.PinnedMemory} {
			p, err := g.Alloc(kind, small)
			r.OK(err)
			r.Want("first Free of "+name, g.Free(kind, p), 0)
			r.Want("second Free of "+name, g.Free(kind, p), cu.ErrInvalidValue)
		}
	},
	"free needs the start and the kind": func(r *rig, g *gpu) {
		p := g.Memory(cu.DeviceMemory, small)
		r.Want("Free of the middle", g.Free(cu.DeviceMemory, p+page), cu.ErrInvalidValue)
		r.Want("Free of device memory as pinned", g.Free(cu.PinnedMemory, p), cu.ErrInvalidValue)
		r.Want("Free of pageable memory", g.Free(cu.DeviceMemory, r.Pageable(r.Node(), page)), cu.ErrInvalidValue)
	},
	"free waits for queued work": func(r *rig, g *gpu) {
		p, err := g.Alloc(cu.DeviceMemory, large)
		r.OK(err)
		gate := g.NewGate(briefly)
		g.Hold(g.Stream, gate)
		r.OK(g.Free(cu.DeviceMemory, p))
		if !gate.Expired() {
			r.Error("Free returned while a kernel was running")
		}
	},
	"double register": func(r *rig, g *gpu) {
		p := g.Registered(r.Node(), 4*page)
		r.Want("the same range", g.Register(p, 4*page), cu.ErrAlreadyRegistered)
		r.Want("a part of it", g.Register(p+page, page), cu.ErrAlreadyRegistered)
	},
	"unregister needs a registration": func(r *rig, g *gpu) {
		p := r.Pageable(r.Node(), page)
		r.Want("before Register", g.Unregister(p), cu.ErrNotRegistered)
		for range 2 {
			r.OK(errors.Join(g.Register(p, page), g.Unregister(p)))
		}
		r.Want("after Unregister", g.Unregister(p), cu.ErrNotRegistered)
	},
	"host and GPU see the same memory": func(r *rig, g *gpu) {
		for name, p := range reachableMemory(r, g, small) {
			if name == "device" {
				continue
			}
			r.OK(errors.Join(g.Set(g.Stream, p, 0xC0FFEE, small/4), g.Finish(g.Stream)))
			spans := r.Host.Spans(p, small)
			if len(spans) != 1 || !slices.Equal(spans[0].Words, slices.Repeat([]uint32{0xC0FFEE}, small/4)) {
				r.Errorf("the host does not see what was set in %s memory", name)
			}
		}
	},
	"pinned memory follows OnNode": func(r *rig, g *gpu) {
		for _, node := range r.Host.Nodes() {
			if node.MemoryBytes == 0 || len(node.CPUs) == 0 {
				continue
			}
			var p cu.Ptr
			r.OK(r.Host.OnNode(node.ID, func() (err error) {
				p, err = g.Alloc(cu.WriteCombinedMemory, large)
				return err
			}))
			_, err := r.Host.CheckPlacement(node.ID, p, large)
			r.OK(errors.Join(err, g.Free(cu.WriteCombinedMemory, p)))
		}
	},
}

// reachableMemory returns a buffer of each kind that every GPU's kernels can use.
func reachableMemory(r *rig, g *gpu, bytes int64) map[string]cu.Ptr {
	return map[string]cu.Ptr{
		"device":         g.Memory(cu.DeviceMemory, bytes),
		"managed":        g.Memory(cu.ManagedMemory, bytes),
		"pinned":         g.Memory(cu.PinnedMemory, bytes),
		"write-combined": g.Memory(cu.WriteCombinedMemory, bytes),
		"registered":     g.Registered(r.Node(), bytes),
	}
}
