package host

import (
	"os"
	"reflect"
	"strings"
	"testing"
)

// staff assigns tasks on the given nodes of a machine whose node n has CPUs 10n+2 and 10n.
func staff(t *testing.T, procs int, quota float64, nodes ...int) (*placement, [][]int) {
	t.Helper()
	var tasks []Task
	for _, node := range nodes {
		tasks = append(tasks, Task{Node: node})
	}
	s := &placement{threads: len(tasks), cpus: 4, procs: procs, quota: quota}
	cpus, err := s.assign(tasks, func(node int) ([]int, error) { return []int{10*node + 2, 10 * node}, nil })
	if err != nil {
		t.Fatal(err)
	}
	return s, cpus
}

func TestAssign(t *testing.T) {
	_, got := staff(t, 8, 0, 1, 3, AnyNode, 1, 1, 3)
	if want := [][]int{{12}, {32}, nil, {10}, {12}, {30}}; !reflect.DeepEqual(got, want) {
		t.Errorf("CPUs %v, want %v", got, want)
	}
}

func TestThreadsBeyondTheCgroupAreRefused(t *testing.T) {
	if err := checkThreadRoom(40, threadLimit{"the cgroup's pids.max", func(int) int { return 30 }}); err == nil || !strings.Contains(err.Error(), "needs 40 CPU threads, and the cgroup's pids.max leaves room for 30") {
		t.Errorf("the error is %v", err)
	}
	room := 0
	if err := checkThreadRoom(40, threadLimit{"", func(int) int { room += 20; return room }}); err != nil {
		t.Errorf("as earlier threads end: %v", err)
	}
}

func TestAUsersThreadsAreCounted(t *testing.T) {
	if own, none := threadsOf(os.Geteuid()), threadsOf(-1); own < 1 || none != 0 {
		t.Errorf("this user has %d threads, and one who does not exist has %d", own, none)
	}
}

func TestCrowding(t *testing.T) {
	for _, c := range []struct {
		procs   int
		quota   float64
		nodes   []int
		spin    bool
		crowded string
	}{
		{6, 4, []int{1, 1, 3, 3}, true, ""},
		{8, 0, []int{1, 3, 3, 3}, false, "NUMA node 3 has more threads (3) than CPUs that this process may use (2)"},
		{8, 0, []int{1, 1, 3, 3, AnyNode}, false, "more threads (5) than CPUs that this process may use (4)"},
		{8, 1.5, []int{1, 3}, false, "CPU quota allows (1.5 CPUs)"},
		{3, 0, []int{1, 3}, false, "GOMAXPROCS is 3 where the threads need 4"},
		{1, 0, []int{AnyNode}, false, ""},
	} {
		s, _ := staff(t, c.procs, c.quota, c.nodes...)
		if got := s.crowded(); s.canSpin() != c.spin || (got == "") != (c.crowded == "") || !strings.Contains(got, c.crowded) {
			t.Errorf("%+v: spinning is %v, and crowded %q", c, s.canSpin(), got)
		}
	}
}
