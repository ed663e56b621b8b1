package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/cli"
	"github.com/go-transferbench/transferbench/internal/result"
)

// An oddHost has two H100 with a NIC each, on two sockets whose link is far slower than PCIe.
type oddHost struct {
	// nodes are the profile's, and near has the ID of the node of each GPU and its NIC.
	nodes []string
	near  [2]int
	// unsaid makes the machine report node -1 for the GPUs.
	unsaid bool
	faults string
}

var twoSockets = []string{`"id": 0, "cpus": "0-7"`, `"id": 1, "socket": 1, "cpus": "8-15"`}

// simulate returns the flags for the machine.
func (h oddHost) simulate(t *testing.T) string {
	var machine map[string]any
	check(t, json.Unmarshal([]byte(readFile(t, "../../internal/sim/profile/builtin/hgx-h100.json")), &machine))
	gpus, nics := machine["gpus"].([]any)[:2], machine["adapters"].([]any)[:2]
	for i, node := range h.near {
		gpu := gpus[i].(map[string]any)
		gpu["node"], nics[i].(map[string]any)["node"] = node, node
		if h.unsaid {
			gpu["reported_node"] = -1
		}
	}
	machine["gpus"], machine["adapters"] = gpus, nics
	machine["nodes"] = json.RawMessage("[{" + strings.Join(h.nodes, "}, {") + "}]")
	machine["host"].(map[string]any)["socket_link"] = map[string]int{"one_way_gbps": 20, "both_ways_gbps": 16}
	machine["nvswitch"].(map[string]any)["machines"] = 2
	text, err := json.Marshal(machine)
	check(t, err)
	file := filepath.Join(t.TempDir(), "odd.json")
	check(t, os.WriteFile(file, text, 0o644))
	flags := "--simulate " + file
	for fault := range strings.FieldsSeq(h.faults) {
		flags += " --fault " + fault
	}
	return flags
}

// manyNodes has 38 nodes, of which 0 and 8 have CPUs, and 1 and 9 are the GPUs' memory.
func manyNodes() oddHost {
	h := oddHost{near: [2]int{0, 8}}
	special := map[int]string{0: `, "cpus": "0-7"`, 1: `, "memory_of_gpu": 0`, 8: `, "socket": 1, "cpus": "8-15"`, 9: `, "memory_of_gpu": 1`}
	for id := range 38 {
		h.nodes = append(h.nodes, fmt.Sprintf(`"id": %d%s`, id, special[id]))
	}
	return h
}

var (
	// fromFour has nodes 4 to 7. The first has no memory, and is GPU 0's.
	fromFour = oddHost{near: [2]int{4, 7}, nodes: []string{
		`"id": 4, "cpus": "0-3", "no_memory": true`, `"id": 5, "cpus": "4-7"`, `"id": 6, "socket": 1, "cpus": "8-11"`, `"id": 7, "socket": 1, "cpus": "12-15"`,
	}}
	nodeUnsaid   = oddHost{nodes: twoSockets, near: [2]int{0, 1}, unsaid: true}
	oneNode      = oddHost{nodes: twoSockets[:1], unsaid: true}
	socketBarred = oddHost{nodes: twoSockets, near: [2]int{0, 1}, faults: "barred-cpus:C0 barred-mem:C0"}
	cpusBarred   = oddHost{nodes: twoSockets, near: [2]int{0, 1}, faults: "barred-cpus:C0"}
	memoryBarred = oddHost{nodes: twoSockets, near: [2]int{0, 1}, faults: "barred-mem:C0"}
)

// byNode lists the presets that have a row or a column for each node. The others choose their host memory.
var byNode = []string{"p2p", "p2p_rr", "scaling", "chase", "sweep", "rsweep"}

// onGPUsAlone matches the presets that use no host memory, and so need not meet every odd host.
var onGPUsAlone = regexp.MustCompile(`^(g2g|a2a$|a2asweep|rings|pod|one2all|rwrite|pcopy|schmoo|hbm|empty|wallclock|(gfx|bma|tdm)sweep|relu|avgpool|b?gemm|sol)`)

func runOdd(t *testing.T, p cli.Command, machine string) (doc result.Document, stdout, stderr string, code int) {
	t.Helper()
	arguments := cmp.Or(map[string]string{"cmdline": "4K 1 1 P0 G0 G0", "dryrun": "4K 1 1 P0 G0 G0"}[p.Name], presetArguments[p.Name], "16K")
	if p.Name == "nica2a" || strings.HasPrefix(p.Name, "pod") {
		arguments += " --ranks 2"
	}
	stdout, stderr, code = runLine(t, strings.Join([]string{smallSettings, "SWEEP_FILE=/dev/null USE_CPU_MEM=1 USE_CPU_SRC_MEM=1", p.Name, arguments, "--format json", machine}, " "), false)
	check(t, json.Unmarshal([]byte(stdout), &doc))
	return doc, stdout, stderr, code
}

func TestEveryPresetOnOddHosts(t *testing.T) {
	for name, c := range map[string]struct {
		oddHost
		// usable has the IDs of the nodes that may hold rank 0's buffers. Says matches what a preset of byNode tells of the others.
		usable []int
		says   string
	}{
		"38 nodes":      {manyNodes(), []int{0, 8}, "leaves out 36 NUMA nodes without CPUs, which TB_SHOW_ALL_NUMA=1 includes"},
		"nodes 4 to 7":  {fromFour, []int{5, 6, 7}, "NUMA node 4 has no memory"},
		"GPUs on -1":    {nodeUnsaid, []int{0, 1}, ""},
		"socket barred": {socketBarred, []int{1}, `no CPU and no memory of the kernel's NUMA nodes \[0\], so they are left out, and C0 is node 1`},
		"CPUs barred":   {cpusBarred, []int{0, 1}, ""},
	} {
		machine := c.simulate(t)
		for _, p := range cli.Commands() {
			if p.Offline != nil || p.Listing || p.Name == "healthcheck" || name != "socket barred" && onGPUsAlone.MatchString(p.Name) {
				continue
			}
			t.Run(name+"/"+p.Name, func(t *testing.T) {
				t.Parallel()
				doc, stdout, stderr, code := runOdd(t, p, machine)
				checkRun(t, p, "", stdout, stderr, code)
				perNode := slices.Contains(byNode, p.Name)
				if perNode && !regexp.MustCompile(c.says).MatchString(stdout) {
					t.Errorf("nothing says %q:\n%s", c.says, stderr)
				}
				for _, test := range doc.Tests {
					if !perNode && strings.Contains(test.Reason, "NUMA node") {
						t.Errorf("%s was skipped, though there is usable memory: %s", test.Line, test.Reason)
					}
					for _, each := range test.Transfers {
						for _, buffer := range each.Buffers {
							if node, onHost := buffer.Node.Value(); onHost && !strings.HasPrefix(buffer.Mem.String(), "R1") && !slices.Contains(c.usable, int(node)) {
								t.Errorf("%s has %s on node %g", test.Line, buffer.Mem, node)
							}
						}
					}
				}
			})
		}
	}
}

// The link between sockets is no fault of a GPU or a NIC, and must not hide one either.
func TestHealthOfOddHosts(t *testing.T) {
	const otherSocket, untried = "could not be judged: it was slow, but its host memory lay on another socket", "the memory of some sockets was not tried"
	unsaidAndBarred := socketBarred
	unsaidAndBarred.unsaid = true
	for name, c := range map[string]struct {
		oddHost
		arguments      string
		code           int
		findings, says string
	}{
		"38 nodes":                    {oddHost: manyNodes()},
		"38 nodes, all shown":         {oddHost: manyNodes(), arguments: "--tb-show-all-numa"},
		"nodes 4 to 7":                {oddHost: fromFour, arguments: "--ranks 2"},
		"nodes 4 to 7, slow link":     {fromFour, "--fault slow-host:G0=0.3", 2, "G0 slow", ""},
		"nodes 4 to 7, wrong data":    {fromFour, "--fault corrupt:C1-G0", 3, "C1-G0 corrupt", ""},
		"one node":                    {oddHost: oneNode},
		"GPUs on -1":                  {oddHost: nodeUnsaid},
		"GPUs on -1, slow link":       {nodeUnsaid, "--fault slow-host:G1=0.3", 2, "G1 slow", ""},
		"GPUs on -1, socket barred":   {unsaidAndBarred, "", 1, "", untried},
		"CPUs barred":                 {oddHost: cpusBarred},
		"memory barred":               {memoryBarred, "", 1, "", "G0 host to GPU .*" + otherSocket},
		"socket barred":               {socketBarred, "", 1, "", "G0 host to GPU .*" + otherSocket},
		"socket barred, other is bad": {socketBarred, "--fault slow-host:G1=0.3", 2, "G1 slow", otherSocket},
		"socket barred on one rank":   {socketBarred, "--ranks 3", 1, "", otherSocket},
		"socket barred, a NIC is bad": {socketBarred, "--ranks 4 --fault slow-nic:R2I0=0.3", 2, "R2I0 slow", otherSocket},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			doc, code := checkHealth(t, strings.TrimPrefix(c.simulate(t), "--simulate "), c.arguments)
			if said := strings.Join(doc.Errors, "\n"); code != c.code || findingsOf(doc) != c.findings || !regexp.MustCompile(c.says).MatchString(said) {
				t.Errorf("exit code %d with the findings %q, want %d with %q and %q:\n%s", code, findingsOf(doc), c.code, c.findings, c.says, said)
			}
		})
	}
}

func TestEveryPresetWithTooLittleHostMemory(t *testing.T) {
	const memory = `, "memory": {"gib": 0.001, "read_gbps": 250, "write_gbps": 220, "copy_gbps": 115}`
	machine := oddHost{nodes: []string{twoSockets[0] + memory, twoSockets[1] + memory}, near: [2]int{0, 1}}.simulate(t)
	for _, line := range []string{
		"p2p", "p2p_rr", "scaling", "chase", "sweep", "rsweep", "nvbw", "smoketest", "healthcheck", "overlap --load relu",
		"nicp2p --use-cpu-src-mem --use-cpu-dst-mem", "nicrings --use-cpu-mem", "nica2a --use-cpu-mem --ranks 2", "a2a_n --transport tcp --ranks 2",
	} {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			name, flags, _ := strings.Cut(line, " ")
			stdout, stderr, _ := runLine(t, strings.Join([]string{smallSettings, "SWEEP_FILE=/dev/null", name, "16M", flags, "--format json", machine}, " "), false)
			wantPrinted(t, stderr, `too little memory on \S+: the (test|chain) needs \d+ bytes, and \d+ are free \(the free memory of NUMA node \d\)`)
			wantJSON(t, stdout, "verdict", "incomplete")
			wantJSON(t, stdout, "findings.len", "0")
		})
	}
}
