// Package numa places memory and threads on the NUMA nodes of a Linux machine,
// within what the process's cpuset and cgroup allow.
//
// [Open] reads the machine, and [Machine.Nodes] and [Machine.NodeOfPCI] describe it. [Machine.Alloc] and
// [Machine.OnNode] put memory on a node, [Machine.Room] says how much fits, and [Machine.CheckPlacement]
// asks the kernel where it landed. [Go] runs a pinned thread, on CPUs in the order of [Machine.Spread].
//
// Nodes and CPUs are named by the kernel's numbers. The package needs no libnuma:
// it reads sysfs and procfs, and makes the system calls itself.
package numa

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/internal/cgroup"
	"github.com/go-transferbench/transferbench/internal/sysfs"
	"github.com/go-transferbench/transferbench/transfer"
)

// AnyNode stands for all nodes together, or for none in particular.
const AnyNode = -1

// Machine is the host as this process may use it. Its methods may be called
// from several goroutines.
type Machine struct {
	root    fs.FS
	nodes   []node
	cgroups cgroup.Limits
}

// Open reads the machine's layout. The CPUs and nodes that the process may use
// are read once, here.
func Open() (*Machine, error) {
	cpus, err := allowedCPUs()
	if err != nil {
		return nil, err
	}
	m, err := load(os.DirFS("/"), cpus)
	if err == nil {
		m.dropUnplaceable()
	}
	return m, err
}

// load reads the machine whose /sys and /proc lie under root.
func load(root fs.FS, allowed []int) (*Machine, error) {
	nodes, err := readNodes(root, allowed)
	if err != nil {
		return nil, fmt.Errorf("reading the NUMA nodes: %w", err)
	}
	return &Machine{root: root, nodes: nodes, cgroups: cgroup.Find(root)}, nil
}

// Nodes returns the nodes by rising ID, each with the CPUs and the memory that this
// process may use, which may be none. A kernel without NUMA shows as one node.
func (m *Machine) Nodes() []transfer.Node {
	nodes := make([]transfer.Node, len(m.nodes))
	for i, n := range m.nodes {
		nodes[i] = n.Node
		nodes[i].CPUs = slices.Clone(n.CPUs)
		nodes[i].Distances = maps.Clone(n.Distances)
	}
	return nodes
}

// NodeOfPCI returns the node nearest the PCI device at an address such as
// "0000:1b:00.0", or AnyNode when the machine does not say.
func (m *Machine) NodeOfPCI(address string) int {
	id, err := sysfs.ReadInt(m.root, path.Join("sys/bus/pci/devices", strings.ToLower(address), "numa_node"))
	if err != nil || id < 0 {
		return AnyNode
	}
	return int(id)
}

// Spread returns the CPUs of a node that this process may use, in the order in
// which threads should take them for the most bandwidth: the last-level caches
// in turn, and every physical core before any hyperthread sibling.
func (m *Machine) Spread(node int) ([]int, error) {
	n, err := m.find(node)
	if err != nil {
		return nil, err
	}
	switch {
	case n.AllCPUs == 0:
		return nil, fmt.Errorf("NUMA node %d has no CPUs", node)
	case len(n.CPUs) == 0:
		return nil, fmt.Errorf("NUMA node %d has no CPU that this process may use", node)
	}
	return slices.Clone(n.spread), nil
}

func (m *Machine) find(id int) (*node, error) {
	for i := range m.nodes {
		if m.nodes[i].ID == id {
			return &m.nodes[i], nil
		}
	}
	ids := make([]int, len(m.nodes))
	for i, n := range m.nodes {
		ids[i] = n.ID
	}
	return nil, fmt.Errorf("NUMA node %d is not among those with CPUs or memory, %v", id, ids)
}

// binds reports whether memory is bound to a node. Where sysfs hides the kernel's nodes, the
// one that is shown stands for them all, and to bind to one of them could exhaust it.
func (m *Machine) binds(node int) bool { return node != AnyNode && !m.nodes[0].merged }

// findMemory is find for a node that is to hold memory.
func (m *Machine) findMemory(id int) (*node, error) {
	n, err := m.find(id)
	if err == nil && n.MemoryBytes == 0 {
		return nil, cmp.Or(n.unplaceable, fmt.Errorf("NUMA node %d has no memory that this process may use", id))
	}
	return n, err
}
