//go:build cgo && !nonvml

package nvml

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/dl"
	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"golang.org/x/sys/unix"

	"github.com/go-transferbench/transferbench/internal/cuda/drivercall"
)

// A library is NVML, loaded and initialised.
type library struct {
	nvml.Interface
	// symbols is a handle of our own, because go-nvml offers look-ups only after it
	// has called nvmlInit, which may be missing too.
	symbols *dl.DynamicLibrary
	// foreignPIDs has the processes that were seen before ours could have been among them.
	foreignPIDs map[uint32]bool
	// currentGPU is the UUID of the GPU that is being asked about, or empty.
	currentGPU string
}

// begin tells the watchdog of a call.
func (l *library) begin(name string, kind drivercall.Kind) drivercall.Running {
	return drivercall.Begin(drivercall.Call{Name: name, GPU: l.currentGPU, Kind: kind})
}

func open(name string) (*library, error) {
	if linkedStatically() {
		return nil, errors.New("a statically linked program cannot use NVML")
	}
	symbols := dl.New(name, dl.RTLD_LAZY|dl.RTLD_GLOBAL)
	loading := drivercall.Begin(drivercall.Call{Name: "dlopen of " + name, Kind: drivercall.Startup})
	err := symbols.Open()
	loading.End()
	if err != nil {
		return nil, fmt.Errorf("NVML could not be loaded (%w)", err)
	}
	l := &library{Interface: nvml.New(nvml.WithLibraryPath(name)), symbols: symbols, foreignPIDs: map[uint32]bool{}}
	defer l.begin("nvmlInit", drivercall.Startup).End()
	// Printing a status calls nvmlErrorString.
	err = l.need("nvmlInit_v2", "nvmlShutdown", "nvmlErrorString")
	if err == nil {
		err = l.start()
	}
	if err != nil {
		return nil, errors.Join(err, symbols.Close())
	}
	return l, nil
}

func (l *library) start() error {
	status := l.Init()
	if status == nvml.SUCCESS {
		return nil
	}
	reason := status.String()
	// The toolkit's stub answers with a page of text.
	if strings.Contains(reason, "stub library") {
		return errors.New("the NVML that was found is the toolkit's stub; take its folder out of LD_LIBRARY_PATH")
	}
	return fmt.Errorf("NVML did not start (%s)", reason)
}

// close ignores failures, which take nothing from what has been learnt.
func (l *library) close() {
	l.currentGPU = ""
	defer l.begin("nvmlShutdown", drivercall.Startup).End()
	_ = l.Shutdown()
	_ = l.symbols.Close()
}

// has reports whether a function may be called. It takes the versioned name, which
// go-nvml prefers wherever the library has it.
func (l *library) has(symbol string) bool { return l.symbols.Lookup(symbol) == nil }

// ask makes a call if the library has it. It gives the zero value for any answer but success.
func ask[T any](l *library, symbol string, call func() (T, nvml.Return)) (value T, ok bool) {
	if answer, status := query(l, symbol, call); status == nvml.SUCCESS {
		return answer, true
	}
	return value, false
}

// query makes a call under the watchdog. It is like ask for a caller that needs the status.
func query[T any](l *library, symbol string, call func() (T, nvml.Return)) (value T, _ nvml.Return) {
	if !l.has(symbol) {
		return value, nvml.ERROR_FUNCTION_NOT_FOUND
	}
	kind := drivercall.Ordinary
	if symbol == byUUID || symbol == byAddress {
		// NVML starts a GPU when it is first looked up.
		kind = drivercall.Startup
	}
	defer l.begin(symbol, kind).End()
	return call()
}

// fields returns the values of one of NVML's fields that could be read, for each of some links.
func (l *library) fields(device nvml.Device, id uint32, links ...int) (known []uint64) {
	values := make([]nvml.FieldValue, len(links))
	for i, link := range links {
		values[i] = nvml.FieldValue{FieldId: id, ScopeId: uint32(link)}
	}
	values, _ = ask(l, "nvmlDeviceGetFieldValues", func() ([]nvml.FieldValue, nvml.Return) { return values, device.GetFieldValues(values) })
	for _, v := range values {
		switch kind := nvml.ValueType(v.ValueType); {
		case nvml.Return(v.NvmlReturn) != nvml.SUCCESS:
		case kind == nvml.VALUE_TYPE_UNSIGNED_INT:
			known = append(known, uint64(binary.NativeEndian.Uint32(v.Value[:])))
		case kind == nvml.VALUE_TYPE_UNSIGNED_LONG || kind == nvml.VALUE_TYPE_UNSIGNED_LONG_LONG:
			known = append(known, binary.NativeEndian.Uint64(v.Value[:]))
		}
	}
	return known
}

func (l *library) need(symbols ...string) error {
	for _, symbol := range symbols {
		if !l.has(symbol) {
			return fmt.Errorf("this NVML is too old or incomplete (it lacks %s)", symbol)
		}
	}
	return nil
}

// linkedStatically reports whether the process has no dynamic linker. It could still
// load NVML, but go-nvml's calls would jump to address 0.
func linkedStatically() bool {
	const linkerBase = 7 // AT_BASE
	vector, err := unix.Auxv()
	if err != nil || !slices.Contains(vector, [2]uintptr{linkerBase, 0}) {
		return false
	}
	// That is 0 too when the linker was itself run, as in "ld.so transferbench". Then the program's own symbols can be looked up.
	program := dl.New("", dl.RTLD_LAZY)
	if program.Open() != nil {
		return true
	}
	defer func() { _ = program.Close() }()
	return program.Lookup("dlopen") != nil
}
