package preset

import (
	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/transfer"
)

// A lane is some pairs, and what makes the transfer of each.
type lane struct {
	pairs      []pair
	transferOf func(pair) transfer.Transfer
}

// An exchange is one test with a transfer for each of some pairs, as in a2a and rings.
type exchange struct {
	test result.Test
	// cells has the records of the main lane, and beside those of the NICs' by their sender.
	cells  map[pair]result.Transfer
	beside map[int]result.Transfer
	// all has the transfers that go into a grand total.
	all   []result.Transfer
	notes text.Footnotes
	// missed reports that some transfer crossed no link.
	missed bool
}

func runExchange(r *runner.Runner, main, beside lane) *exchange {
	r.Expect(1)
	test, records := runTogether(r, append(mapped(main.pairs, main.transferOf), mapped(beside.pairs, beside.transferOf)...), nil)
	e := &exchange{test: test, cells: map[pair]result.Transfer{}, beside: map[int]result.Transfer{}}
	for i, p := range main.pairs {
		t := records[i]
		e.cells[p] = t
		if missedLink(p, t) {
			e.missed = true
			e.notes.Note(noLinkCrossed+", and is left out of the totals", t)
		}
		if t.Queued {
			e.notes.Note("a total with queued transfers is the slowest rate times their number", t)
		}
	}
	for i, p := range beside.pairs {
		e.beside[p.from] = records[len(main.pairs)+i]
	}
	e.all = append(e.counted(main.pairs...), unskipped(records[len(main.pairs):]...)...)
	e.notes.Add(result.Test{Transfers: records})
	if showDetails.Get(r.Settings) && test.Transfers != nil {
		r.Show(test)
		r.Print("\n")
	}
	return e
}

const noLinkCrossed = "crossed no link"

// missedLink reports that a pair of different GPUs has a figure that says nothing of the link between them.
func missedLink(p pair, t result.Transfer) bool {
	return p.from != p.to && t.Status == result.OK && t.Local()
}

// counted returns the transfers that go into a total over some pairs. Failed ones are among
// them, so that the total is not given.
func (e *exchange) counted(pairs ...pair) []result.Transfer {
	var list []result.Transfer
	for _, p := range pairs {
		if t := e.cells[p]; !missedLink(p, t) {
			list = append(list, unskipped(t)...)
		}
	}
	return list
}

// hostTimed returns the aggregate of the whole test, if that is one of links.
func (e *exchange) hostTimed() result.Figure {
	if e.missed {
		return result.Figure{}
	}
	return e.test.AggregateGBps
}

// A sheet has a row for each sender, and then RTotal. Its columns are the receivers, the
// NIC if there is one, STotal and Actual.
type sheet [][]entry

func (s sheet) actual() entry { return s[len(s)-1][len(s[0])-1] }

// sheet returns that of an all-to-all among some GPUs.
func (e *exchange) sheet(gpus []int) sheet {
	var (
		s       sheet
		all     []result.Transfer
		actuals []result.Figure
	)
	received := make([][]result.Transfer, len(gpus)+min(len(e.beside), 1))
	for _, from := range gpus {
		var row []entry
		var sent []result.Transfer
		add := func(t result.Transfer, counted []result.Transfer) {
			received[len(row)] = append(received[len(row)], counted...)
			row, sent = append(row, entryOf(t.GBps, t)), append(sent, counted...)
		}
		for _, to := range gpus {
			add(e.cells[pair{from, to}], e.counted(pair{from, to}))
		}
		if t, has := e.beside[from]; has {
			add(t, unskipped(t))
		}
		if sent != nil {
			all, actuals = append(all, sent...), append(actuals, sustained(sent))
		}
		s = append(s, append(row, totalEntry(sent), entryOf(sustained(sent), sent...)))
	}
	return append(s, append(mapped(received, totalEntry), totalEntry(all), entryOf(result.Sum(actuals...), all...)))
}

func totalEntry(transfers []result.Transfer) entry { return entryOf(total(transfers), transfers...) }

// sheetHeadings heads the columns of a sheet that follow the receivers.
func (e *exchange) sheetHeadings() []string {
	return []string{"NIC", "STotal", "Actual"}[1-min(len(e.beside), 1):]
}

// unevenShare is how far the sum of rates may exceed the Actual column before a note says why.
const unevenShare = 1.1

// conclude prints what follows the footnotes of an all-to-all. Clock names what timed each transfer.
func (e *exchange) conclude(r *runner.Runner, clock string, sheets ...sheet) {
	if total(e.all).Above(summaryOf(mapped(sheets, sheet.actual)).sum.rate.Times(unevenShare)) {
		r.Print("* A GPU's transfers ended at different times, so the sum of their rates is more than it sustained; see Actual\n")
	}
	r.Print("\n")
	printBandwidth(r, "Average", clock, total(e.all).Times(1/float64(max(len(e.all), 1))))
	printBandwidth(r, "Aggregate", clock, total(e.all))
	r.Printf("Aggregate bandwidth %*s: %8s GB/s\n", len(clock+"( Timed)"), "(CPU Timed)", e.hostTimed().Text("%.3f"))
}

// printBandwidth prints one of the closing lines that scripts look for.
func printBandwidth(r *runner.Runner, what, clock string, rate result.Figure) {
	r.Printf("%-9s bandwidth (%s Timed): %8s GB/s\n", what, clock, rate.Text("%.3f"))
}
