// Package engine runs tests: it allocates their buffers, starts their transfers
// together, times them, and checks every byte.
//
// One loop serves every kind of executor: check, allocate, fill, warm up, poison,
// time the iterations, validate. It serves every number of ranks too: rank 0 runs the
// loop (run.go) over a party of ranks (party.go), each of which takes every step on its
// own share of the test (share.go).
package engine

import (
	"cmp"
	"errors"
	"fmt"
	"sync"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/cuda/schedule"
	"github.com/go-transferbench/transferbench/internal/engine/lockstep"
	"github.com/go-transferbench/transferbench/internal/machine"
	"github.com/go-transferbench/transferbench/internal/machine/host"
	"github.com/go-transferbench/transferbench/internal/machine/telemetry"
	"github.com/go-transferbench/transferbench/internal/nic"
	"github.com/go-transferbench/transferbench/internal/sim"
	"github.com/go-transferbench/transferbench/internal/verify"
	"github.com/go-transferbench/transferbench/internal/workload"
	"github.com/go-transferbench/transferbench/transfer"
)

// Config says which machine to open, and how to number it.
type Config = machine.Config

// Engine runs tests on one machine, one at a time.
type Engine struct {
	// machine owns the hardware and its topology. The fields below that repeat its own are copies.
	machine *machine.Machine
	host    host.Machine
	// gpus is nil when there are none.
	gpus     *schedule.System
	topology transfer.Topology
	// simulator is nil on a real machine.
	simulator *sim.Machine

	driver cu.Driver
	// rdma and tcp are nil where there is no such adapter.
	rdma, tcp nic.Transport

	rank     int
	notation transfer.Notation
	// ranks is nil except on rank 0 of several. followers are the other ranks of a simulated job.
	ranks     []rank
	followers []*Engine
	// share is this rank's part in the test that is running, if any.
	share *share

	// contexts, scanners and computers are made for a GPU when it is first used. opening guards contexts.
	opening   sync.Mutex
	contexts  map[int]cu.Context
	scanners  map[int]*verify.GPU
	computers map[int]*workload.GPU
	// spare holds the last test's buffers, which the next one may use again unless they are tainted:
	// what a failed test had queued may still be writing to them.
	spare   []*allocation
	tainted bool
	// stillPinned has the host memory that a failed GPU would not let go of. It is kept to the end, or else
	// the driver would refuse to pin what came to lie at its address. opening guards it too.
	stillPinned []uint64
	// unusable says why no more tests can run.
	unusable error
}

var (
	errClosed    = errors.New("the engine is closed")
	errAbandoned = errors.New("an earlier transfer never ended and still holds the GPU")
)

// Open opens a machine, with an engine for each of its simulated ranks, and returns the engine of rank 0.
func Open(config Config) (*Engine, error) {
	m, err := machine.Open(config)
	if err != nil {
		return nil, err
	}
	e := newEngine(m)
	if len(m.Followers) == 0 {
		return e, nil
	}
	e.notation = transfer.SeveralRanks
	members, topologies := []lockstep.Participant{e}, []transfer.Topology{m.Topology}
	for i, other := range m.Followers {
		follower := newEngine(other)
		follower.rank, follower.notation = i+1, transfer.SeveralRanks
		e.followers, members, topologies = append(e.followers, follower), append(members, follower), append(topologies, other.Topology)
	}
	e.Lead(members, topologies)
	return e, nil
}

func newEngine(m *machine.Machine) *Engine {
	return &Engine{
		machine: m, topology: m.Topology, host: m.Host, driver: m.Driver, gpus: m.GPUs, rdma: m.RDMA, tcp: m.TCP, simulator: m.Simulator,
		contexts: map[int]cu.Context{}, scanners: map[int]*verify.GPU{}, computers: map[int]*workload.GPU{},
	}
}

// Topology describes the machine, or the job that the engine leads.
func (e *Engine) Topology() transfer.Topology { return machine.CloneTopology(e.topology) }

// Complete is [machine.Machine.Complete]. Host memory then lies where the description takes it to.
func (e *Engine) Complete(sources machine.Sources) machine.Description {
	description := e.machine.Complete(sources)
	e.topology = machine.CloneTopology(description.Topology)
	return description
}

// Telemetry reads the GPUs of this process.
func (e *Engine) Telemetry(query telemetry.Query) ([]telemetry.GPU, error) {
	return e.machine.Telemetry(query)
}

// context returns a GPU's context, which is the one that cudaops uses, for kernels that move no data.
func (e *Engine) context(gpu int) (cu.Context, error) {
	e.opening.Lock()
	defer e.opening.Unlock()
	if context, ok := e.contexts[gpu]; ok {
		return context, nil
	}
	if _, err := e.gpus.Device(gpu); err != nil {
		return nil, err
	}
	context, err := e.driver.Open(e.gpus.Ordinal(gpu))
	if err != nil {
		return nil, fmt.Errorf("GPU %d could not be opened: %w", gpu, err)
	}
	e.contexts[gpu] = context
	return context, nil
}

// Close releases the engine's memory and GPUs. After a transfer that never ended they
// cannot be released safely, and are left to the end of the process.
func (e *Engine) Close() (first error) {
	// A rank may be left in a test. None may free what another still maps.
	all := append([]*Engine{e}, e.followers...)
	for _, each := range all {
		first = cmp.Or(first, each.endShare(true))
	}
	for _, each := range all {
		first = cmp.Or(first, each.release())
	}
	return first
}

func (e *Engine) release() error {
	if e.unusable != nil {
		return nil //nolint:nilerr // Run has reported it.
	}
	e.unusable = errClosed
	first := release(e.spare)
	for _, transport := range []nic.Transport{e.rdma, e.tcp} {
		if transport != nil {
			first = cmp.Or(first, transport.Close())
		}
	}
	for _, scanner := range e.scanners {
		first = cmp.Or(first, scanner.Close())
	}
	for _, computer := range e.computers {
		first = cmp.Or(first, computer.Release())
	}
	for _, context := range e.contexts {
		first = cmp.Or(first, context.Close())
	}
	if e.gpus != nil {
		first = cmp.Or(first, e.gpus.Close())
	}
	for _, address := range e.stillPinned {
		first = cmp.Or(first, e.host.Free(address))
	}
	return first
}
