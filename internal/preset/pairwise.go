package preset

import (
	"fmt"
	"maps"
	"slices"

	"github.com/go-transferbench/transferbench/internal/partition"
	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

var outputFormat = settings.Setting[bool]{
	Name: "OUTPUT_FORMAT", Type: settings.Switch, Default: "1",
	Help: "A matrix (1), or a row for each pair (0)",
}

// rankRounds returns every ordered pair of ranks, in rounds in which no rank has two partners. One
// direction of a round comes before the other, and the last round pairs each rank with itself.
// Unless they are to run together, each pair gets a round of its own.
func rankRounds(ranks int, together bool) [][]pair {
	var rounds [][]pair
	for _, round := range partition.Rounds(ranks) {
		var there, back []pair
		for _, p := range round {
			there, back = append(there, pair{p[0], p[1]}), append(back, pair{p[1], p[0]})
		}
		rounds = append(rounds, there, back)
	}
	own := make([]pair, ranks)
	for rank := range own {
		own[rank] = pair{rank, rank}
	}
	if rounds = append(rounds, own); together {
		return rounds
	}
	return slices.Collect(slices.Chunk(slices.Concat(rounds...), 1))
}

// siteRounds has each round of ranks go through all rounds of the sites that each rank has.
func siteRounds(ofRanks, ofSites [][]pair, perRank int) [][]pair {
	var rounds [][]pair
	for _, ranks := range ofRanks {
		for _, sites := range ofSites {
			round := make([]pair, 0, len(ranks)*len(sites))
			for _, r := range ranks {
				for _, s := range sites {
					round = append(round, pair{r.from*perRank + s.from, r.to*perRank + s.to})
				}
			}
			rounds = append(rounds, round)
		}
	}
	return rounds
}

// A pairwise is a matrix of sites whose cells are measured in rounds.
type pairwise struct {
	*runner.Runner
	sources, destinations []site
	direction             direction
	transferOf            func(pair) transfer.Transfer
	labels                map[string]string
	cells                 []entry
	// queued has the pairs that had to take turns.
	queued map[pair]bool
	notes  text.Footnotes
	// notSetUp counts the tests in a row that could not be set up.
	notSetUp int
}

// mostNotSetUp is how many such tests it takes to conclude that halving rounds finds no sound pairs.
const mostNotSetUp = 32

func newPairwise(r *runner.Runner, sources, destinations []site, d direction, transferOf func(pair) transfer.Transfer) *pairwise {
	return &pairwise{
		Runner: r, sources: sources, destinations: destinations, direction: d, transferOf: transferOf,
		cells: make([]entry, len(sources)*len(destinations)), queued: map[pair]bool{},
	}
}

func (w *pairwise) cell(from, to int) *entry { return &w.cells[from*len(w.destinations)+to] }

// run runs one round, which the runner expects. A transfer that the network fails leaves all of its
// test without timings, so the others run again for as long as that weeds some out. A test that
// cannot be set up does not tell who is to blame, so it runs again in halves.
func (w *pairwise) run(pairs []pair) { w.try(pairs, 1) }

func (w *pairwise) try(pairs []pair, attempt int) {
	labels := w.labels
	if attempt > 1 {
		labels = map[string]string{"attempt": fmt.Sprint(attempt)}
		maps.Copy(labels, w.labels)
	}
	test, records := runTogether(w.Runner, mapped(pairs, w.transferOf), labels)
	if w.notSetUp++; test.Cause == nil {
		w.notSetUp = 0
	}
	halving := test.Cause != nil && w.notSetUp < mostNotSetUp && len(halves(pairs)) > 1
	broken := slices.ContainsFunc(test.Transfers, func(t result.Transfer) bool { return t.Stuck })
	var again []pair
	for i, t := range records {
		if !w.Stopped() && (halving || broken && t.Status == result.Skipped) && !refuses(w.Runner, w.transferOf(pairs[i])) {
			again = append(again, pairs[i])
		} else {
			w.keep(pairs[i], t)
		}
	}
	if again == nil {
		return
	}
	rounds := [][]pair{again}
	if halving {
		rounds = halves(again)
	}
	w.Expect(len(rounds))
	for _, round := range rounds {
		w.try(round, attempt+1)
	}
}

// halves cuts a round in two, unless it has only one link. Both directions of a link stay together.
func halves(pairs []pair) [][]pair {
	link := func(p pair) pair { return pair{min(p.from, p.to), max(p.from, p.to)} }
	places := map[pair]int{}
	for _, p := range pairs {
		if _, seen := places[link(p)]; !seen {
			places[link(p)] = len(places)
		}
	}
	rounds := make([][]pair, min(len(places), 2))
	for _, p := range pairs {
		half := 2 * places[link(p)] / len(places)
		rounds[half] = append(rounds[half], p)
	}
	return rounds
}

// skip records a round, which the runner expects, without running it.
func (w *pairwise) skip(pairs []pair, reason string) {
	for i, t := range skipAll(w.Runner, mapped(pairs, w.transferOf), reason).Transfers {
		w.keep(pairs[i], t)
	}
}

// pairwiseColumns heads the CSV, given what follows the rank of a site.
func pairwiseColumns(labels ...string) []string {
	var columns []string
	for _, end := range []string{"SRC", "DST"} {
		for _, label := range append([]string{"Rank"}, labels...) {
			columns = append(columns, end+" "+label)
		}
	}
	return columns
}

var pairwiseFigures = []string{"Direction", "BW(GB/s)", "Bytes", "Remarks"}

// keep fills a cell, and writes its CSV row.
func (w *pairwise) keep(p pair, t result.Transfer) {
	*w.cell(p.from, p.to) = entryOf(t.GBps, t)
	if t.Queued {
		w.queued[p] = true
	}
	w.notes.Add(result.Test{Transfers: []result.Transfer{t}})
	var row []string
	for _, s := range []site{w.sources[p.from], w.destinations[p.to]} {
		row = append(append(row, fmt.Sprint(s.mem.Rank)), s.labels()[1:]...)
	}
	w.Rows(append(row, w.direction.name, t.GBps.Cell("%.2f"), fmt.Sprint(w.Options.Bytes), result.Remarks(t)))
}

// arrows label the entries of a pair. One way there is a single entry, with no label.
func (w *pairwise) arrows() []string {
	if len(w.direction.arrows) == 1 {
		return []string{""}
	}
	return append(slices.Clip(w.direction.arrows), "<->")
}

// at returns the entry that goes with an arrow.
func (w *pairwise) at(from, to, arrow int) entry {
	there, back := *w.cell(from, to), *w.cell(to, from)
	both := total([]result.Transfer{{GBps: there.rate, Queued: w.queued[pair{from, to}]}, {GBps: back.rate, Queued: w.queued[pair{to, from}]}})
	return [...]entry{there, back, {both, there.failed || back.failed}}[arrow]
}

// table returns the matrix or the list, as outputFormat says.
func (w *pairwise) table(remote bool) *text.Table {
	if !outputFormat.Get(w.Settings) {
		return w.list()
	}
	corner, arrows := executorCorner(remote), w.arrows()
	if len(arrows) > 1 {
		corner = `SRC\DST`
	}
	m := newSiteMatrix(w.Runner, corner, w.destinations)
	for from := range w.sources {
		for i, arrow := range arrows {
			labels, first := labelsOf(w.sources, from)
			if arrow != "" {
				labels[len(labels)-1] += " " + arrow
			}
			if i > 0 {
				labels[0], first = "", false
			} else if len(arrows) > 1 && !first {
				m.Row()
			}
			m.row(labels, first, mapped(upTo(len(w.destinations)), func(to int) string { return w.at(from, to, i).String() }))
		}
	}
	m.Rule()
	return &m.Table
}

func (w *pairwise) list() *text.Table {
	headings, arrows := pairwiseColumns("MEM"), w.arrows()
	if w.sources[0].name != "" {
		headings = pairwiseColumns("NIC", "MEM")
	}
	middle := len(headings) / 2
	if len(arrows) > 1 {
		headings, middle = slices.Insert(headings, middle, "Dir"), middle+1
	}
	table := &text.Table{Borders: w.Style().Borders, Groups: []int{middle, len(headings)}}
	table.Rule()
	table.Row(append(headings, "bw (GB/s)")...)
	for from, source := range w.sources {
		table.Rule()
		for to, destination := range w.destinations {
			for i, arrow := range arrows {
				row := source.labels()
				if arrow != "" {
					row = append(row, arrow)
				}
				table.Row(append(append(row, destination.labels()...), w.at(from, to, i).String())...)
			}
		}
	}
	table.Rule()
	return table
}
