package preset

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

var (
	sourceMemory      = newMemoryChoice("USE_CPU_SRC_MEM", "SRC_MEM_TYPE", "Sources")
	destinationMemory = newMemoryChoice("USE_CPU_DST_MEM", "DST_MEM_TYPE", "Destinations")
	parallelNodes     = settings.Setting[bool]{
		Name: "PARALLEL_NODE", Type: settings.Switch, Default: "1",
		Help: "Disjoint pairs of ranks run at once",
	}
	parallelNICs = settings.Setting[int]{
		Name: "NIC_PARALLEL_LEVEL", Type: settings.Int(0, settings.Unbounded), Unset: "all",
		Help:   "Pairs of NICs that run at once between two ranks",
		Detail: "0 is all.",
	}
)

// maxMatrixSide is the most rows of a matrix that is still of use on a screen.
const maxMatrixSide = 32

func nicPeers() Preset {
	format := outputFormat
	format.Default, format.Unset = "", "1 if it fits"
	format.Detail = fmt.Sprintf("Unset, with more than %d NICs in all, the text has a row for each rank.", maxMatrixSide)
	return Preset{
		Name: "nicp2p", Summary: "Copy from every NIC to every NIC, on all ranks",
		Example: "nicp2p 64M --num-queue-pairs 2", Title: "P2P Network", SpansRanks: true,
		Settings: []settings.Any{
			settings.Transport, connections, remoteRead, format, sourceMemory.onHost, destinationMemory.onHost,
			sourceMemory.kind, destinationMemory.kind, parallelNodes, parallelNICs, readSources,
		},
		OwnCSV: true, Columns: append(pairwiseColumns("NIC", "MEM"), pairwiseFigures...),
		Run: runNICPeers,
	}
}

// rotations pairs each of n numbers with each, at most so many at a time. In a round, none is twice at the same end.
func rotations(n, atOnce int) [][]pair {
	var rounds [][]pair
	for shift := range n {
		round := make([]pair, n)
		for i := range round {
			round[i] = pair{i, (i + shift) % n}
		}
		rounds = slices.AppendSeq(rounds, slices.Chunk(round, atOnce))
	}
	return rounds
}

func runNICPeers(r *runner.Runner) error {
	n, err := newNetwork(r, remoteRead.Get(r.Settings))
	if err != nil {
		return err
	}
	sources, sourceErr := n.sites(sourceMemory)
	destinations, destinationErr := n.sites(destinationMemory)
	if err := cmp.Or(sourceErr, destinationErr); err != nil {
		return err
	}
	rounds := siteRounds(rankRounds(r.Machine.NumRanks(), parallelNodes.Get(r.Settings)),
		rotations(n.perRank, cmp.Or(parallelNICs.Or(r.Settings, n.perRank), n.perRank)), n.perRank)
	whole := len(sources) <= maxMatrixSide || outputFormat.Given(r.Settings)
	if whole {
		outputFormat.Or(r.Settings, true)
	}
	n.findDown(everyAdapter)
	protocol, _ := n.protocol()
	r.Printf("Unidirectional copy peak bandwidth GB/s (NIC %s Using Nearest Device)\n", protocol)

	w := newPairwise(r, sources, destinations, oneWay, func(p pair) transfer.Transfer { return n.copy(sources[p.from], destinations[p.to]) })
	r.Expect(len(rounds))
	for _, round := range rounds {
		// A round is all within ranks, or all between them.
		if reason := n.unsuited(sources[round[0].from], destinations[round[0].to]); reason != "" {
			w.skip(round, reason)
		} else {
			w.run(round)
		}
	}
	r.FoldLinks(func(yield func(result.Link) bool) {
		for i, cell := range w.cells {
			if cell != (entry{}) && !yield(n.link(sources[i/len(destinations)], destinations[i%len(destinations)])) {
				return
			}
		}
	})

	if whole {
		r.Print(w.table(n.read).String())
	} else {
		r.Printf("Each cell is the mean of what a NIC sent to other ranks and received from them, leaving out failures.\n"+
			"For all %d pairs, add --output FILE.csv, or --output-format=0 for a list, or --output-format=1 for the matrix.\n%s",
			len(w.cells), rankTable(r, siteColumns(r, sources, w.meanAbroad)))
	}
	r.Printf("%sSummary of top %d fastest/slowest connection\n%s", &w.notes, extremeCount, w.extremes())
	return nil
}

// meanAbroad returns the mean rate between a site and those of other ranks. It has failed only if
// nothing was measured, since one bad adapter takes a cell from every other.
func (w *pairwise) meanAbroad(i int) entry {
	var rates []result.Figure
	failed := false
	for j, other := range w.sources {
		if other.mem.Rank != w.sources[i].mem.Rank {
			sent, received := w.cell(i, j), w.cell(j, i)
			rates, failed = append(rates, sent.rate, received.rate), failed || sent.failed || received.failed
		}
	}
	mean := result.Summarise(rates).Mean
	return entry{mean, failed && mean == (result.Figure{})}
}

const extremeCount = 10

// extremes lists the fastest pairs beside the slowest, of which those that failed come first.
func (w *pairwise) extremes() *text.Table {
	var fastest, slowest []int
	admit := func(list []int, cell int, sign float64) []int {
		at := len(list)
		for at > 0 && sign*w.cells[cell].order() > sign*w.cells[list[at-1]].order() {
			at--
		}
		return slices.Insert(list, at, cell)[:min(len(list)+1, extremeCount)]
	}
	for i, cell := range w.cells {
		if cell != (entry{}) {
			fastest, slowest = admit(fastest, i, 1), admit(slowest, i, -1)
		}
	}
	describe := func(cell int) []string {
		row := []string{w.cells[cell].String()}
		for _, s := range []site{w.sources[cell/len(w.destinations)], w.destinations[cell%len(w.destinations)]} {
			row = append(row, fmt.Sprintf("R%02d:%s", s.mem.Rank, s.name))
		}
		return row
	}
	table := &text.Table{Borders: w.Style().Borders, Groups: upTo(6)}
	table.Rule()
	table.Row("Fastest Bandwidth (GB/s)", "Src", "Dst", "Slowest Bandwidth (GB/s)", "Src", "Dst")
	table.Rule()
	for i := range fastest {
		table.Row(append(describe(fastest[i]), describe(slowest[i])...)...)
	}
	table.Rule()
	return table
}
