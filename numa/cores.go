package numa

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/internal/sysfs"
)

// Virtual machines and sandboxes often leave out what is read here. Nothing
// depends on it but speed, so a missing file is no error.
const cpuDir = "sys/devices/system/cpu"

// cache is a last-level cache.
type cache struct {
	bytes int64
	cpus  []int
}

// readCaches returns the last-level caches of the CPUs, each once.
func readCaches(root fs.FS, cpus []int) []cache {
	var caches []cache
	for _, cpu := range cpus {
		if cacheOf(caches, cpu) >= 0 {
			continue
		}
		if last, ok := readLastCache(root, cpu); ok {
			caches = append(caches, last)
		}
	}
	return caches
}

// cacheOf returns the position of a CPU's cache, or -1.
func cacheOf(caches []cache, cpu int) int {
	return slices.IndexFunc(caches, func(c cache) bool { return slices.Contains(c.cpus, cpu) })
}

// readLastCache reads the highest level in cpuN/cache that holds data.
func readLastCache(root fs.FS, cpu int) (cache, bool) {
	var (
		last    string
		highest int64
	)
	for index := 0; ; index++ {
		dir := fmt.Sprintf("%s/cpu%d/cache/index%d/", cpuDir, cpu, index)
		level, err := sysfs.ReadInt(root, dir+"level")
		if err != nil {
			break
		}
		if kind, _ := sysfs.ReadText(root, dir+"type"); kind != "Instruction" && level > highest {
			last, highest = dir, level
		}
	}
	if last == "" {
		return cache{}, false
	}
	kibibytes, sizeErr := sysfs.ReadAs(root, last+"size", func(text string) (int64, error) {
		return sysfs.ParseInt(strings.TrimSuffix(text, "K"))
	})
	cpus, listErr := sysfs.ReadList(root, last+"shared_cpu_list")
	return cache{bytes: kibibytes << 10, cpus: cpus}, sizeErr == nil && listErr == nil
}

// spreadOver orders CPUs as [Machine.Spread] describes. Caches take turns
// because on chiplet processors each has a narrow path of its own to memory.
func spreadOver(root fs.FS, cpus []int, caches []cache) []int {
	// A CPU is the sibling'th of its core, and the turn'th such CPU of its cache.
	type rank struct{ sibling, turn int }
	type group struct{ sibling, cache int }
	ranks := make(map[int]rank, len(cpus))
	taken := map[group]int{}
	for _, cpu := range cpus {
		g := group{cache: cacheOf(caches, cpu)}
		siblings, _ := sysfs.ReadList(root, fmt.Sprintf("%s/cpu%d/topology/thread_siblings_list", cpuDir, cpu))
		for _, other := range siblings {
			if _, ranked := ranks[other]; ranked {
				g.sibling++
			}
		}
		ranks[cpu] = rank{g.sibling, taken[g]}
		taken[g]++
	}
	return slices.SortedStableFunc(slices.Values(cpus), func(a, b int) int {
		return cmp.Or(ranks[a].sibling-ranks[b].sibling, ranks[a].turn-ranks[b].turn)
	})
}
