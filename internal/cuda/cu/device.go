package cu

// #include "binding.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unsafe"

	"github.com/go-transferbench/transferbench/internal/cuda/drivercall"
)

// As in cuda.h.
const (
	attributeSMs            = 16  // CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
	attributeClockKHz       = 13  // CU_DEVICE_ATTRIBUTE_CLOCK_RATE
	attributeMemoryKHz      = 36  // CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE
	attributeMemoryBits     = 37  // CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH
	attributeComputeMode    = 20  // CU_DEVICE_ATTRIBUTE_COMPUTE_MODE
	attributeL2Bytes        = 38  // CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE
	attributeMajor          = 75  // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
	attributeMinor          = 76  // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR
	attributeSharedPerSM    = 81  // CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR
	attributePageableAccess = 88  // CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS
	attributeSharedPerBlock = 97  // CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
	attributeDMABuf         = 124 // CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED
	attributeFabricHandles  = 128 // CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED

	modeProhibited = 2 // CU_COMPUTEMODE_PROHIBITED
	modeExclusive  = 3 // CU_COMPUTEMODE_EXCLUSIVE_PROCESS
)

// driver is the real Driver.
type driver struct{ version int }

func (d driver) Version() int { return d.version }

func (driver) Devices() ([]Device, error) {
	var count C.int
	if err := allGPUs.begin("cuDeviceGetCount").end(C.call_cuDeviceGetCount(0, &count)); err != nil {
		return nil, err
	}
	devices := make([]Device, count)
	for ordinal := range devices {
		if err := describe(ordinal, &devices[ordinal]); err != nil {
			return nil, err
		}
	}
	return devices, nil
}

func describe(ordinal int, into *Device) error {
	device, err := deviceAt(ordinal)
	if err != nil {
		return err
	}
	var (
		name, pci [256]C.char
		total     C.size_t
	)
	gpu := numbered(ordinal)
	uuid, err := gpu.uuid(device)
	errs := []error{
		err,
		gpu.begin("cuDeviceGetName").end(C.call_cuDeviceGetName(0, &name[0], C.int(len(name)-1), device)),
		gpu.begin("cuDeviceGetPCIBusId").end(C.call_cuDeviceGetPCIBusId(0, &pci[0], C.int(len(pci)-1), device)),
		gpu.begin("cuDeviceTotalMem").end(C.call_cuDeviceTotalMem_v2(0, &total, device)),
	}
	attribute := func(which C.int) int {
		var value C.int
		errs = append(errs, gpu.begin("cuDeviceGetAttribute").end(C.call_cuDeviceGetAttribute(0, &value, which, device)))
		return int(value)
	}
	*into = Device{
		Name:           C.GoString(&name[0]),
		UUID:           uuid,
		PCI:            kernelAddress(C.GoString(&pci[0])),
		Major:          attribute(attributeMajor),
		Minor:          attribute(attributeMinor),
		SMs:            attribute(attributeSMs),
		MemoryBytes:    int64(total),
		L2Bytes:        int64(attribute(attributeL2Bytes)),
		ClockMHz:       attribute(attributeClockKHz) / 1000,
		MemoryGBps:     2 * float64(attribute(attributeMemoryKHz)) * float64(attribute(attributeMemoryBits)) / 8e6,
		SharedPerBlock: attribute(attributeSharedPerBlock),
		SharedPerSM:    attribute(attributeSharedPerSM),
		PageableAccess: attribute(attributePageableAccess) != 0,
	}
	return cmp.Or(errs...)
}

// numbered is the subject of calls that are made before the UUID of a device is known.
func numbered(ordinal int) subject { return subject(fmt.Sprint("CUDA device ", ordinal)) }

// uuid returns what nvidia-smi -L lists, and CUDA_VISIBLE_DEVICES takes. The first version of
// the call gives every MIG slice the UUID of its card, and the second came with CUDA 11.4.
func (s subject) uuid(device C.int) (string, error) {
	var card, slice [16]byte
	err := s.begin("cuDeviceGetUuid").end(C.call_cuDeviceGetUuid(0, unsafe.Pointer(&card), device))
	kind, id := "GPU", card
	if s.begin("cuDeviceGetUuid").code(C.call_cuDeviceGetUuid_v2(0, unsafe.Pointer(&slice), device)) == 0 && slice != card {
		kind, id = "MIG", slice
	}
	return fmt.Sprintf("%s-%x-%x-%x-%x-%x", kind, id[:4], id[4:6], id[6:8], id[8:10], id[10:]), err
}

// kernelAddress writes a PCI address as sysfs does. The driver promises neither the case nor the domain's width.
func kernelAddress(address string) string {
	const domainDigits = 4
	for strings.IndexByte(address, ':') > domainDigits && address[0] == '0' {
		address = address[1:]
	}
	return strings.ToLower(address)
}

func (driver) CanAccessPeer(device, peer int) (bool, error) {
	from, err := deviceAt(device)
	if err != nil {
		return false, err
	}
	to, err := deviceAt(peer)
	if err != nil || from == to {
		return false, err
	}
	var can C.int
	err = numbered(device).begin("cuDeviceCanAccessPeer").end(C.call_cuDeviceCanAccessPeer(0, &can, from, to))
	return can != 0, err
}

func (driver) Open(ordinal int) (Context, error) {
	device, err := deviceAt(ordinal)
	if err != nil {
		return nil, err
	}
	gpu := numbered(ordinal)
	if uuid, err := gpu.uuid(device); err == nil {
		gpu = subject(uuid)
	}
	var handle C.handle
	if err := gpu.beginSlow("cuDevicePrimaryCtxRetain", drivercall.Startup).end(C.call_cuDevicePrimaryCtxRetain(0, &handle, device)); err != nil {
		return nil, gpu.withComputeMode(err, device)
	}
	return &context{subject: gpu, handle: handle, device: device, mappings: map[Ptr]*mapping{}}, nil
}

// withComputeMode names a mode that keeps a context from being made, of which the driver's code says little or nothing.
func (s subject) withComputeMode(err error, device C.int) error {
	var mode C.int
	switch {
	case s.begin("cuDeviceGetAttribute").code(C.call_cuDeviceGetAttribute(0, &mode, attributeComputeMode, device)) != 0:
	case mode == modeProhibited:
		return fmt.Errorf("%w; its compute mode is Prohibited, which nvidia-smi -c changes", err)
	case mode == modeExclusive && errors.Is(err, ErrDeviceUnavailable):
		return fmt.Errorf("%w; its compute mode lets in one process at a time", err)
	}
	return err
}

func deviceAt(ordinal int) (C.int, error) {
	var device C.int
	err := numbered(ordinal).begin("cuDeviceGet").end(C.call_cuDeviceGet(0, &device, C.int(ordinal)))
	return device, err
}
