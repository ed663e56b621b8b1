// Package sim stands in for the CUDA driver and the host, so that the engine runs unchanged
// on machines that are not there. docs/simulator.md says what it models.
//
// Package profile describes a machine, and package timeline is its clock. Here, the hardware
// is a set of links (hardware.go, link.go), a transfer claims those on its route (route.go), and its
// data moves as it ends (cargo.go) within one address space (memory.go). The remaining files
// put the driver's and the host's calls, with all their rules, on top of that. Machines make
// up a cluster (cluster.go), and reach each other by the network (network.go) or by shared GPU memory (share.go).
package sim

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/machine/host"
	"github.com/go-transferbench/transferbench/internal/sim/profile"
	"github.com/go-transferbench/transferbench/internal/sim/timeline"
	"github.com/go-transferbench/transferbench/transfer"
)

// defaultQueues is the driver's default for CUDA_DEVICE_MAX_CONNECTIONS.
const defaultQueues = 8

// errDeadlock is the answer to a call from which the real driver would not come back.
var errDeadlock = errors.New("the call would wait for ever, behind work that never completes")

// A Machine is a simulated machine. It and all it hands out may be used from several goroutines.
type Machine struct {
	// mu guards everything that changes. It is taken by the exported methods of this package's types.
	mu sync.Mutex
	hardware
	faults luck
	memory addressSpace

	cluster *cluster
	rank    int
	// stepsLeft is how many more steps the rank takes before it is lost, or -1.
	stepsLeft int
	lost      atomic.Bool
	// standIns has one for each GPU of another host whose memory has been imported.
	standIns map[*gpu]*gpu

	clock timeline.Clock
	// completions counts the work that has finished, of any kind.
	completions uint64
	gates       []*gate
	queues      int
	// players are the halves of ping-pongs that wait for their partners to begin.
	players []*player

	// serial is the latest number given out as a handle or a shipment.
	serial uint64
	// held has everything that has yet to be given back.
	held map[any]holding
	// threads holds what is special about the threads within OnNode or a task's Call.
	threads map[int]thread
}

// A holding is something that must be given back.
type holding struct {
	name string
	// owner is the context that it belongs to, if any.
	owner *primary
}

// Profiles returns the names of the built-in machines, sorted.
func Profiles() []string { return profile.Names() }

// New returns a built-in machine, or the one that a file describes, with the faults that the specs give.
func New(profileNameOrFile string, faults []string) (*Machine, error) {
	machines, err := NewCluster(profileNameOrFile, 1, faults)
	if err != nil {
		return nil, err
	}
	return machines[0], nil
}

// Name returns the profile's name.
func (m *Machine) Name() string { return m.profile.Name }

// Driver returns the machine's driver, or an error that wraps [cu.ErrNoDevice] where there is no GPU.
func (m *Machine) Driver() (cu.Driver, error) {
	if len(m.visible()) == 0 {
		return nil, fmt.Errorf("on the simulated machine %s %w", m.Name(), cu.ErrNoDevice)
	}
	return driver{m}, nil
}

// Host returns the machine's CPU side.
func (m *Machine) Host() host.Machine { return hostSide{m} }

// SetHardwareQueues does what CUDA_DEVICE_MAX_CONNECTIONS does, for contexts opened from now on. 0 is the default.
func (m *Machine) SetHardwareQueues(queues int) {
	const most = 32
	m.mu.Lock()
	defer m.mu.Unlock()
	m.queues = defaultQueues
	if queues > 0 {
		m.queues = min(queues, most)
	}
}

// Links returns the path between each two GPUs as NVML would show it, by CUDA ordinal.
func (m *Machine) Links() [][]transfer.Link {
	m.mu.Lock()
	defer m.mu.Unlock()
	gpus := m.visible()
	links := make([][]transfer.Link, len(gpus))
	for i, a := range gpus {
		links[i] = make([]transfer.Link, len(gpus))
		for j, b := range gpus {
			if a != b {
				links[i][j] = transfer.Link{NVLinks: m.pair(a, b).nvlinks, PCIe: m.pciePath(a, b)}
			}
		}
	}
	return links
}

// Leaks returns an error that names the memory, registrations, streams, events, contexts, crews and ends of transfers still held.
func (m *Machine) Leaks() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.held) == 0 {
		return nil
	}
	counts := map[string]int{}
	for _, h := range m.held {
		counts[h.name]++
	}
	names := slices.Sorted(maps.Keys(counts))
	for i, name := range names {
		if counts[name] > 1 {
			names[i] = fmt.Sprintf("%s (%d times)", name, counts[name])
		}
	}
	return fmt.Errorf("still held: %s", strings.Join(names, "; "))
}

func (m *Machine) nextSerial() uint64 {
	m.serial++
	return m.serial
}

// runUntil advances the clock until done, and reports whether that came by the deadline.
func (m *Machine) runUntil(deadline time.Duration, done func() bool) bool {
	for !done() {
		m.watchGates()
		if !m.clock.Step(deadline) {
			return false
		}
	}
	return true
}
