package numa

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/go-transferbench/transferbench/internal/sysfs"
	"github.com/go-transferbench/transferbench/transfer"
)

const (
	nodeDir       = "sys/devices/system/node"
	systemMeminfo = "proc/meminfo"
	// localDistance is the kernel's distance from a node to itself.
	localDistance = 10
)

// node is a NUMA node with what placing memory and threads needs to know of it.
type node struct {
	transfer.Node
	// spread holds the CPUs in the order in which threads take them.
	spread []int
	// meminfo is the file that says how much of the node's memory is free.
	meminfo string
	// reserved is free memory that the kernel keeps for itself.
	reserved int64
	// merged marks the one node of a machine that has several, and hides them.
	merged bool
	// unplaceable says why no page can be put on a node whose memory the cpuset allows.
	unplaceable error
}

// readNodes returns the nodes that have CPUs or memory, less the parts that the process may not use.
func readNodes(root fs.FS, allowedCPUs []int) ([]node, error) {
	allowedMemory, err := readAllowedMemory(root)
	if err != nil {
		return nil, err
	}
	nodes, err := readOnlineNodes(root)
	if errors.Is(err, fs.ErrNotExist) {
		nodes, err = readSoleNode(root, allowedCPUs, allowedMemory)
	}
	if err != nil {
		return nil, err
	}
	reserves := readReserves(root)
	// A Grace Hopper has empty nodes that wait for MIG slices.
	nodes = slices.DeleteFunc(nodes, func(n node) bool { return len(n.CPUs) == 0 && n.MemoryBytes == 0 })
	for i := range nodes {
		n := &nodes[i]
		caches := readCaches(root, n.CPUs)
		for _, c := range caches {
			n.CacheBytes += c.bytes
		}
		if len(caches) > 1 {
			n.Caches = len(caches)
		}
		n.AllCPUs, n.Hidden = len(n.CPUs), len(n.CPUs) == 0
		n.CPUs = slices.DeleteFunc(n.CPUs, func(cpu int) bool { return !slices.Contains(allowedCPUs, cpu) })
		n.spread = spreadOver(root, n.CPUs, caches)
		n.reserved = reserves[n.ID]
		if allowedMemory != nil && !slices.Contains(allowedMemory, n.ID) {
			n.MemoryBytes = 0
		}
	}
	return nodes, nil
}

// readAllowedMemory returns the nodes whose memory the cpuset allows, from
// /proc/self/status, or nil for a kernel without cpusets.
func readAllowedMemory(root fs.FS) ([]int, error) {
	return sysfs.ReadAs(root, "proc/self/status", func(text string) ([]int, error) {
		for line := range strings.Lines(text) {
			if list, ok := strings.CutPrefix(line, "Mems_allowed_list:"); ok {
				return sysfs.ParseList(strings.TrimSpace(list))
			}
		}
		return nil, nil
	})
}

// readOnlineNodes reads /sys/devices/system/node, without regard to the cpuset.
func readOnlineNodes(root fs.FS) ([]node, error) {
	online, err := sysfs.ReadList(root, nodeDir+"/online")
	if err != nil {
		return nil, err
	}
	nodes := make([]node, len(online))
	for i, id := range online {
		n, dir := &nodes[i], fmt.Sprintf("%s/node%d/", nodeDir, id)
		n.ID, n.meminfo = id, dir+"meminfo"
		if n.CPUs, err = sysfs.ReadList(root, dir+"cpulist"); err != nil {
			return nil, err
		}
		if n.MemoryBytes, err = readTotal(root, n.meminfo); err != nil {
			return nil, err
		}
		n.Distances, err = sysfs.ReadAs(root, dir+"distance", func(text string) (map[int]int, error) {
			return parseDistances(text, online)
		})
		if err != nil {
			return nil, err
		}
	}
	return nodes, nil
}

// readSoleNode describes a machine whose sysfs shows no NUMA nodes.
func readSoleNode(root fs.FS, allowedCPUs, allowedMemory []int) ([]node, error) {
	n := node{meminfo: systemMeminfo, merged: len(allowedMemory) > 1}
	if len(allowedMemory) > 0 {
		n.ID = allowedMemory[0]
	}
	n.Distances = map[int]int{n.ID: localDistance}
	var err error
	if n.CPUs, err = sysfs.ReadList(root, cpuDir+"/online"); err != nil {
		n.CPUs = slices.Clone(allowedCPUs) // a sandbox may have no sysfs at all
	}
	n.MemoryBytes, err = readTotal(root, n.meminfo)
	return []node{n}, err
}

func readTotal(root fs.FS, meminfo string) (int64, error) {
	info, err := sysfs.ReadCounters(root, meminfo, "MemTotal")
	return info["MemTotal"], err
}

// parseDistances reads a node's row of distances, which has a column for each
// online node and none for the gaps between their numbers.
func parseDistances(text string, online []int) (map[int]int, error) {
	columns := strings.Fields(text)
	if len(columns) != len(online) {
		return nil, fmt.Errorf("%d distances for %d nodes", len(columns), len(online))
	}
	distances := make(map[int]int, len(online))
	for i, id := range online {
		distance, err := strconv.Atoi(columns[i])
		if err != nil {
			return nil, err
		}
		distances[id] = distance
	}
	return distances, nil
}
