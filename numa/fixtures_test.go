package numa

import (
	"math"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/tools/txtar"

	"github.com/go-transferbench/transferbench/transfer"
)

const gib = 1 << 30

var everyCPU = []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}

// fixture lays the named archives of testdata over each other.
func fixture(t *testing.T, names ...string) fstest.MapFS {
	t.Helper()
	root := fstest.MapFS{}
	for _, name := range names {
		archive, err := txtar.ParseFile("testdata/" + name + ".txtar")
		if err != nil {
			t.Fatal(err)
		}
		for _, file := range archive.Files {
			root[file.Name] = &fstest.MapFile{Data: file.Data}
		}
	}
	return root
}

// with replaces one file of a fixture.
func with(root fstest.MapFS, name, text string) fstest.MapFS {
	root[name] = &fstest.MapFile{Data: []byte(text)}
	return root
}

func mustLoad(t *testing.T, root fstest.MapFS, allowed []int) *Machine {
	t.Helper()
	m, err := load(root, allowed)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("error %v, want one with %q", err, text)
	}
}

func TestNodes(t *testing.T) {
	type distances = map[int]int
	for name, c := range map[string]struct {
		allowed []int
		want    []transfer.Node
	}{
		"two-sockets": {everyCPU, []transfer.Node{
			{ID: 0, CPUs: everyCPU[:8], AllCPUs: 8, MemoryBytes: 64 * gib, CacheBytes: 60 << 20, Distances: distances{0: 10, 1: 21}},
			{ID: 1, CPUs: everyCPU[8:], AllCPUs: 4, MemoryBytes: 64 * gib, CacheBytes: 48 << 20, Caches: 2, Distances: distances{0: 21, 1: 10}},
		}},
		"sparse": {everyCPU, []transfer.Node{
			{ID: 1, CPUs: []int{0, 1, 4}, AllCPUs: 3, MemoryBytes: 32 * gib, Distances: distances{1: 10, 8: 40, 252: 80, 255: 81}},
			{ID: 8, CPUs: []int{2, 3}, AllCPUs: 2, Distances: distances{1: 40, 8: 10, 252: 82, 255: 83}},
			{ID: 252, MemoryBytes: 16 * gib, Hidden: true, Distances: distances{1: 80, 8: 82, 252: 10, 255: 84}},
		}},
		"cpuset": {[]int{3, 6, 7}, []transfer.Node{
			{ID: 0, CPUs: []int{}, AllCPUs: 2, Distances: distances{0: 10, 1: 20, 2: 20, 3: 20}},
			{ID: 1, CPUs: []int{3}, AllCPUs: 2, MemoryBytes: 16 * gib, Distances: distances{0: 20, 1: 10, 2: 20, 3: 20}},
			{ID: 2, CPUs: []int{}, AllCPUs: 2, MemoryBytes: 16 * gib, Distances: distances{0: 20, 1: 20, 2: 10, 3: 20}},
			{ID: 3, CPUs: []int{6, 7}, AllCPUs: 2, Distances: distances{0: 20, 1: 20, 2: 20, 3: 10}},
		}},
		"no-numa": {[]int{1, 2}, []transfer.Node{
			{ID: 0, CPUs: []int{1, 2}, AllCPUs: 4, MemoryBytes: 16 * gib, Distances: distances{0: 10}},
		}},
	} {
		if got := mustLoad(t, fixture(t, name), c.allowed).Nodes(); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s:\n got %+v\nwant %+v", name, got, c.want)
		}
	}
}

func TestNoSysfs(t *testing.T) {
	root := fixture(t, "no-numa")
	delete(root, cpuDir+"/online")
	if nodes := mustLoad(t, root, []int{5, 6}).Nodes(); len(nodes) != 1 || !slices.Equal(nodes[0].CPUs, []int{5, 6}) {
		t.Errorf("nodes %+v", nodes)
	}
}

func TestNodesThatSysfsHides(t *testing.T) {
	// To bind to a node that this machine lacks would fail.
	m := mustLoad(t, with(fixture(t, "no-numa"), "proc/self/status", "Mems_allowed_list: 900-901"), everyCPU)
	unverified, err := m.CheckPlacement(900, mustAlloc(t, m, 900, 4096).Bytes())
	if err != nil || !strings.Contains(unverified, "/sys does not show them") {
		t.Errorf("placement: %q, %v", unverified, err)
	}
	if err := m.OnNode(900, func() error { return nil }); err != nil {
		t.Error(err)
	}
}

func TestBadFilesAreNamed(t *testing.T) {
	for name, text := range map[string]string{
		nodeDir + "/online":         "0-99999999999",
		nodeDir + "/node0/cpulist":  "7-0",
		nodeDir + "/node1/cpulist":  "8,,9",
		nodeDir + "/node0/distance": "10",
		nodeDir + "/node1/distance": "21 near",
		nodeDir + "/node1/meminfo":  "",
		"proc/self/status":          "Mems_allowed_list: all",
	} {
		_, err := load(with(fixture(t, "two-sockets"), name, text), everyCPU)
		wantError(t, err, "/"+name+": ")
	}
}

func TestSpread(t *testing.T) {
	for _, c := range []struct {
		node          int
		allowed, want []int
	}{
		{0, everyCPU, []int{0, 2, 4, 6, 1, 3, 5, 7}},
		{0, []int{0, 1, 3, 4, 5}, []int{0, 3, 4, 1, 5}}, // 3 has its core to itself
		{1, everyCPU, []int{8, 10, 9, 11}},
	} {
		got, err := mustLoad(t, fixture(t, "two-sockets"), c.allowed).Spread(c.node)
		if err != nil || !slices.Equal(got, c.want) {
			t.Errorf("node %d of CPUs %v: %v, %v; want %v", c.node, c.allowed, got, err, c.want)
		}
	}
}

func TestNodesThatCannotServe(t *testing.T) {
	sparse := mustLoad(t, fixture(t, "sparse"), everyCPU)
	_, err := sparse.Spread(252)
	wantError(t, err, "node 252 has no CPUs")
	_, err = sparse.Alloc(8, 4096)
	wantError(t, err, "node 8 has no memory")
	wantError(t, sparse.OnNode(8, func() error { return nil }), "node 8 has no memory")
	_, _, err = sparse.Room(0)
	wantError(t, err, "node 0 is not among those with CPUs or memory, [1 8 252]")
	_, err = mustLoad(t, fixture(t, "cpuset"), []int{3}).Spread(2)
	wantError(t, err, "node 2 has no CPU that this process may use")
}

func TestNodeOfPCI(t *testing.T) {
	m := mustLoad(t, fixture(t, "two-sockets"), everyCPU)
	for address, want := range map[string]int{"0000:1b:00.0": 0, "0000:9D:00.0": 1, "0000:c1:00.0": AnyNode, "0000:ff:00.0": AnyNode} {
		if got := m.NodeOfPCI(address); got != want {
			t.Errorf("%s is on node %d, want %d", address, got, want)
		}
	}
}

func TestRoom(t *testing.T) {
	const step = "sys/fs/cgroup/batch/job/step/"
	page := int64(os.Getpagesize())
	v2 := func() fstest.MapFS { return fixture(t, "two-sockets", "cgroup-v2") }
	for name, c := range map[string]struct {
		root  fstest.MapFS
		node  int
		bytes int64
		limit string
	}{
		"cache counts, reserves do not": {fixture(t, "two-sockets"), 0, (20+4+8+1)*gib - (4000+61000+35000)*page, "NUMA node 0"},
		"empty zone":                    {fixture(t, "two-sockets"), 1, 60*gib - 40000*page, "NUMA node 1"},
		"system":                        {fixture(t, "sparse"), AnyNode, 40 * gib, "the system's available memory"},
		"no memory":                     {fixture(t, "sparse"), 8, 0, "NUMA node 8"},
		"only allowed nodes add up":     {fixture(t, "cpuset"), AnyNode, (11 + 12) * gib, "the NUMA nodes"},
		"no NUMA":                       {fixture(t, "no-numa"), 0, 11 * gib, "NUMA node 0"},
		"v2 ancestor":                   {v2(), 1, (8 - 7 + 3) * gib, "cgroup"},
		"v2 memory.high":                {with(v2(), step+"memory.high", "3221225472"), AnyNode, 2 * gib, "cgroup"},
		"v2 over its limit":             {with(v2(), step+"memory.max", "4096"), 0, 0, "cgroup"},
		"v2 outside the namespace":      {with(v2(), "proc/self/cgroup", "0::/../batch/job"), 1, 60*gib - 40000*page, "NUMA node 1"},
		"v1 hidden ancestor":            {fixture(t, "two-sockets", "cgroup-v1"), 0, (4 - 3 + 1) * gib, "cgroup"},
		"v1 own limit": {
			with(fixture(t, "two-sockets", "cgroup-v1"), "sys/fs/cgroup/memory/memory.limit_in_bytes", "3221225472"), 0, gib, "cgroup",
		},
	} {
		bytes, limit, err := mustLoad(t, c.root, everyCPU).Room(c.node)
		if want := max(c.bytes-c.bytes/256-16<<20, 0); err != nil || bytes != want || !strings.Contains(limit, c.limit) {
			t.Errorf("%s: %d by %q, %v; want %d by %q", name, bytes, limit, err, want, c.limit)
		}
	}
	_, _, err := mustLoad(t, with(v2(), step+"memory.max", "plenty"), everyCPU).Room(0)
	wantError(t, err, step+"memory.max")
}

func TestThreadRoom(t *testing.T) {
	const job = "sys/fs/cgroup/batch/job/"
	limited := func(most, now string) fstest.MapFS {
		root := with(fixture(t, "two-sockets", "cgroup-v2"), job+"step/pids.max", "1000")
		return with(with(root, job+"pids.max", most), job+"pids.current", now)
	}
	for want, root := range map[int]fstest.MapFS{
		math.MaxInt: fixture(t, "two-sockets", "cgroup-v2"),
		1000:        limited("max", "30"),
		70:          limited("100", "30"),
		0:           limited("10", "30"),
	} {
		if got := mustLoad(t, root, everyCPU).cgroups.ThreadRoom(); got != want {
			t.Errorf("room for %d threads, want %d", got, want)
		}
	}
}

func TestCPUQuota(t *testing.T) {
	for want, root := range map[float64]fstest.MapFS{
		2.5: fixture(t, "two-sockets", "cgroup-v2"),
		4:   with(fixture(t, "two-sockets", "cgroup-v2"), "sys/fs/cgroup/batch/job/step/cpu.max", "max 100000"),
		1.5: fixture(t, "two-sockets", "cgroup-v1"),
		0:   with(fixture(t, "two-sockets", "cgroup-v1"), "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1"),
	} {
		if got := mustLoad(t, root, everyCPU).cgroups.CPUQuota(); got != want {
			t.Errorf("quota %v, want %v", got, want)
		}
	}
}
