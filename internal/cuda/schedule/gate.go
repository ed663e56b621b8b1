package schedule

import (
	"sync/atomic"
	"time"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/cuda/ptx"
)

const (
	// gateDeadline is how long a gate kernel spins at most. Queueing an iteration takes far less.
	gateDeadline = 250 * time.Millisecond
	// gateTries is how many times in a row the gate may expire before it is given up. Once
	// can be a slow host. Every time means that launches block, as under a profiler.
	gateTries = 3
)

// gate is a word of host memory that a kernel at the head of every stream spins on.
// One store releases all streams of all GPUs, after their work has been queued.
type gate struct {
	memory   cu.Arena
	state    *abi.Gate
	params   abi.GateParams
	expiries int
}

// load returns the gate's kernel on a GPU.
func (g *gate) load(d *Device) (cu.Function, error) {
	if err := g.init(d.context); err != nil {
		return 0, err
	}
	return d.Kernel(ptx.Variant{Entry: abi.GateKernel})
}

// init allocates the gate through the first context that needs it.
func (g *gate) init(context cu.Context) error {
	if g.state != nil {
		return nil
	}
	g.memory = cu.Arena{Context: context, Mapped: true}
	address, view, err := g.memory.Reserve(len(abi.Bytes(&abi.Gate{})))
	if err != nil {
		return err
	}
	g.state = &abi.Cast[abi.Gate](view)[0]
	*g.state = abi.Gate{}
	g.params = abi.GateParams{Gate: address, Nanoseconds: uint64(gateDeadline)}
	return nil
}

func (g *gate) close() error {
	g.state = nil
	return g.memory.Close()
}

func (g *gate) off() bool { return g.expiries >= gateTries }

func (g *gate) shut() { g.params.Ticket++ }

func (g *gate) open() { atomic.StoreUint32(&g.state.Opened, g.params.Ticket) }

// hold queues the kernel that waits for the gate to open.
func (g *gate) hold(context cu.Context, stream cu.Stream, kernel cu.Function) error {
	return context.Launch(stream, kernel, cu.Grid{Blocks: 1, Threads: 1}, abi.Bytes(&g.params))
}

func (g *gate) expired() bool { return atomic.LoadUint32(&g.state.Expired) == g.params.Ticket }

// held reports whether every stream waited for the gate in the iteration that just ended.
func (g *gate) held() bool {
	if g.off() {
		return true
	}
	if g.expired() {
		g.expiries++
		return false
	}
	g.expiries = 0
	return true
}

// Gated reports whether the gate works. Where launches block it is turned off, all work
// goes through [Work.Issuers], and only the host's clock shows how the GPUs' jobs overlapped.
func (s *System) Gated() bool { return !s.gate.off() }

// BehindGate keeps one stream of a GPU waiting while queue gives it work that is no [Job].
// Once that work has ended, [System.GateHeld] says whether it must be run again.
func (s *System) BehindGate(d *Device, stream cu.Stream, queue func() error) error {
	if s.gate.off() {
		return queue()
	}
	kernel, err := s.gate.load(d)
	if err != nil {
		return err
	}
	s.gate.shut()
	defer s.gate.open()
	if err := s.gate.hold(d.context, stream, kernel); err != nil {
		return err
	}
	return queue()
}

// GateHeld reports whether the stream of the latest [System.BehindGate] waited to the end, or the gate was off.
func (s *System) GateHeld() bool { return s.gate.held() }
