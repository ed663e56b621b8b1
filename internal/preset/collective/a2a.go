// Package collective has the presets in which all GPUs copy at once: all-to-all and rings.
package collective

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/limits"
	"github.com/go-transferbench/transferbench/internal/preset/network"
	"github.com/go-transferbench/transferbench/internal/preset/shared"
	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

var (
	a2aDirect = settings.NewSwitch("A2A_DIRECT", "1", "Only pairs one hop apart; it has no effect").
			WithDetail("The filter is for AMD's links. Every pair is kept.")
	a2aMode = settings.Setting[bufferCounts]{
		Name: "A2A_MODE", Default: "0",
		Type: settings.Type[bufferCounts]{
			Range: fmt.Sprintf("0, 1, 2, or s:d with each from 0 to %d and not both 0", limits.MaxEnds), Parse: parseBufferCounts,
		},
		Help:   "Copy (0), only read (1) or only write (2)",
		Detail: "s:d reads s buffers on the source GPU, and writes one on the destination and d - 1 on the source.",
	}
	rankResults = settings.Setting[int]{
		Name: "NUM_RESULTS", Type: settings.Int(0, settings.Unbounded), Unset: "1 with several ranks",
		Help:   "Highest and lowest ranks to show beside each mean",
		Detail: "It is at most half the ranks.",
	}
)

// bufferCounts counts the buffers that a transfer reads and writes.
type bufferCounts struct{ reads, writes int }

var plainCopy = bufferCounts{1, 1}

func parseBufferCounts(text string) (bufferCounts, bool) {
	before, after, found := strings.Cut(text, ":")
	if !found {
		mode, ok := map[string]bufferCounts{"0": plainCopy, "1": {1, 0}, "2": {0, 1}}[text]
		return mode, ok
	}
	count := settings.Int(0, limits.MaxEnds)
	reads, readsOK := count.Parse(before)
	writes, writesOK := count.Parse(after)
	return bufferCounts{reads, writes}, readsOK && writesOK && reads+writes > 0
}

// allToAllSettings are what [newAllToAll] reads.
func allToAllSettings() []settings.Any {
	return []settings.Any{
		a2aDirect, shared.A2ALocal, a2aMode, shared.MemType, shared.FineGrain, shared.NumGPUs, shared.RemoteRead, settings.SingleStream.Fixed("1"), shared.ReadSources,
	}
}

// A2A is the preset a2a.
func A2A() command.Command {
	return command.Command{
		Name: "a2a", Summary: "Copy from every GPU to every other, all at once",
		Example: "a2a 64M --num-sub-exec 16", Title: "AllToAll", SpansRanks: true,
		Settings:  append(allToAllSettings(), blocksPerTransfer, useDMAExecutor, shared.UseGPUDMA, shared.ShowDetails, shared.QueuePairs, rankResults),
		Arguments: []settings.Any{blocksPerTransfer},
		Run:       runAllToAll,
	}
}

// allToAll is the transfers of an all-to-all within each of some groups of GPUs.
type allToAll struct {
	copier shared.GPUCopier
	mode   bufferCounts
	groups [][]int
	pairs  []shared.Pair
}

func newAllToAll(r *runner.Runner, preset string, group func(r *runner.Runner, perRank int) ([][]int, error)) (allToAll, error) {
	c, err := shared.NewGPUCopier(r)
	if err != nil {
		return allToAll{}, err
	}
	a := allToAll{copier: c, mode: a2aMode.Get(r.Settings)}
	if a.groups, err = group(r, c.PerRank); err != nil {
		return a, err
	}
	for _, gpus := range a.groups {
		a.pairs = append(a.pairs, shared.AllPairs(gpus, shared.A2ALocal.Get(r.Settings))...)
	}
	if a.pairs == nil {
		return a, fmt.Errorf("%w; %s=1 copies within it", shared.RequireTwoGPUs(r, preset, 1), shared.A2ALocal.Name)
	}
	several := slices.ContainsFunc(a.pairs, func(p shared.Pair) bool { return p.From != p.To })
	if a2aDirect.Given(r.Settings) {
		r.Warn(a2aDirect.Name + " is for AMD hardware and has no effect here: every pair is kept")
	}
	if several && a.mode.writes == 0 && !a.copier.Remote {
		r.Warn(fmt.Sprintf("each GPU only reads its own memory, so no link is crossed; %s=1 reads from the peers", shared.RemoteRead.Name))
	}
	if several && a.mode == (bufferCounts{0, 1}) && a.copier.Remote {
		r.Warn(fmt.Sprintf("each GPU only writes its own memory, so no link is crossed; %s=0 writes to the peers", shared.RemoteRead.Name))
	}
	return a, nil
}

func (a allToAll) transfer(p shared.Pair) transfer.Transfer {
	t := a.copier.Copy(p)
	t.Src, t.Dst = a.copier.Buffers(p.From, a.mode.reads), append(t.Dst, a.copier.Buffers(p.From, a.mode.writes)...)[:a.mode.writes]
	return t
}

// run runs all groups in one test, each with a ring through its NICs if QueuePairs asks for that.
func (a allToAll) run(r *runner.Runner, title string) (*shared.Exchange, error) {
	a.copier.Method.SubExecutors = blocksPerTransfer.Get(r.Settings)
	switch {
	case a.mode == plainCopy:
		a.copier.Method.Exe = shared.GPUExecutor(r, useDMAExecutor, shared.UseGPUDMA)
	case shared.GPUExecutor(r, useDMAExecutor) == transfer.CopyEngine:
		return nil, a2aMode.Reject(r.Settings, "0 for the copy engine")
	case shared.UseGPUDMA.Get(r.Settings):
		r.Warn(fmt.Sprintf("%s is ignored unless %s is 0", shared.UseGPUDMA.Name, a2aMode.Name))
	}
	beside, err := network.NICTransfers(r, a.copier, slices.Concat(shared.Map(a.groups, shared.RingPairs)...), false)
	if err != nil {
		return nil, err
	}
	printTitle(r, a.copier, title, fmt.Sprintf("[%d Read(s) %d Write(s)] ", a.mode.reads, a.mode.writes))
	e := shared.RunExchange(r, shared.TransferSet{Pairs: a.pairs, TransferOf: a.transfer}, beside)
	if !shared.A2ALocal.Get(r.Settings) {
		shared.SkipDiagonal(r, r.Machine.NumRanks()*a.copier.PerRank, shared.A2ALocal.Name+" is off", a.transfer)
	}
	return e, nil
}

func runAllToAll(r *runner.Runner) error {
	a, err := newAllToAll(r, "a2a", shared.GPUsByRank)
	if err != nil {
		return err
	}
	half := r.Machine.NumRanks() / 2
	extremes := rankResults.Or(r.Settings, min(half, 1))
	if extremes > half && half > 0 {
		return rankResults.Reject(r.Settings, fmt.Sprintf("at most %d, half the ranks", half))
	} else if extremes > half {
		extremes = 0
		r.Warn(rankResults.Name + " has no effect: this run has one rank")
	}
	e, err := a.run(r, "All-To-All")
	if err != nil {
		return err
	}
	matrices := shared.Map(a.groups, e.RateMatrix)
	r.Print(meansOverRanks(e, matrices, extremes, r.Style()) + e.Notes.String())
	e.PrintTotals(r, "GPU", matrices...)
	return nil
}

// meansOverRanks returns the table of a2a, whose cells are means over the rate matrices of the ranks.
// Above and below each are so many of the highest and the lowest, with their ranks.
func meansOverRanks(e *shared.Exchange, matrices []shared.RateMatrix, extremes int, style text.Style) string {
	table, gpus := text.Table{Borders: style.Borders}, len(matrices[0])-1
	names := shared.Map(shared.UpTo(gpus), func(gpu int) string { return result.Device{GPU: true, Index: gpu}.Name() })
	headings := slices.Concat(names, e.TotalHeadings())
	width := 1 + min(extremes, 1)
	row := func(label string, cells ...[2]string) {
		line := []string{label}
		for _, cell := range cells {
			line = append(line, cell[:width]...)
		}
		table.Row(line...)
	}
	for column := range headings {
		if extremes > 0 || column == 0 || column >= gpus {
			table.Groups = append(table.Groups, 1+column*width)
		}
	}
	table.Rule()
	row(`SRC\DST`, shared.Map(headings, func(heading string) [2]string { return [2]string{heading, "(Rnk)"} })...)
	for i, name := range append(names, "RTotal") {
		if extremes > 0 || i == 0 || i == gpus {
			table.Rule()
		}
		columns := shared.Map(shared.UpTo(len(headings)), func(column int) [][2]string {
			return extremesAndMean(shared.Map(matrices, func(s shared.RateMatrix) shared.Cell { return s[i][column] }), extremes)
		})
		labels := make([]string, 2*extremes+1)
		labels[0] = name
		if extremes > 0 {
			labels[0], labels[extremes], labels[2*extremes] = name+" MAX", name+" AVG", name+" MIN"
		}
		for line, label := range labels {
			row(label, shared.Map(columns, func(column [][2]string) [2]string { return column[line] })...)
		}
	}
	table.Rule()
	row("", append(make([][2]string, len(headings)-2), [2]string{"CPU Timed:"}, [2]string{e.Test.Cell("%.2f", e.HostTimed())})...)
	table.Rule()
	return table.Hanging(1 + (len(headings)-2)*width)
}

// extremesAndMean returns the highest few of the ranks' cells, their mean and the lowest few, as a measurement and a rank.
func extremesAndMean(entries []shared.Cell, few int) [][2]string {
	ranks := slices.DeleteFunc(shared.UpTo(len(entries)), func(rank int) bool { return entries[rank] == shared.Cell{} })
	slices.SortStableFunc(ranks, func(a, b int) int { return cmp.Compare(entries[b].SortKey(), entries[a].SortKey()) })
	cells := make([][2]string, 2*few+1)
	cells[few][0] = shared.SummariseCells(entries).Mean.String()
	for i := range min(few, len(ranks)) {
		high, low := ranks[i], ranks[len(ranks)-1-i]
		cells[i], cells[2*few-i] = [2]string{entries[high].String(), fmt.Sprint(high)}, [2]string{entries[low].String(), fmt.Sprint(low)}
	}
	return cells
}

var (
	blocksPerTransfer = settings.Setting[int]{
		Name: "NUM_SUB_EXEC", Type: settings.SubExecutors, Default: "8",
		Help: "Thread blocks for each transfer",
	}
	useDMAExecutor = settings.NewSwitch("USE_DMA_EXEC", "0", shared.UseGPUDMA.Help)
)

// printTitle prints the title of a preset, and its parameters in brackets. Shape is any that it adds.
func printTitle(r *runner.Runner, c shared.GPUCopier, title, shape string) {
	executor := c.Method.ExecutorName()
	r.Printf("GPU-%s %s benchmark:\n==============================\n", executor, title)
	r.Printf("[%d bytes per Transfer] [%s:%d] %s[MemType:%s] [NIC QueuePairs:%d] [#Ranks:%d]\n",
		r.Options.Bytes, executor, c.Method.SubExecutors, shape, shared.MemoryNames[c.Method.Mem], shared.QueuePairs.Get(r.Settings), r.Machine.NumRanks())
}

// PodA2A is the preset poda2a.
func PodA2A() command.Command {
	size := shared.GroupSize.WithDetail("It must divide the number of GPUs in each pod.")
	return command.Command{
		Name: "poda2a", Summary: "Copy from every GPU to every other in an NVLink domain, all at once",
		Example: "poda2a 16M --group-size 8 --stride 2", Title: "AllToAll", SpansRanks: true,
		Settings: append(allToAllSettings(), blocksPerTransfer, useDMAExecutor, shared.UseGPUDMA, shared.ShowDetails, shared.QueuePairs, shared.RingStride, size),
		Run:      runPodAllToAll,
	}
}

// podGroups puts the nth GPU of a pod in the slot that is nth in the order of the stride, and cuts the slots into groups.
func podGroups(r *runner.Runner, perRank int) ([][]int, error) {
	all, err := shared.GPUsByPod(r, perRank)
	var groups [][]int
	for _, gpus := range all {
		size, given := shared.GroupSize.Lookup(r.Settings)
		if !given {
			size = len(gpus)
		} else if len(gpus)%size != 0 {
			return nil, shared.GroupSize.Reject(r.Settings, fmt.Sprintf("a divisor of %d, the number of GPUs in a pod", len(gpus)))
		}
		slots := make([]int, len(gpus))
		for i, slot := range strided(len(gpus), shared.RingStride.Get(r.Settings)) {
			slots[slot] = gpus[i]
		}
		groups = slices.AppendSeq(groups, slices.Chunk(slots, size))
	}
	return groups, err
}

func runPodAllToAll(r *runner.Runner) error {
	a, err := newAllToAll(r, "each group of poda2a", podGroups)
	if err != nil {
		return err
	}
	e, err := a.run(r, "IntraPod All-To-All")
	if err != nil {
		return err
	}
	var matrices []shared.RateMatrix
	for i, group := range a.groups {
		gpus := slices.Sorted(slices.Values(group))
		matrices = append(matrices, e.RateMatrix(gpus))
		r.Printf("\n--- Pod AllToAll Group %d ---\n%s", i, e.FormatMatrix(r, shared.Map(gpus, a.copier.Endpoint), matrices[i], a.copier.Remote))
	}
	r.Print(e.Notes.String())
	e.PrintTotals(r, "GPU", matrices...)
	return nil
}
