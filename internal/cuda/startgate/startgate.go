// Package startgate releases the streams of all GPUs at once, after their work has been queued.
//
// The gate is a word of host memory on which a kernel at the head of every stream spins, so one store opens it.
package startgate

import (
	"sync/atomic"
	"time"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
)

const (
	// deadline is how long a gate kernel spins at most. Queueing an iteration takes far less.
	deadline = 250 * time.Millisecond
	// maxExpiries is how many times in a row the gate may expire before it is given up. Once
	// can be a slow host. Every time means that launches block, as under a profiler.
	maxExpiries = 3
)

// Gate is the start gate of one machine. An iteration is Shut, Hold for each stream, Open, and at its end Held.
type Gate struct {
	memory   cu.Arena
	state    *abi.Gate
	params   abi.GateParams
	expiries int
}

// Init allocates the gate through the first context that needs it.
func (g *Gate) Init(context cu.Context) error {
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
	g.params = abi.GateParams{Gate: address, Nanoseconds: uint64(deadline)}
	return nil
}

// Close frees the gate's memory.
func (g *Gate) Close() error {
	g.state = nil
	return g.memory.Close()
}

// Off reports whether the gate has been given up.
func (g *Gate) Off() bool { return g.expiries >= maxExpiries }

// Shut begins an iteration, with a new ticket.
func (g *Gate) Shut() { g.params.Ticket++ }

// Hold queues the kernel, [abi.GateKernel], that waits for the gate to open.
func (g *Gate) Hold(context cu.Context, stream cu.Stream, kernel cu.Function) error {
	return context.Launch(stream, kernel, cu.Grid{Blocks: 1, Threads: 1}, abi.Bytes(&g.params))
}

// Params is for a kernel that waits at the gate by itself.
func (g *Gate) Params() abi.GateParams { return g.params }

// Open releases the streams.
func (g *Gate) Open() { atomic.StoreUint32(&g.state.Opened, g.params.Ticket) }

// Expired reports whether a stream has given up waiting in this iteration.
func (g *Gate) Expired() bool { return atomic.LoadUint32(&g.state.Expired) == g.params.Ticket }

// Held reports whether every stream waited for the gate in the iteration that just ended, or the gate is off.
func (g *Gate) Held() bool {
	if g.Off() {
		return true
	}
	if g.Expired() {
		g.expiries++
		return false
	}
	g.expiries = 0
	return true
}
