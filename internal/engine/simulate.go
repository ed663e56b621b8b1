package engine

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"github.com/go-transferbench/transferbench/internal/nic"
	"github.com/go-transferbench/transferbench/internal/sim"

	"github.com/go-transferbench/transferbench/internal/engine/lockstep"
	"github.com/go-transferbench/transferbench/transfer"
)

// simulate opens an engine for each simulated rank, and returns the first, which leads the others.
func simulate(config Config, filter *regexp.Regexp) (*Engine, error) {
	machines, err := sim.NewCluster(config.Simulate, max(config.Ranks, 1), config.Faults)
	if err != nil {
		return nil, err
	}
	var (
		engines    []*Engine
		members    []lockstep.Participant
		topologies []transfer.Topology
	)
	for rank, machine := range machines {
		machine.SetHardwareQueues(config.HardwareQueues)
		e := open(config, machine.Host(), machine.Driver)
		e.markSimulated(machine)
		transport, missing := machine.RDMA()
		if missing == nil {
			transport, missing = filtered(transport, filter)
		}
		if err := e.addNICs(config, transport, missing); err != nil {
			return nil, err
		}
		if len(machines) == 1 {
			return e, nil
		}
		e.Join(lockstep.RankInfo{Rank: rank, TCP: machine.TCP()})
		engines, members, topologies = append(engines, e), append(members, e), append(topologies, e.topology)
	}
	engines[0].Lead(members, topologies)
	engines[0].followers = engines[1:]
	return engines[0], nil
}

// markSimulated labels the topology, and adds the links that NVML would give.
func (e *Engine) markSimulated(machine *sim.Machine) {
	t := &e.topology
	e.simulator, t.Simulated = machine, machine.Name()
	if t.Pod = cmp.Or(t.Pod, machine.Pod()); t.Pod == "" {
		t.NoPod = "the NVLinks of the profile " + machine.Name() + " end at its machine"
	}
	links := machine.Links()
	for i := range t.GPUs {
		for j := range t.GPUs {
			t.GPUs[i].Links = append(t.GPUs[i].Links, links[e.gpus.Ordinal(i)][e.gpus.Ordinal(j)])
		}
	}
}

// someNICs is a simulated transport under a filter, which numbers the NICs that it keeps from 0.
type someNICs struct {
	nic.Transport
	kept []int
}

func filtered(transport nic.Transport, filter *regexp.Regexp) (nic.Transport, error) {
	some := someNICs{Transport: transport}
	for i, adapter := range transport.Adapters() {
		if filter.MatchString(adapter.Name) {
			some.kept = append(some.kept, i)
		}
	}
	if len(some.kept) == 0 {
		return nil, fmt.Errorf("none has a name that matches the filter %q", filter)
	}
	return some, nil
}

func (s someNICs) Adapters() (adapters []transfer.Adapter) {
	all := s.Transport.Adapters()
	for _, i := range s.kept {
		adapters = append(adapters, all[i])
	}
	return adapters
}

// Nearest gives a device whose own NICs are left out those that remain, in turn.
func (s someNICs) Nearest(devices []string) [][]int {
	nearest := make([][]int, len(devices))
	for device, near := range s.Transport.Nearest(devices) {
		for _, i := range near {
			if at := slices.Index(s.kept, i); at >= 0 {
				nearest[device] = append(nearest[device], at)
			}
		}
		if nearest[device] == nil {
			nearest[device] = []int{device % len(s.kept)}
		}
	}
	return nearest
}

func (s someNICs) Open(ends []nic.End, options transfer.Options) (nic.Traffic, error) {
	ends = slices.Clone(ends)
	for i := range ends {
		ends[i].Adapter = s.kept[ends[i].Adapter]
	}
	return s.Transport.Open(ends, options)
}
