package verbs

// #cgo LDFLAGS: -ldl
// #include <stdlib.h>
// #include "binding.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"unsafe"
)

const libraryName = "libibverbs.so.1"

// devices is what a transport keeps from test to test.
type devices struct {
	// libraryPath, unless empty, replaces libraryName.
	libraryPath string
	lib         *C.library
	opened      map[string]*device
}

// device is an open NIC.
type device struct {
	lib     *C.library
	context *C.struct_ibv_context
	pd      *C.struct_ibv_pd
	limits  C.struct_ibv_device_attr
}

// load never unloads, since the library's providers keep pointers into it.
func load(path string) (*C.library, error) {
	name := C.CString(path)
	defer C.free(unsafe.Pointer(name))
	lib := new(C.library)
	var missing *C.char
	if message := C.verbsLoad(lib, name, &missing); message != nil {
		defer C.free(unsafe.Pointer(message))
		reason := C.GoString(message)
		if strings.HasPrefix(reason, path+": cannot open shared object file: No such file") {
			return nil, fmt.Errorf("RDMA needs %s, which was not found: install rdma-core (on Debian, ibverbs-providers)", path)
		}
		return nil, fmt.Errorf("libibverbs could not be loaded: %s", reason)
	}
	if missing != nil {
		return nil, fmt.Errorf("libibverbs is too old: it lacks %s", C.GoString(missing))
	}
	return lib, nil
}

// device opens a NIC, unless an earlier test has.
func (t *transport) device(name string) (d *device, err error) {
	if d = t.opened[name]; d != nil {
		return d, nil
	}
	if t.lib == nil {
		if t.lib, err = load(cmp.Or(t.libraryPath, libraryName)); err != nil {
			return nil, err
		}
	}
	d = &device{lib: t.lib}
	if d.context, err = t.openContext(name); err != nil {
		return nil, t.explainClosed(name, err)
	}
	if err = d.prepare(); err != nil {
		return nil, errors.Join(err, d.close())
	}
	if t.opened == nil {
		t.opened = map[string]*device{}
	}
	t.opened[name] = d
	return d, nil
}

func (t *transport) openContext(name string) (*C.struct_ibv_context, error) {
	var count C.int
	list, errno := C.call_ibv_get_device_list(t.lib, &count)
	if list == nil {
		return nil, errnoFailure("ibv_get_device_list", errno)
	}
	defer C.call_ibv_free_device_list(t.lib, list)
	for _, listed := range unsafe.Slice(list, count) {
		if C.GoString(C.call_ibv_get_device_name(t.lib, listed)) != name {
			continue
		}
		context, errno := C.call_ibv_open_device(t.lib, listed)
		if context == nil {
			return nil, errnoFailure("ibv_open_device", errno)
		}
		return context, nil
	}
	return nil, errUnlisted
}

func (d *device) prepare() (err error) {
	if err := failure("ibv_query_device", C.call_ibv_query_device(d.lib, d.context, &d.limits)); err != nil {
		return err
	}
	if d.pd, err = C.call_ibv_alloc_pd(d.lib, d.context); d.pd == nil {
		return errnoFailure("ibv_alloc_pd", err)
	}
	return nil
}

func (d *device) queryPort(number int) (port C.struct_ibv_port_attr, err error) {
	code := C.call_ibv_query_port(d.lib, d.context, C.uint8_t(number), (*C.struct__compat_ibv_port_attr)(unsafe.Pointer(&port)))
	return port, failure("ibv_query_port", code)
}

func (d *device) close() (err error) {
	if d.pd != nil {
		err = failure("ibv_dealloc_pd", C.call_ibv_dealloc_pd(d.lib, d.pd))
	}
	if code, errno := C.call_ibv_close_device(d.lib, d.context); code != 0 {
		err = errors.Join(err, errnoFailure("ibv_close_device", errno))
	}
	return err
}

func (t *transport) Close() (err error) {
	for _, d := range t.opened {
		err = errors.Join(err, d.close())
	}
	t.opened = nil
	return err
}

// failure is for the calls that return 0 or an error number, which some providers negate.
func failure(call string, code C.int) error {
	if code == 0 {
		return nil
	}
	return errnoFailure(call, syscall.Errno(max(code, -code)))
}

// errnoFailure is for the calls that fail with errno, which not every provider sets.
func errnoFailure(call string, errno error) error {
	if errno == nil {
		return fmt.Errorf("%s failed", call)
	}
	return fmt.Errorf("%s failed (%w)", call, errno)
}
