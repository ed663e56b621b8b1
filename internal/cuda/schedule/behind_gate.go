package schedule

import (
	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/cuda/ptx"
	"github.com/go-transferbench/transferbench/internal/cuda/startgate"
)

// loadGate readies the start gate for a GPU, and returns its kernel there.
func (d *Device) loadGate(gate *startgate.Gate) (cu.Function, error) {
	if err := gate.Init(d.context); err != nil {
		return 0, err
	}
	return d.Kernel(ptx.Variant{Entry: abi.GateKernel})
}

// Gated reports whether the gate works. Where launches block it is turned off, all work
// goes through [Work.Issuers], and only the host's clock shows how the GPUs' jobs overlapped.
func (s *System) Gated() bool { return !s.gate.Off() }

// BehindGate keeps one stream of a GPU waiting while queue gives it work that is no [Job].
// Once that work has ended, [System.GateHeld] says whether it must be run again.
func (s *System) BehindGate(d *Device, stream cu.Stream, queue func() error) error {
	if s.gate.Off() {
		return queue()
	}
	kernel, err := d.loadGate(&s.gate)
	if err != nil {
		return err
	}
	s.gate.Shut()
	defer s.gate.Open()
	if err := s.gate.Hold(d.context, stream, kernel); err != nil {
		return err
	}
	return queue()
}

// GateHeld reports whether the stream of the latest [System.BehindGate] waited to the end, or the gate was off.
func (s *System) GateHeld() bool { return s.gate.Held() }
