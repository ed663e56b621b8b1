package sweep

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/internal/preset/shared"
	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

// A fanOut is one GPU with its peers. Its tables have a test for every set of those peers.
type fanOut struct {
	*runner.Runner
	root  int
	peers []int
	// fewest and most bound the peers in a test.
	fewest, most int
}

// fanOutSettings lists what newFanOut reads.
func fanOutSettings(blocks string) []settings.Any {
	return []settings.Any{
		shared.ExecutingGPU.WithHelp("The GPU whose peers are tested"),
		minTransfers.WithHelp("Fewest peers in a test"), maxTransfers.WithDefault("0").WithHelp("Most peers in a test; 0 is all"),
		shared.NumGPUs, gpuBlocks(blocks),
	}
}

// newFanOut tells the runner to expect so many tables.
func newFanOut(r *runner.Runner, preset string, tables int) (fanOut, error) {
	f := fanOut{Runner: r}
	gpus, err := shared.RequireGPUs(r)
	if err == nil {
		err = shared.RequireTwoGPUs(r, preset, len(gpus))
	}
	if err != nil {
		return f, err
	}
	if f.root, err = shared.ChosenGPU(r, shared.ExecutingGPU, len(gpus)); err != nil {
		return f, err
	}
	f.peers = slices.Delete(shared.UpTo(len(gpus)), f.root, f.root+1)
	if f.fewest, f.most, err = setSizes(r, len(f.peers), "peers"); err == nil {
		r.Expect(tables * countSubsets(len(f.peers), f.fewest, f.most))
	}
	return f, err
}

// table runs the transfers for each set of peers, and prints each row as it finishes.
func (f fanOut) table(name string, transferFor func(peer int) transfer.Transfer) {
	var heading strings.Builder
	for _, peer := range f.peers {
		fmt.Fprintf(&heading, "   GPU %-6d", peer)
	}
	f.Printf("%s\n%s\n", strings.TrimRight(heading.String(), " "), strings.Repeat("-", heading.Len()))
	var notes text.Footnotes
	for set := range shared.UntilStopped(f.Runner, subsets(len(f.peers), f.fewest, f.most, byBitMask)) {
		f.row(name, set, transferFor, &notes)
	}
	f.Printf("%s\n", &notes)
}

// row runs one test. Set holds positions in peers.
func (f fanOut) row(table string, set []int, transferFor func(peer int) transfer.Transfer, notes *text.Footnotes) {
	var (
		c      runner.Case
		names  []string
		routes string
	)
	for _, column := range set {
		t := transferFor(f.peers[column])
		t.SubExecutors = shared.GPUSubExecutors.Get(f.Settings)
		c.Test.Transfers = append(c.Test.Transfers, t)
		names = append(names, result.Device{GPU: true, Index: f.peers[column]}.String())
		routes += fmt.Sprintf(" (%s %s %s)", transfer.OneRank.End(t.Src), t.Exe, transfer.OneRank.End(t.Dst))
	}
	c.Skip = shared.IdleLinkReason(f.Runner, c.Test)
	c.Labels = map[string]string{"table": table, "peers": strings.Join(names, " ")}
	test := f.Run(c)
	if test.Status == result.Skipped {
		// The reason lies with one peer, and says nothing of the others' routes.
		notes.AddAs(strings.Join(names, "+"), test)
	} else {
		notes.Add(test)
	}
	cells := make([]string, len(f.peers))
	for i, column := range set {
		cells[column] = result.Cell("%.3f", test.Transfers[i].GBps, test.Transfers[i])
	}
	var line strings.Builder
	for _, cell := range cells {
		fmt.Fprintf(&line, "  %8s   ", cell)
	}
	f.Printf("%s %d %d%s\n", &line, len(set), shared.GPUSubExecutors.Get(f.Settings), routes)
}
