package sim

import (
	"crypto/sha256"
	"fmt"
	"sync"

	"github.com/go-transferbench/transferbench/internal/limits"
	"github.com/go-transferbench/transferbench/internal/sim/profile"
)

// A cluster is what the machines of the ranks have in common.
//
// Each machine has its own clock and lock, and is driven by its own goroutine. So that times do
// not depend on which goroutine runs first, no machine ever claims another's links or sets
// a timer on its clock.
type cluster struct {
	machines []*Machine
	// These do not change once the faults are injected.
	host         string
	ranksPerHost int
	// slowGPUs has the shares of pairs of GPUs on different ranks, both ways round.
	slowGPUs map[[2]*gpu]float64

	// mu guards the rest, and is taken after a machine's own.
	mu      sync.Mutex
	network network
	exports map[string]*export
}

// NewCluster returns a machine of one profile for each rank, with the faults that the specs give.
func NewCluster(profileNameOrFile string, ranks int, specs []string) ([]*Machine, error) {
	if ranks < 1 || ranks > limits.MaxRanks {
		return nil, fmt.Errorf("a simulated cluster has from 1 to %d ranks, not %d", limits.MaxRanks, ranks)
	}
	p, err := profile.Load(profileNameOrFile)
	if err != nil {
		return nil, err
	}
	c := &cluster{host: "simulated", ranksPerHost: 1, slowGPUs: map[[2]*gpu]float64{}, network: newNetwork(), exports: map[string]*export{}}
	common := &faults{between: map[[2]*place]fate{}}
	for rank := range ranks {
		m := &Machine{
			hardware: build(p), cluster: c, rank: rank, faults: newLuck(common, rank), stepsLeft: -1,
			queues: defaultQueues, held: map[any]holding{}, threads: map[int]thread{}, standIns: map[*gpu]*gpu{},
		}
		// Ranks are far apart in their numbers and addresses, so that one's mean nothing to another.
		m.serial, m.memory.used = uint64(rank)<<40, uint64(rank)<<40
		c.machines = append(c.machines, m)
	}
	if err := inject(c, common, specs); err != nil {
		return nil, err
	}
	return c.machines, nil
}

// hostIndex numbers the physical machines, of which each may run several ranks.
func (m *Machine) hostIndex() int { return m.rank / m.cluster.ranksPerHost }

func (m *Machine) hostName() string {
	if len(m.cluster.machines) == 1 {
		return m.cluster.host
	}
	return fmt.Sprintf("%s-%d", m.cluster.host, m.hostIndex())
}

// uuid makes up the identifier of something in the place that has that name.
func (m *Machine) uuid(name, thing string) string {
	id := sha256.Sum256(fmt.Append(nil, name, "/", m.Name(), "/", thing))
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:16])
}

// Boot returns the kernel's boot ID, which the ranks of one host share.
func (m *Machine) Boot() string { return m.uuid(m.hostName(), "boot") }

// Pod names the machine's NVLink domain, and is empty if that ends at the machine.
func (m *Machine) Pod() string {
	if m.profile.NVSwitch == nil || m.profile.NVSwitch.Machines == 0 {
		return ""
	}
	return m.uuid(m.cluster.host, fmt.Sprint("pod", m.hostIndex()/m.profile.NVSwitch.Machines))
}

// sharesWith reports whether one rank's GPUs can be given the memory of another's.
func (m *Machine) sharesWith(other *Machine) bool {
	return m.hostIndex() == other.hostIndex() || m.Pod() != "" && m.Pod() == other.Pod()
}

// Lost is asked before each step of the rank. From the step at which a fault takes it away, it says so.
func (m *Machine) Lost() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stepsLeft > 0 {
		m.stepsLeft--
	} else if m.stepsLeft == 0 {
		m.lost.Store(true)
		return fmt.Errorf("the simulated machine %s stopped answering", m.hostName())
	}
	return nil
}
