package memory

import (
	"os"

	"github.com/go-transferbench/transferbench/transfer"
)

// gpuPageBytes is the unit in which a GPU hands out large allocations, and smallPageBytes the host's usual page.
const gpuPageBytes, smallPageBytes = 2 << 20, 4096

func inGPUPages(bytes int64) int64 { return (bytes + gpuPageBytes - 1) / gpuPageBytes * gpuPageBytes }

// deviceMemory is a GPU's own memory.
type deviceMemory struct{}

func (deviceMemory) Place(b *Block, use Use, _ *transfer.Topology) string {
	b.Checker, b.At.Kind, b.Request.Export = b.Mem.Index, transfer.Device, use.Export
	if use.ByAdapter && os.Getpagesize() > smallPageBytes {
		// A dma-buf covers whole host pages, which must not reach past the allocation.
		b.Request.Bytes = inGPUPages(b.Request.Bytes)
	}
	return ""
}

func (deviceMemory) Allocate(a *Allocator, b *Block) error {
	if b.Request.Export == 0 {
		return a.fromDriver(b)
	}
	exporter, err := a.GPUs.Exporter(b.Request.GPU)
	if err != nil {
		return err
	}
	address, handle, err := exporter.AllocShared(b.Request.Export, b.Request.Bytes)
	b.Address, b.Handle, b.free = address, handle, func() error { return exporter.FreeShared(address) }
	return err
}

// Import maps another rank's device memory, by its handle, for a GPU of this rank.
func (a *Allocator) Import(b *Block, gpu int) error {
	exporter, err := a.GPUs.Exporter(gpu)
	if err != nil {
		return err
	}
	address, err := exporter.Import(b.Request.Export, b.Handle, b.Request.Bytes)
	if err == nil {
		b.Address, b.free = address, func() error { return exporter.Release(address) }
	}
	return err
}

// ReleaseImport undoes [Allocator.Import], if the block was imported.
func (b *Block) ReleaseImport() error {
	if b.Local || b.free == nil {
		return nil
	}
	return b.free()
}

func (a *Allocator) fromDriver(b *Block) error {
	device, err := a.GPUs.Device(b.Request.GPU)
	if err != nil {
		return err
	}
	kind := b.Request.Kind
	address, err := device.Alloc(kind, b.Request.Bytes)
	b.Address, b.free = address, func() error { return device.Free(kind, address) }
	return err
}

// managedMemory migrates to whoever touches it, so nobody but its user may check it.
type managedMemory struct{}

func (managedMemory) Place(b *Block, use Use, _ *transfer.Topology) string {
	b.Checker, b.At = use.GPU, transfer.Mem{Kind: transfer.Device, Index: use.GPU}
	if use.GPU == OnCPU {
		b.At = transfer.Mem{Kind: transfer.Pinned, Index: use.Node}
	}
	if use.GPU != b.Mem.Index {
		return "managed memory migrates to the executor that uses it, so it crosses no link while it is timed"
	}
	return ""
}

func (managedMemory) Allocate(a *Allocator, b *Block) error { return a.fromDriver(b) }
