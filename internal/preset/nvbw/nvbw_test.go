package nvbw

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

// The golden file has one cell of each case on four GPUs, of which the last has no peers.
func TestNVBWTransfers(t *testing.T) {
	linked := transfer.GPU{SMs: 20, Peers: []bool{true, true, true, false}}
	m := planner{[]transfer.GPU{linked, linked, linked, {SMs: 10, Peers: []bool{false, false, false, true}}}, 8 << 20}
	var text strings.Builder
	for i, c := range testCases() {
		fmt.Fprintf(&text, "%d %s\n", i, c.name)
		for _, table := range c.tables {
			fmt.Fprintf(&text, "\t%s %s\n", table.title, table.suffix)
		}
		cell := c.cell(m, 0, 1)
		if cell.chain != nil {
			fmt.Fprintf(&text, "\tGPU %d chases %s\n", cell.chaser, cell.chain)
		} else {
			fmt.Fprintf(&text, "\t%s\n", transfer.Test{Transfers: cell.transfers})
		}
		if cell.unreachable != nil {
			fmt.Fprintf(&text, "\twithout %s\n", transfer.Test{Transfers: cell.unreachable})
		}
		if absent := c.cell(m, 0, 3).absent; absent != "" {
			fmt.Fprintf(&text, "\tnot for GPU 3: %s\n", absent)
		}
	}
	want, err := os.ReadFile("testdata/cases.txt")
	if got := strings.ReplaceAll(text.String(), " \n", "\n"); err != nil || got != string(want) {
		t.Errorf("the cases differ from testdata/cases.txt (%v):\n%s", err, got)
	}
}

func TestNVBWFigures(t *testing.T) {
	k := result.Known
	shared := result.Test{
		AggregateGBps: k(1), Executors: []result.Executor{{Transfers: []int{0, 1}, GBps: k(2)}},
		Transfers: []result.Transfer{{GBps: k(30), ExecutorGBps: k(2)}, {GBps: k(400), ExecutorGBps: k(2)}},
	}
	apart := result.Test{
		AggregateGBps: k(1), Executors: []result.Executor{{Transfers: []int{1}}, {Transfers: []int{0}}},
		Transfers: []result.Transfer{{GBps: k(31), ExecutorGBps: k(3)}, {GBps: k(401), ExecutorGBps: k(40)}},
	}
	cases := testCases()
	for _, c := range []struct {
		index int
		test  result.Test
		want  string
	}{{2, shared, "30"}, {6, apart, "3 40 43"}, {12, apart, "1"}, {14, shared, "2"}, {24, apart, "3"}} {
		var got []string
		for _, table := range cases[c.index].tables {
			got = append(got, table.figure(c.test).Text("%.0f"))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %v, want %s", cases[c.index].name, got, c.want)
		}
	}
}

func TestCaseHints(t *testing.T) {
	for word, want := range map[string]string{
		"host_to_devise_memcpy_ce": "did you mean host_to_device_memcpy_ce?",
		"device_to_host_sm":        "did you mean device_to_host_memcpy_sm?",
		"DEVICE_LOCAL_COPY":        "did you mean device_local_copy?",
		"35":                       "the indices go from 0 to 34",
		"x":                        "nvbw --list names them",
		"multinode_bisect":         "nvbw has only the cases for one node",
	} {
		if got := caseHint(word, testCases()); got != want {
			t.Errorf("%s: got %q, want %q", word, got, want)
		}
	}
}

func TestRespell(t *testing.T) {
	for line, want := range map[string]string{
		"nvbw -t 0 device_local_copy -b 64 -i 5":           "nvbw --case=0 --case=device_local_copy 64M --num-iterations=5",
		"--simulate x nvbw -p a b -s -j -m --dry-run":      "--simulate x nvbw --case-prefix=a --case-prefix=b --always-validate=-1 --format=json --dry-run",
		"nvbw --bufferSize=8 --loopCount 4 -i2 -v":         "nvbw 8M --loop-count=4 --num-iterations=2 --show-details=1",
		"nvbw --testcase=1 2 -l":                           "nvbw --case=1 --case=2 --list=1",
		"nvbw -i 2 64M --list=0":                           "nvbw --num-iterations=2 64M --list=0",
		"nvbw -t -b -d -- -l":                              "nvbw --case -b --disable-affinity=1 -- -l",
		"nvbw -sv -mdb64 -ji 2 -st 0 1":                    "nvbw --always-validate=-1 --show-details=1 --disable-affinity=1 64M --format=json --num-iterations=2 --always-validate=-1 --case=0 --case=1",
		"nvbw --buf=8 --testS 2 --testcaseP a --perf --he": "nvbw 8M --num-iterations=2 --case-prefix=a --perf-formatter=1 --help",
		"nvbw --test 1 --l -sx - --always-validate -1":     "nvbw --test 1 --l -sx - --always-validate -1",
		"p2p -t 0": "p2p -t 0",
	} {
		if got := strings.Join(TranslateOptions(strings.Fields(line)), " "); got != want {
			t.Errorf("%s:\n got %s\nwant %s", line, got, want)
		}
	}
}

func TestOurFlagsAreNotTakenForAbbreviations(t *testing.T) {
	for _, group := range append(settings.Common(), Preset().Group()) {
		for _, d := range group.Describe() {
			if flag := "--" + d.Flag() + "=1"; TranslateOptions([]string{presetName, flag})[1] != flag {
				t.Errorf("%s is respelled", flag)
			}
		}
	}
}
