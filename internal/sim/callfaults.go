package sim

import (
	"fmt"
	"strconv"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
)

// callFaults are the faults that make calls to the driver fail.
type callFaults struct {
	// pinError and peerErrors are the answers to pinning host memory, and to enabling peer access.
	pinError   cu.Code
	peerErrors map[[2]*gpu]cu.Code
	fuses      map[*gpu]*fuse
}

// A fuse counts a GPU's calls down to one that fails. Its machine's lock guards it.
type fuse struct {
	left int
	// lasting means that the GPU is lost with that call.
	lasting bool
	// blown is the name of the call, once it has failed.
	blown string
}

var (
	errFailedCall = because(cu.ErrUnknown, "a simulated fault")
	errLostGPU    = because(cu.ErrLaunchFailed, "the simulated GPU is lost")
)

// releasingCalls do their work even as they fail, so that all that [Machine.Leaks] names is the caller's fault.
var releasingCalls = map[string]bool{
	"cuMemFree": true, "cuMemFreeHost": true, "cuMemHostUnregister": true,
	"cuStreamDestroy": true, "cuEventDestroy": true, "cuIpcCloseMemHandle": true,
}

// strike counts a call to a GPU, and returns the error that a fault gives it, if any.
func (f *callFaults) strike(g *gpu, call string) error {
	fuse := f.fuses[g]
	switch {
	case fuse == nil, fuse.blown != "" && !fuse.lasting:
		return nil
	case fuse.left > 0:
		fuse.left--
		return nil
	case fuse.blown == "":
		fuse.blown = call
	}
	if !fuse.lasting {
		return errFailedCall
	}
	if g.primary != nil {
		g.primary.fail(errLostGPU)
	}
	return errLostGPU
}

// FailedCall names the call that the fault "fail" or "lost" struck first on a GPU, or is "" while there is none.
func (m *Machine) FailedCall(ordinal int) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if fuse := m.faults.fuses[m.visible()[ordinal]]; fuse != nil {
		return fuse.blown
	}
	return ""
}

func (in *injection) setFuse(lasting bool) error {
	calls, err := strconv.Atoi(in.value)
	if err != nil || calls < 0 {
		return fmt.Errorf("the count of calls must be a whole number from 0 up, not %q", in.value)
	}
	if in.fuses == nil {
		in.fuses = map[*gpu]*fuse{}
	}
	in.fuses[in.gpu(0)] = &fuse{left: calls, lasting: lasting}
	return nil
}

func (in *injection) code() (cu.Code, error) {
	code, err := strconv.Atoi(in.value)
	if err != nil || code < 1 || code > int(cu.ErrUnknown) {
		return 0, fmt.Errorf("a CUDA error is a whole number from 1 to %d, not %q", int(cu.ErrUnknown), in.value)
	}
	return cu.Code(code), nil
}

func (in *injection) setPinError() (err error) {
	in.pinError, err = in.code()
	return err
}

func (in *injection) setPeerError() error {
	if err := in.checkPeers(); err != nil {
		return err
	}
	if in.peerErrors == nil {
		in.peerErrors = map[[2]*gpu]cu.Code{}
	}
	code, err := in.code()
	a, b := in.gpu(0), in.gpu(1)
	in.peerErrors[[2]*gpu{a, b}], in.peerErrors[[2]*gpu{b, a}] = code, code
	return err
}
