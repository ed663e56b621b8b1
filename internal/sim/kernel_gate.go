package sim

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/sim/timeline"
)

// A gate is a gate kernel that is waiting.
type gate struct {
	memory  *abi.Gate
	ticket  uint32
	release func()
}

func runGate(l launch, params abi.GateParams, done func()) error {
	memory, err := array[abi.Gate](l.primary, params.Gate, 1, wordBytes)
	if err != nil {
		return err
	}
	m, g := l.m, &gate{memory: &memory[0], ticket: params.Ticket}
	cancel := m.clock.After(time.Duration(min(params.Nanoseconds, uint64(timeline.Never))), func() {
		m.gates = slices.DeleteFunc(m.gates, func(other *gate) bool { return other == g })
		if !g.open() && l.primary.failure == nil {
			atomic.StoreUint32(&g.memory.Expired, g.ticket)
		}
		done()
	})
	g.release = func() {
		cancel()
		m.clock.After(gateDelay, done)
	}
	m.gates = append(m.gates, g)
	return nil
}

func (g *gate) open() bool { return int32(atomic.LoadUint32(&g.memory.Opened)-g.ticket) >= 0 }

// watchGates lets through the kernels whose gates have opened. The host opens a gate
// without a call, so this comes before every step of the clock.
func (m *Machine) watchGates() {
	m.gates = slices.DeleteFunc(m.gates, func(g *gate) bool {
		open := g.open()
		if open {
			g.release()
		}
		return open
	})
}
