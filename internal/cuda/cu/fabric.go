package cu

// #include "binding.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
)

// As in cuda.h.
const (
	allocationPinned   = 0x1 // CU_MEM_ALLOCATION_TYPE_PINNED
	handleFabric       = 0x8 // CU_MEM_HANDLE_TYPE_FABRIC
	locationDevice     = 0x1 // CU_MEM_LOCATION_TYPE_DEVICE
	granularityMinimum = 0x0 // CU_MEM_ALLOC_GRANULARITY_MINIMUM
	accessReadWrite    = 0x3 // CU_MEM_ACCESS_FLAGS_PROT_READWRITE
)

// A mapping is fabric memory at an address of this process, or as much of that as has been set up.
type mapping struct {
	memory  C.handle
	bytes   C.size_t
	address C.address
	mapped  bool
}

func (c *context) location() C.location { return C.location{kind: locationDevice, device: c.device} }

func (c *context) fabricProperties() *C.allocationProperties {
	return &C.allocationProperties{kind: allocationPinned, handleTypes: handleFabric, place: c.location()}
}

// fabricGranularity returns the unit of sizes and addresses.
func (c *context) fabricGranularity() (C.size_t, error) {
	if !c.supports(attributeFabricHandles) {
		return 0, errors.New("this GPU or its driver has no fabric handles, which memory on another machine needs")
	}
	var unit C.size_t
	err := c.begin("cuMemGetAllocationGranularity").end(C.call_cuMemGetAllocationGranularity(c.handle, &unit, c.fabricProperties(), granularityMinimum))
	return unit, err
}

// endFabric is end for the calls that go through IMEX.
func (c call) endFabric(code C.int) error {
	err := c.end(code)
	switch Code(code) {
	case 0, ErrOutOfMemory:
		return err
	case ErrNotPermitted:
		return fmt.Errorf("%w; this user needs the same IMEX channel on every machine, in /dev/nvidia-caps-imex-channels", err)
	}
	return fmt.Errorf("%w; check that nvidia-imex runs on every machine, and that /dev/nvidia-caps-imex-channels has a channel", err)
}

// allocFabric also returns the size that it took.
func (c *context) allocFabric(bytes int64, shared *C.sharedHandle) (Ptr, int64, error) {
	unit, err := c.fabricGranularity()
	if err != nil {
		return 0, 0, err
	}
	bytes = roundUp(bytes, int64(unit))
	m := &mapping{bytes: C.size_t(bytes)}
	if err := c.beginBuffer("cuMemCreate", bytes).endFabric(C.call_cuMemCreate(c.handle, &m.memory, m.bytes, c.fabricProperties(), 0)); err != nil {
		return 0, 0, err
	}
	if err := c.begin("cuMemExportToShareableHandle").endFabric(C.call_cuMemExportToShareableHandle(c.handle, shared, m.memory, handleFabric, 0)); err != nil {
		return 0, 0, cmp.Or(err, m.close(c))
	}
	p, err := c.keep(m, unit)
	return p, bytes, err
}

func (c *context) importFabric(bytes int64, shared *C.sharedHandle) (Ptr, error) {
	unit, err := c.fabricGranularity()
	if err != nil {
		return 0, err
	}
	m := &mapping{bytes: C.size_t(bytes)}
	if err := c.beginBuffer("cuMemImportFromShareableHandle", bytes).endFabric(C.call_cuMemImportFromShareableHandle(c.handle, &m.memory, shared, handleFabric)); err != nil {
		return 0, err
	}
	return c.keep(m, unit)
}

// keep maps memory for this context's GPU and remembers it, or else lets go of it.
func (c *context) keep(m *mapping, alignment C.size_t) (Ptr, error) {
	if err := m.open(c, alignment); err != nil {
		return 0, cmp.Or(err, m.close(c))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.mappings[Ptr(m.address)] = m
	return Ptr(m.address), nil
}

// takeMapping returns nil for an address that is not of fabric memory.
func (c *context) takeMapping(p Ptr) *mapping {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := c.mappings[p]
	delete(c.mappings, p)
	return m
}

func (m *mapping) open(c *context, alignment C.size_t) error {
	var address C.address
	if err := c.begin("cuMemAddressReserve").end(C.call_cuMemAddressReserve(c.handle, &address, m.bytes, alignment, 0, 0)); err != nil {
		return err
	}
	m.address = address
	if err := c.begin("cuMemMap").end(C.call_cuMemMap(c.handle, address, m.bytes, 0, m.memory, 0)); err != nil {
		return err
	}
	m.mapped = true
	rights := C.accessRights{place: c.location(), flags: accessReadWrite}
	return c.begin("cuMemSetAccess").end(C.call_cuMemSetAccess(c.handle, address, m.bytes, &rights, 1))
}

func (m *mapping) close(c *context) (first error) {
	if m.mapped {
		first = c.begin("cuMemUnmap").end(C.call_cuMemUnmap(c.handle, m.address, m.bytes))
	}
	if m.address != 0 {
		first = cmp.Or(first, c.begin("cuMemAddressFree").end(C.call_cuMemAddressFree(c.handle, m.address, m.bytes)))
	}
	return cmp.Or(first, c.begin("cuMemRelease").end(C.call_cuMemRelease(c.handle, m.memory)))
}
