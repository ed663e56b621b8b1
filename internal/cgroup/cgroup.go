// Package cgroup reads the limits that control groups, of version 1 or 2, put on this process.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/internal/sysfs"
)

// unlimited is the room in a cgroup that sets no limit.
const unlimited = math.MaxInt64

// Limits are the limits of the process's cgroups and of their ancestors.
type Limits struct {
	root              fs.FS
	memory, pids, cpu []cgroup
}

// Find looks up the process's cgroups in the /proc and /sys that lie under root.
func Find(root fs.FS) Limits {
	return Limits{root: root, memory: findCgroups(root, "memory"), pids: findCgroups(root, "pids"), cpu: findCgroups(root, "cpu")}
}

// MemoryRoom returns how many more bytes the process may take now, or [math.MaxInt64] when there is no limit.
func (l Limits) MemoryRoom() (int64, error) {
	least := int64(unlimited)
	for _, group := range l.memory {
		room, err := group.room(l.root)
		if err != nil {
			return 0, err
		}
		least = min(least, room)
	}
	return least, nil
}

// ThreadRoom returns how many more threads the process may have now, or [math.MaxInt] when
// there is no limit. The Go runtime ends a process that is refused a thread.
func (l Limits) ThreadRoom() int {
	least := int64(math.MaxInt)
	for _, group := range l.pids {
		least = min(least, group.taskRoom(l.root))
	}
	return int(max(least, 0))
}

// CPUQuota returns how many CPUs' worth of time the process may use, or 0 when there is no limit.
func (l Limits) CPUQuota() float64 {
	var least float64
	for _, group := range l.cpu {
		if quota := group.cpuQuota(l.root); quota > 0 && (least == 0 || quota < least) {
			least = quota
		}
	}
	return least
}

// cgroup is the directory of a control group.
type cgroup struct {
	dir string
	v2  bool
	// own marks the group that the process is in, as against its ancestors.
	own bool
}

// findCgroups returns the process's cgroup for a controller, then those of its
// ancestors that are mounted. A process that cannot see its cgroup has none.
func findCgroups(root fs.FS, controller string) []cgroup {
	memberships, _ := sysfs.ReadText(root, "proc/self/cgroup")
	mounts, _ := sysfs.ReadText(root, "proc/self/mountinfo")
	name, v2 := parseMembership(memberships, controller)
	top, below, found := parseMount(mounts, controller, name, v2)
	if !found {
		return nil
	}
	var groups []cgroup
	for ; ; below = path.Dir(below) {
		groups = append(groups, cgroup{dir: path.Join(top, below)[1:], v2: v2, own: groups == nil})
		if below == "/" {
			return groups
		}
	}
}

// parseMembership finds a controller's group in /proc/self/cgroup. A controller
// belongs to the version 2 hierarchy unless one of version 1 has claimed it.
func parseMembership(text, controller string) (name string, v2 bool) {
	for line := range strings.Lines(text) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		switch {
		case len(fields) < 3:
		case hasOption(fields[1], controller):
			return fields[2], false
		case fields[1] == "":
			name = fields[2]
		}
	}
	return name, true
}

var mountEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// parseMount finds in /proc/self/mountinfo where a group is mounted: the mount
// point, and the group's path below it. Containers mount only part of the hierarchy.
func parseMount(text, controller, name string, v2 bool) (top, below string, found bool) {
	// The name of a group outside the process's cgroup namespace climbs out of it with "..".
	if !path.IsAbs(name) || path.Clean(name) != name {
		return "", "", false
	}
	for line := range strings.Lines(text) {
		before, after, _ := strings.Cut(line, " - ")
		mount, system := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(system) < 2 {
			continue
		}
		kind, options := system[0], system[len(system)-1]
		if wanted := v2 && kind == "cgroup2" || !v2 && kind == "cgroup" && hasOption(options, controller); !wanted {
			continue
		}
		mounted := strings.TrimSuffix(mountEscapes.Replace(mount[3]), "/") + "/"
		// Of several mounts, the one that shows the most ancestors is best.
		if rest, ok := strings.CutPrefix(name+"/", mounted); ok && len(path.Join("/", rest)) >= len(below) {
			top, below, found = mountEscapes.Replace(mount[4]), path.Join("/", rest), true
		}
	}
	return top, below, found
}

func hasOption(list, option string) bool { return slices.Contains(strings.Split(list, ","), option) }

// room returns how much more memory the group may take, counting the cache that
// the kernel would reclaim first.
func (g cgroup) room(root fs.FS) (int64, error) {
	limit, err := g.memoryLimit(root)
	if err != nil || limit == unlimited {
		return limit, err
	}
	usage, cached := "memory.usage_in_bytes", []string{"total_active_file", "total_inactive_file"}
	if g.v2 {
		usage, cached = "memory.current", []string{"active_file", "inactive_file", "slab_reclaimable"}
	}
	used, err := sysfs.ReadInt(root, path.Join(g.dir, usage))
	if err != nil {
		return 0, err
	}
	stat, err := g.memoryStat(root)
	for _, key := range cached {
		used -= stat[key]
	}
	return limit - max(used, 0), err
}

// memoryStat reads memory.stat, which some sandboxes leave out.
func (g cgroup) memoryStat(root fs.FS) (sysfs.Counters, error) {
	stat, err := sysfs.ReadCounters(root, path.Join(g.dir, "memory.stat"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return stat, err
}

func (g cgroup) memoryLimit(root fs.FS) (int64, error) {
	if g.v2 {
		// Past memory.high the kernel does not kill, but with nothing to reclaim it stalls the process.
		hard, hardErr := readLimit(root, path.Join(g.dir, "memory.max"))
		soft, softErr := readLimit(root, path.Join(g.dir, "memory.high"))
		return min(hard, soft), errors.Join(hardErr, softErr)
	}
	limit, err := readLimit(root, path.Join(g.dir, "memory.limit_in_bytes"))
	if err != nil || !g.own {
		return limit, err
	}
	// Version 1 also tells the least limit of the ancestors that a container cannot see.
	stat, err := g.memoryStat(root)
	if inherited, ok := stat["hierarchical_memory_limit"]; ok {
		limit = min(limit, asLimit(inherited))
	}
	return limit, err
}

// readLimit reads a limit in bytes. The file is missing where the controller is off.
func readLimit(root fs.FS, name string) (int64, error) {
	limit, err := sysfs.ReadAs(root, name, func(text string) (int64, error) {
		if text == "max" {
			return unlimited, nil
		}
		return sysfs.ParseInt(text)
	})
	if errors.Is(err, fs.ErrNotExist) {
		return unlimited, nil
	}
	return asLimit(limit), err
}

// asLimit recognises version 1's "no limit", which is the largest whole number of pages.
func asLimit(bytes int64) int64 {
	if bytes > unlimited/2 {
		return unlimited
	}
	return bytes
}

// taskRoom returns how many more threads and processes the group may have.
func (g cgroup) taskRoom(root fs.FS) int64 {
	limit, err := readLimit(root, path.Join(g.dir, "pids.max"))
	if err != nil || limit == unlimited {
		return unlimited
	}
	used, _ := sysfs.ReadInt(root, path.Join(g.dir, "pids.current"))
	return limit - used
}

// cpuQuota is not positive for a group with no quota, whose files say "max" or -1 or are missing.
func (g cgroup) cpuQuota(root fs.FS) float64 {
	var quota, period int64
	if g.v2 {
		text, _ := sysfs.ReadText(root, path.Join(g.dir, "cpu.max"))
		_, _ = fmt.Sscan(text, &quota, &period)
	} else {
		quota, _ = sysfs.ReadInt(root, path.Join(g.dir, "cpu.cfs_quota_us"))
		period, _ = sysfs.ReadInt(root, path.Join(g.dir, "cpu.cfs_period_us"))
	}
	if period <= 0 {
		return 0
	}
	return float64(quota) / float64(period)
}
