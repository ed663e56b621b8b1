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
	"regexp"
	"sync"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/cuda/schedule"
	"github.com/go-transferbench/transferbench/internal/limits"
	"github.com/go-transferbench/transferbench/internal/machine/host"
	"github.com/go-transferbench/transferbench/internal/nic"
	"github.com/go-transferbench/transferbench/internal/nic/verbs"
	"github.com/go-transferbench/transferbench/internal/sim"
	"github.com/go-transferbench/transferbench/internal/verify"
	"github.com/go-transferbench/transferbench/internal/workload"
	"github.com/go-transferbench/transferbench/transfer"
)

// Config says which machine to open, and how to number it. The public executor.Config documents each field.
type Config struct {
	Simulate              string
	Faults                []string
	PCIOrder, AllNodes    bool
	HardwareQueues, Ranks int
	NICFilter             string
	NICPort               int
	ClosestNICs           []int
	SinglePod             bool
}

// Engine runs tests on one machine, one at a time.
type Engine struct {
	host host.Machine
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

// Open finds the machine's NUMA nodes, GPUs and NICs. Having no GPU or no NIC is no error:
// [transfer.Topology.NoGPU] and NoNIC then say why.
func Open(config Config) (*Engine, error) {
	filter, err := regexp.Compile(config.NICFilter)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the NIC filter is no regular expression: %w", err)
	case config.Ranks < 0 || config.Ranks > limits.MaxRanks:
		return nil, fmt.Errorf("there are %d ranks, but there must be from 1 to %d", config.Ranks, limits.MaxRanks)
	case config.Simulate != "":
		return simulate(config, filter)
	case len(config.Faults) > 0:
		return nil, errors.New("faults can be injected only into a simulated machine")
	case config.Ranks > 1:
		return nil, errors.New("only simulated ranks can share a process; real ones are started by a launcher")
	}
	machine, err := host.Open()
	if err != nil {
		return nil, err
	}
	e := open(config, machine, cu.Load)
	transport, missing := verbs.Open(verbs.Config{Filter: filter, Port: cmp.Or(config.NICPort, 1)})
	if err := e.addNICs(config, transport, missing); err != nil {
		return nil, cmp.Or(err, e.Close())
	}
	return e, nil
}

func open(config Config, machine host.Machine, load func() (cu.Driver, error)) *Engine {
	e := &Engine{host: machine, contexts: map[int]cu.Context{}, scanners: map[int]*verify.GPU{}, computers: map[int]*workload.GPU{}}
	e.topology = transfer.Topology{Host: machine.Name(), Nodes: numberNodes(machine.Nodes(), config.AllNodes)}
	if config.SinglePod {
		e.topology.Pod = "forced"
	}
	driver, err := load()
	if err == nil {
		e.driver = driver
		e.gpus, err = schedule.Open(driver, schedule.Config{PCIOrder: config.PCIOrder, HardwareQueues: config.HardwareQueues})
	}
	if err != nil {
		e.topology.NoGPU, e.topology.DriverFailed = err.Error(), cu.Broken(err)
	} else {
		e.addGPUs()
	}
	return e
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
