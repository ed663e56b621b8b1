package preset

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/internal/limits"
	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

var (
	a2aDirect = settings.Setting[bool]{
		Name: "A2A_DIRECT", Type: settings.Switch, Default: "1",
		Help:   "Only pairs one hop apart; it has no effect",
		Detail: "The filter is for AMD's links. Every pair is kept.",
	}
	a2aLocal = settings.Setting[bool]{
		Name: "A2A_LOCAL", Type: settings.Switch, Default: "0",
		Help: "Also pair each GPU with itself",
	}
	a2aMode = settings.Setting[ends]{
		Name: "A2A_MODE", Default: "0",
		Type: settings.Type[ends]{
			Range: fmt.Sprintf("0, 1, 2, or s:d with each from 0 to %d and not both 0", limits.MaxEnds), Parse: parseEnds,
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

// ends counts the buffers that a transfer reads and writes.
type ends struct{ reads, writes int }

var plainCopy = ends{1, 1}

func parseEnds(text string) (ends, bool) {
	before, after, found := strings.Cut(text, ":")
	if !found {
		mode, ok := map[string]ends{"0": plainCopy, "1": {1, 0}, "2": {0, 1}}[text]
		return mode, ok
	}
	count := settings.Int(0, limits.MaxEnds)
	reads, readsOK := count.Parse(before)
	writes, writesOK := count.Parse(after)
	return ends{reads, writes}, readsOK && writesOK && reads+writes > 0
}

// everyPairSettings are what [newEveryPair] reads.
func everyPairSettings() []settings.Any {
	return []settings.Any{
		a2aDirect, a2aLocal, a2aMode, memType, fineGrain, numGPUs, remoteRead, settings.SingleStream.Fixed("1"), readSources,
	}
}

func allToAll() Preset {
	return Preset{
		Name: "a2a", Summary: "Copy from every GPU to every other, all at once",
		Example: "a2a 64M --num-sub-exec 16", Title: "AllToAll", SpansRanks: true,
		Settings:  append(everyPairSettings(), blocksPerTransfer, useDMAExecutor, useGPUDMA, showDetails, queuePairs, rankResults),
		Arguments: []settings.Any{blocksPerTransfer},
		Run:       runAllToAll,
	}
}

// everyPair is the transfers of an all-to-all within each of some groups of GPUs.
type everyPair struct {
	gpuCopier
	ends
	groups [][]int
	pairs  []pair
}

func newEveryPair(r *runner.Runner, preset string, group func(r *runner.Runner, perRank int) ([][]int, error)) (everyPair, error) {
	c, err := newGPUCopier(r)
	if err != nil {
		return everyPair{}, err
	}
	a := everyPair{gpuCopier: c, ends: a2aMode.Get(r.Settings)}
	if a.groups, err = group(r, c.perRank); err != nil {
		return a, err
	}
	for _, gpus := range a.groups {
		a.pairs = append(a.pairs, among(gpus, a2aLocal.Get(r.Settings))...)
	}
	if a.pairs == nil {
		return a, fmt.Errorf("%w; %s=1 copies within it", twoGPUs(r, preset, 1), a2aLocal.Name)
	}
	several := slices.ContainsFunc(a.pairs, func(p pair) bool { return p.from != p.to })
	if a2aDirect.Given(r.Settings) {
		r.Warn(a2aDirect.Name + " is for AMD hardware and has no effect here: every pair is kept")
	}
	if several && a.writes == 0 && !a.remote {
		r.Warn(fmt.Sprintf("each GPU only reads its own memory, so no link is crossed; %s=1 reads from the peers", remoteRead.Name))
	}
	if several && a.ends == (ends{0, 1}) && a.remote {
		r.Warn(fmt.Sprintf("each GPU only writes its own memory, so no link is crossed; %s=0 writes to the peers", remoteRead.Name))
	}
	return a, nil
}

func (a everyPair) transfer(p pair) transfer.Transfer {
	t := a.copy(p)
	t.Src, t.Dst = a.buffers(p.from, a.reads), append(t.Dst, a.buffers(p.from, a.writes)...)[:a.writes]
	return t
}

// run runs all groups in one test, each with a ring through its NICs if queuePairs asks for that.
func (a everyPair) run(r *runner.Runner, title string) (*exchange, error) {
	a.subExecutors = blocksPerTransfer.Get(r.Settings)
	switch {
	case a.ends == plainCopy:
		a.exe = gpuExecutor(r, useDMAExecutor, useGPUDMA)
	case gpuExecutor(r, useDMAExecutor) == transfer.CopyEngine:
		return nil, a2aMode.Reject(r.Settings, "0 for the copy engine")
	case useGPUDMA.Get(r.Settings):
		r.Warn(fmt.Sprintf("%s is ignored unless %s is 0", useGPUDMA.Name, a2aMode.Name))
	}
	beside, err := a.byNIC(r, slices.Concat(mapped(a.groups, around)...), false)
	if err != nil {
		return nil, err
	}
	a.introduce(r, title, fmt.Sprintf("[%d Read(s) %d Write(s)] ", a.reads, a.writes))
	e := runExchange(r, lane{a.pairs, a.transfer}, beside)
	if !a2aLocal.Get(r.Settings) {
		skipDiagonal(r, r.Machine.NumRanks()*a.perRank, a2aLocal.Name+" is off", a.transfer)
	}
	return e, nil
}

func runAllToAll(r *runner.Runner) error {
	a, err := newEveryPair(r, "a2a", eachRank)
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
	sheets := mapped(a.groups, e.sheet)
	r.Print(e.overRanks(sheets, extremes, r.Style()) + e.notes.String())
	e.conclude(r, "GPU", sheets...)
	return nil
}

// overRanks returns the table of a2a, whose cells are means over the sheets of the ranks.
// Above and below each are so many of the highest and the lowest, with their ranks.
func (e *exchange) overRanks(sheets []sheet, extremes int, style text.Style) string {
	table, gpus := text.Table{Borders: style.Borders}, len(sheets[0])-1
	names := mapped(upTo(gpus), func(gpu int) string { return result.Device{GPU: true, Index: gpu}.Name() })
	headings := slices.Concat(names, e.sheetHeadings())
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
	row(`SRC\DST`, mapped(headings, func(heading string) [2]string { return [2]string{heading, "(Rnk)"} })...)
	for i, name := range append(names, "RTotal") {
		if extremes > 0 || i == 0 || i == gpus {
			table.Rule()
		}
		columns := mapped(upTo(len(headings)), func(column int) [][2]string {
			return spread(mapped(sheets, func(s sheet) entry { return s[i][column] }), extremes)
		})
		labels := make([]string, 2*extremes+1)
		if labels[0] = name; extremes > 0 {
			labels[0], labels[extremes], labels[2*extremes] = name+" MAX", name+" AVG", name+" MIN"
		}
		for line, label := range labels {
			row(label, mapped(columns, func(column [][2]string) [2]string { return column[line] })...)
		}
	}
	table.Rule()
	row("", append(make([][2]string, len(headings)-2), [2]string{"CPU Timed:"}, [2]string{e.test.Cell("%.2f", e.hostTimed())})...)
	table.Rule()
	return table.Hanging(1 + (len(headings)-2)*width)
}

// spread returns the highest few of the ranks' entries, their mean and the lowest few, as a figure and a rank.
func spread(entries []entry, few int) [][2]string {
	ranks := slices.DeleteFunc(upTo(len(entries)), func(rank int) bool { return entries[rank] == entry{} })
	slices.SortStableFunc(ranks, func(a, b int) int { return cmp.Compare(entries[b].order(), entries[a].order()) })
	cells := make([][2]string, 2*few+1)
	cells[few][0] = summaryOf(entries).mean.String()
	for i := range min(few, len(ranks)) {
		high, low := ranks[i], ranks[len(ranks)-1-i]
		cells[i], cells[2*few-i] = [2]string{entries[high].String(), fmt.Sprint(high)}, [2]string{entries[low].String(), fmt.Sprint(low)}
	}
	return cells
}
