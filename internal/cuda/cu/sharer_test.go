//go:build cgo

package cu_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
)

const standIn = `-DHEADER="standin.h"`

// stubbed is a GPU of testdata/stub.c.
type stubbed struct {
	cu.Context
	cu.Sharer
}

// onStub builds the stub with these flags, and runs the test again in a process that loads it.
func onStub(t *testing.T, test func(*testing.T, stubbed), flags ...string) {
	if os.Getenv(childVariable) == "" {
		folder := t.TempDir()
		flags = append(flags, "-Wall", "-Werror", "-Wno-unused-function", "-shared", "-fPIC",
			"-o", filepath.Join(folder, "libcuda.so.1"), "testdata/stub.c", "testdata/required.c")
		if output, err := exec.Command("gcc", flags...).CombinedOutput(); err != nil {
			t.Fatalf("gcc: %v\n%s", err, output)
		}
		t.Setenv("LD_LIBRARY_PATH", folder)
		// A build with the gpu tag then tests the aliases.
		t.Setenv("TRANSFERBENCH_ALIAS_GPUS", "3")
		runInChild(t)
		return
	}
	driver, err := cu.Load()
	if err != nil {
		t.Fatal(err)
	}
	context, err := driver.Open(2)
	if err != nil {
		t.Fatal(err)
	}
	test(t, stubbed{context, context.(cu.Sharer)})
	if alive, err := context.FreeBytes(); alive != 0 || err != nil {
		t.Errorf("%d objects were left behind (%v)", alive, err)
	}
}

// share exports memory, imports it twice, and undoes whatever succeeded.
func (g stubbed) share(reach cu.Reach, bytes int64) (err error) {
	p, handle, err := g.AllocShared(reach, bytes)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, g.FreeShared(p)) }()
	for range 2 {
		imported, failed := g.Import(reach, handle, bytes)
		if failed != nil {
			return failed
		}
		if p == 0 || imported == 0 || imported == p {
			return fmt.Errorf("%#x was imported as %#x", p, imported)
		}
		defer func() { err = errors.Join(err, g.Release(imported)) }()
	}
	return nil
}

func TestSharing(t *testing.T) { onStub(t, sharing, standIn) }

func sharing(t *testing.T, g stubbed) {
	for _, reach := range []cu.Reach{cu.Machine, cu.Fabric} {
		for _, bytes := range []int64{4, 8 << 20, 5<<30 + 4} {
			if err := g.share(reach, bytes); err != nil {
				t.Errorf("reach %d, %d bytes: %v", reach, bytes, err)
			}
		}
	}
	p, handle, err := g.AllocShared(cu.Machine, 1<<20)
	if err != nil {
		t.Fatal(err)
	}
	defer g.FreeShared(p) //nolint:errcheck // A leak would show.
	refused := func(_ cu.Ptr, err error) bool {
		return err != nil && strings.Contains(err.Error(), "handle is not one of")
	}
	if !refused(g.Import(cu.Fabric, handle, 4)) || !refused(g.Import(cu.Machine, handle, 1<<30)) ||
		!refused(g.Import(cu.Machine, handle[1:], 4)) || !refused(g.Import(cu.Machine, append(handle, 0), 4)) {
		t.Error("a handle that does not fit was taken")
	}
	page := uint64(os.Getpagesize())
	for _, c := range []struct{ start, bytes, pages uint64 }{{0, page, 1}, {2*page + 256, 4, 1}, {2*page - 4, page + 8, 3}} {
		fd, offset, err := g.DMABuf(p+c.start, int64(c.bytes))
		if err != nil || uint64(fd) != c.start/page*100+c.pages || offset != c.start%page {
			t.Errorf("%+v: got pages %d at offset %d, %v", c, fd, offset, err)
		}
	}
}

func TestSharingFails(t *testing.T) { onStub(t, sharingFails, standIn) }

func sharingFails(t *testing.T, g stubbed) {
	for _, c := range []struct {
		reach cu.Reach
		call  string
		code  cu.Code
		says  string
	}{
		{cu.Machine, "cuMemAlloc_v2", cu.ErrOutOfMemory, "out of memory"},
		{cu.Machine, "cuIpcGetMemHandle", cu.ErrMapFailed, "could not be mapped"},
		{cu.Machine, "cuIpcOpenMemHandle_v2", cu.ErrPeerUnsupported, "the two GPUs are peers"},
		{cu.Fabric, "cuMemGetAllocationGranularity", cu.ErrNotSupported, "not supported"},
		{cu.Fabric, "cuMemCreate", cu.ErrOutOfMemory, "out of memory"},
		{cu.Fabric, "cuMemCreate", cu.ErrNotPermitted, "IMEX channel"},
		{cu.Fabric, "cuMemExportToShareableHandle", cu.ErrNotSupported, "nvidia-imex"},
		{cu.Fabric, "cuMemImportFromShareableHandle", cu.ErrNotPermitted, "IMEX channel"},
		{cu.Fabric, "cuMemAddressReserve", cu.ErrOutOfMemory, "cuMemAddressReserve"},
		{cu.Fabric, "cuMemMap", cu.ErrInvalidValue, "cuMemMap"},
		{cu.Fabric, "cuMemSetAccess", cu.ErrInvalidDevice, "cuMemSetAccess"},
	} {
		t.Setenv("STUB_FAIL", fmt.Sprintf("%s %d", c.call, c.code))
		if err := g.share(c.reach, 4); !errors.Is(err, c.code) || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s: got %v, want code %d and %q", c.call, err, c.code, c.says)
		}
	}
	t.Setenv("STUB_FAIL", "")
	t.Setenv("STUB_LACKS", "fabric")
	if err := g.share(cu.Fabric, 4); err == nil || !strings.Contains(err.Error(), "no fabric handles") {
		t.Errorf("without fabric handles: %v", err)
	}
	t.Setenv("STUB_LACKS", "dma-buf")
	if _, _, err := g.DMABuf(0, 4); err == nil || !strings.Contains(err.Error(), "no dma-buf") {
		t.Errorf("without dma-buf: %v", err)
	}
}

func TestSharingOnAnOldDriver(t *testing.T) {
	onStub(t, func(t *testing.T, g stubbed) {
		_, _, noDMABuf := g.DMABuf(0, 4)
		for _, err := range []error{g.share(cu.Machine, 4), g.share(cu.Fabric, 4), noDMABuf} {
			if !errors.Is(err, cu.ErrNotSupported) {
				t.Errorf("got %v", err)
			}
		}
	}, standIn, "-DOLD_DRIVER")
}
