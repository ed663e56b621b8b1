package collective

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/preset/shared"
	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

var (
	showMinOnly = settings.NewSwitch("SHOW_MIN_ONLY", "1", "Show only the slowest GPU, not the fastest too")
	useSpray    = settings.NewSwitch("USE_SPRAY", "0", "Give each GPU one transfer with all its targets").
			WithDetail("Its blocks and its bandwidth are multiplied by the number of targets.")
	verbose = settings.NewSwitch("VERBOSE", "0", shared.ShowDetails.Help)
)

// A2ASweep is the preset a2asweep.
func A2ASweep() command.Command {
	counts := shared.SubExecutorCounts.WithDefault("4,8,12,16,24,32")
	counts.Aliases = []string{"NUM_CUS"}
	return command.Command{
		Name: "a2asweep", Summary: "Find the best kernel shape for a2a",
		Example: "a2asweep 64M --num-sub-execs 8,16 --unrolls 2,4,8", Title: "AllToAll Sweep",
		Settings: append(allToAllSettings(),
			shared.BlockSizes.WithDefault("256"), counts, shared.Unrolls.WithDefault("1,2,3,4,6,8"), showMinOnly, useSpray, verbose, shared.KernelsOnly),
		OwnCSV: true, Columns: []string{"BlockSize", "CUs", "Unroll", "MinBW(GB/s)", "MaxBW(GB/s)", "Bytes", "Remarks"},
		Run: runAllToAllSweep,
	}
}

// pairSweep is one run of a2asweep.
type pairSweep struct {
	*runner.Runner
	plan  allToAll
	notes text.Footnotes
	// details is what VERBOSE adds after the tables.
	details strings.Builder
	// best is the shape whose slowest GPU was fastest.
	best struct {
		threads, unroll, blocks int
		rate                    result.Number
	}
}

func runAllToAllSweep(r *runner.Runner) error {
	a, err := newAllToAll(r, "a2asweep", shared.GPUsByRank)
	if err != nil {
		return err
	}
	if useSpray.Get(r.Settings) && a.mode.writes > 1 {
		return a2aMode.Reject(r.Settings, "a mode with at most one destination, since "+useSpray.Name+" is on")
	}
	shared.WarnIfSwept(r, settings.BlockSize)
	shared.WarnIfSwept(r, settings.Unroll)
	s := &pairSweep{Runner: r, plan: a}
	r.Expect(len(shared.BlockSizes.Get(r.Settings)) * len(shared.SubExecutorCounts.Get(r.Settings)) * len(shared.Unrolls.Get(r.Settings)))
	r.Printf("GPU-GFX All-To-All Sweep benchmark:\n===================================\n"+
		"- Copying %d bytes for each pair of GPUs\n- All numbers are the GB/s of one GPU's executor\n\n", r.Options.Bytes)
	for _, r.Options.Kernel.Threads = range shared.BlockSizes.Get(r.Settings) {
		s.table()
	}
	r.Printf("%s%s", &s.notes, &s.details)
	if best := s.best; best.threads > 0 {
		r.Printf("Highest bandwidth of the slowest GPU: %s GB/s, with %s=%d %s=%d %s=%d\n", best.rate.Text("%.2f"),
			settings.BlockSize.Name, best.threads, settings.Unroll.Name, best.unroll, blocksPerTransfer.Name, best.blocks)
	}
	return nil
}

// table runs one block size, and prints each row as it finishes.
func (s *pairSweep) table() {
	bounds := []string{"Min", "Max"}
	if showMinOnly.Get(s.Settings) {
		bounds = bounds[:1]
	}
	heading := `#CUs\Unroll`
	for _, unroll := range shared.Unrolls.Get(s.Settings) {
		for _, bound := range bounds {
			heading += fmt.Sprintf(" %3d(%s)", unroll, bound)
		}
	}
	s.Printf("Blocksize: %d\n%s\n", s.Options.Kernel.Threads, heading)
	for blocks := range shared.UntilStopped(s.Runner, slices.Values(shared.SubExecutorCounts.Get(s.Settings))) {
		s.plan.copier.Method.SubExecutors = blocks
		row := fmt.Sprintf("%11d", blocks)
		for _, s.Options.Kernel.Unroll = range shared.Unrolls.Get(s.Settings) {
			for _, cell := range s.cells(blocks)[:len(bounds)] {
				row += fmt.Sprintf(" %8s", cell)
			}
		}
		s.Print(row + "\n")
	}
	s.Print("\n")
}

// cells runs the test of the current shape, and returns the rates of its slowest and its fastest executor.
func (s *pairSweep) cells(blocks int) []string {
	threads, unroll := s.Options.Kernel.Threads, s.Options.Kernel.Unroll
	transfers, pairs := s.transfers()
	test, records := shared.RunTogether(s.Runner, transfers,
		shared.Labels([]string{settings.BlockSize.Name, blocksPerTransfer.Name, settings.Unroll.Name}, threads, blocks, unroll))
	s.notes.Add(result.Test{Transfers: records})
	var rates []result.Number
	missed := false
	for i, t := range records {
		if shared.MissedLink(pairs[i], t) {
			missed = true
			s.notes.Note(shared.NoLinkCrossed+", so its cells are not all-to-all bandwidth, and none is the best", t.Route())
		}
		if t.Status != result.Skipped {
			targets := transfers[i].SubExecutors / blocks
			rates = append(rates, t.ExecutorGBps.Times(float64(targets)))
		}
	}
	stats := shared.SummariseAll(rates)
	migrated := slices.ContainsFunc(records, func(t result.Transfer) bool { return t.Migrated })
	if stats.Min.Above(s.best.rate) && !migrated && !missed {
		s.best.threads, s.best.unroll, s.best.blocks, s.best.rate = threads, unroll, blocks, stats.Min
	}
	remarks := result.Remarks(records...)
	if missed {
		remarks = shared.JoinRemarks(shared.NoLinkCrossed, remarks)
	}
	s.Rows(append(shared.Itoas(threads, blocks, unroll),
		stats.Min.Cell("%.2f"), stats.Max.Cell("%.2f"), fmt.Sprint(s.Options.Bytes), remarks))
	if verbose.Get(s.Settings) && test.Transfers != nil {
		fmt.Fprintf(&s.details, "BlockSize: %d SubExecs: %d Unroll: %d\n%s\n", threads, blocks, unroll, s.Detail(test))
	}
	return []string{test.Cell("%.2f", stats.Min), test.Cell("%.2f", stats.Max)}
}

// transfers returns a transfer for each pair, and the pair of each. A spray joins the transfers of each executor
// that the machine can run, and stands for a pair of different GPUs if it has one.
func (s *pairSweep) transfers() ([]transfer.Transfer, []shared.Pair) {
	var (
		sprays, singles         []transfer.Transfer
		sprayPairs, singlePairs []shared.Pair
	)
	for _, p := range s.plan.pairs {
		t := s.plan.transfer(p)
		switch i := slices.IndexFunc(sprays, func(spray transfer.Transfer) bool { return spray.Exe == t.Exe }); {
		case !useSpray.Get(s.Settings) || shared.Refuses(s.Runner, t):
			singles, singlePairs = append(singles, t), append(singlePairs, p)
		case i < 0:
			sprays, sprayPairs = append(sprays, t), append(sprayPairs, p)
		default:
			spray := &sprays[i]
			spray.Src, spray.Dst = append(spray.Src, t.Src...), append(spray.Dst, t.Dst...)
			spray.SubExecutors += t.SubExecutors
			if p.From != p.To {
				sprayPairs[i] = p
			}
		}
	}
	return append(sprays, singles...), append(sprayPairs, singlePairs...)
}
