package numa

import (
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/go-transferbench/transferbench/internal/sysfs"
)

// Room leaves a little of every limit unused, since to reach one is to meet the OOM killer.
const (
	// spareBytes is for the process's own heap and threads to grow into.
	spareBytes = 16 << 20
	// One byte in spareDivisor is for page tables, and as much again for a driver's record of pinned pages.
	spareDivisor = 256
)

// Room returns how many bytes can be allocated now on a node, or on AnyNode in
// all, and a phrase that names what limits them. That is the least of the node's
// free memory, the system's available memory, and what the process's cgroup and
// its ancestors have left. Cache that the kernel can reclaim counts as room.
func (m *Machine) Room(node int) (bytes int64, limit string, err error) {
	if bytes, limit, err = m.nodeRoom(node); err != nil {
		return 0, "", err
	}
	system, err := sysfs.ReadCounters(m.root, systemMeminfo)
	if err != nil {
		return 0, "", err
	}
	if available, ok := system["MemAvailable"]; ok && available < bytes {
		bytes, limit = available, "the system's available memory"
	}
	left, err := m.cgroups.MemoryRoom()
	if err != nil {
		return 0, "", err
	}
	if left < bytes {
		bytes, limit = left, "the cgroup's memory limit"
	}
	return max(bytes-bytes/spareDivisor-spareBytes, 0), limit, nil
}

func (m *Machine) nodeRoom(id int) (bytes int64, limit string, err error) {
	if id != AnyNode {
		n, err := m.find(id)
		if err != nil {
			return 0, "", err
		}
		bytes, err = n.room(m.root)
		return bytes, fmt.Sprintf("the free memory of NUMA node %d", id), err
	}
	for _, n := range m.nodes {
		free, err := n.room(m.root)
		if err != nil {
			return 0, "", err
		}
		bytes += free
	}
	return bytes, "the free memory of the NUMA nodes", nil
}

// room estimates for one node what MemAvailable does for the system.
func (n *node) room(root fs.FS) (int64, error) {
	if n.MemoryBytes == 0 {
		return 0, nil
	}
	info, err := sysfs.ReadCounters(root, n.meminfo, "MemFree")
	if err != nil {
		return 0, err
	}
	// Slab that is called reclaimable includes objects in use.
	reclaimable := info["Active(file)"] + info["Inactive(file)"] + info["SReclaimable"]/2
	return max(info["MemFree"]+reclaimable-n.reserved, 0), nil
}

// readReserves returns the bytes that each node counts as free but withholds
// from programs, from /proc/zoneinfo: in every zone, the high watermark and the
// largest protection. Without the file it returns none.
func readReserves(root fs.FS) map[int]int64 {
	text, _ := sysfs.ReadText(root, "proc/zoneinfo")
	reserves := map[int]int64{}
	var id, high, managed int64
	for line := range strings.Lines(text) {
		fields := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \n,()", r) })
		if len(fields) < 2 {
			continue
		}
		switch value, _ := sysfs.ParseInt(fields[1]); fields[0] {
		case "Node":
			id = value
		case "high":
			high = value
		case "managed":
			managed = value
		case "protection:":
			for _, field := range fields[2:] {
				pages, _ := sysfs.ParseInt(field)
				value = max(value, pages)
			}
			reserves[int(id)] += min(high+value, managed) * int64(os.Getpagesize())
		}
	}
	return reserves
}
