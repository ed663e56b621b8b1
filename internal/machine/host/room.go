package host

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/go-transferbench/transferbench/internal/plural"
)

// spareThreads are for the runtime, which starts more as goroutines block.
const spareThreads = 8

// A threadLimit is something that keeps the process from starting threads.
type threadLimit struct {
	name string
	// room returns how many more it allows. It need be exact only if that is fewer than wanted.
	room func(wanted int) int
}

// largestPool is the most threads that have been found room for.
var largestPool atomic.Int64

func (m *machine) threadLimits() []threadLimit {
	return []threadLimit{
		{"the cgroup's pids.max", func(int) int { return m.cgroups.ThreadRoom() - spareThreads }},
		{"ulimit -u", func(wanted int) int { return userRoom(wanted+spareThreads) - spareThreads }},
		{"ulimit -d", func(int) int { return stackRoom(unix.RLIMIT_DATA, "VmData:") }},
		{"ulimit -v", func(int) int { return stackRoom(unix.RLIMIT_AS, "VmSize:") }},
	}
}

// checkThreadRoom refuses threads that the kernel would refuse, which the Go runtime does not survive.
func checkThreadRoom(threads int, limits ...threadLimit) error {
	// The threads of the last pool count until they have quite ended.
	const tries, pause = 20, 10 * time.Millisecond
	for _, limit := range limits {
		for try := 1; threads > 0; try++ {
			left := max(limit.room(threads), 0)
			if threads <= left {
				break
			}
			if try == tries {
				return fmt.Errorf("the test needs %s, and %s leaves room for %d", plural.Count(threads, "CPU thread"), limit.name, left)
			}
			time.Sleep(pause)
		}
	}
	largestPool.Store(max(largestPool.Load(), int64(threads)))
	return nil
}

func softLimit(resource int) (limit int, limited bool) {
	var both unix.Rlimit
	if unix.Getrlimit(resource, &both) != nil || both.Cur > math.MaxInt {
		return math.MaxInt, false
	}
	return int(both.Cur), true
}

// userRoom is the room under RLIMIT_NPROC, which counts all threads of the user and does not bind root.
func userRoom(wanted int) int {
	limit, limited := softLimit(unix.RLIMIT_NPROC)
	user := os.Getuid()
	if !limited || user == 0 {
		return math.MaxInt
	}
	// The threads of all users are quicker to count, and mostly leave room enough.
	var load float64
	var running, all int
	text, _ := os.ReadFile("/proc/loadavg")
	if _, err := fmt.Sscanf(string(text), "%f %f %f %d/%d", &load, &load, &load, &running, &all); err == nil && limit-all >= wanted {
		return limit - all
	}
	return limit - threadsOf(user)
}

func threadsOf(user int) (threads int) {
	folders, _ := filepath.Glob("/proc/[0-9]*/task")
	for _, folder := range folders {
		// A folder has two links, and one for each folder within.
		var stat unix.Stat_t
		if unix.Stat(folder, &stat) == nil && int(stat.Uid) == user {
			threads += max(int(stat.Nlink)-2, 1)
		}
	}
	return threads
}

// stackRoom is how many threads' stacks fit under a limit on memory, whose use is a field of /proc/self/status.
func stackRoom(resource int, field string) int {
	const (
		spareBytes = 32 << 20
		// For each of its first threads, up to so many a CPU, glibc's malloc reserves addresses, and keeps them.
		arenaBytes, arenasPerCPU = 64 << 20, 8
	)
	limit, limited := softLimit(resource)
	if !limited {
		return math.MaxInt
	}
	text, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(text), field)
	var usedKB int
	_, _ = fmt.Sscan(rest, &usedKB)
	left := limit - usedKB<<10 - spareBytes

	stack, byGlibc := threadStack()
	threads := 0
	for ; left >= stack && threads <= MaxThreads; threads++ {
		left -= stack
		if byGlibc && resource == unix.RLIMIT_AS && threads >= int(largestPool.Load()) && threads < arenasPerCPU*runtime.NumCPU() {
			left -= arenaBytes
		}
	}
	return threads
}

// threadStack returns the bytes that a thread takes, with its guard and the runtime's own stacks.
func threadStack() (bytes int, byGlibc bool) {
	const ofRuntime, ifUnlimited = 128 << 10, 2 << 20
	if build, ok := debug.ReadBuildInfo(); ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "0"}) {
		return ofRuntime, false
	}
	if limit, limited := softLimit(unix.RLIMIT_STACK); limited {
		return ofRuntime + limit, true
	}
	return ofRuntime + ifUnlimited, true
}
