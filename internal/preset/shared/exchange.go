package shared

import (
	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/transfer"
)

// A TransferSet is some pairs, and what makes the transfer of each.
type TransferSet struct {
	Pairs      []Pair
	TransferOf func(Pair) transfer.Transfer
}

// An Exchange is one test with a transfer for each of some pairs, as in a2a and rings.
type Exchange struct {
	Test result.Test
	// Records has the records of the main transfers, and NICRecords those of the NIC transfers, by sender.
	Records    map[Pair]result.Transfer
	NICRecords map[int]result.Transfer
	// all has the transfers that go into a grand total.
	all   []result.Transfer
	Notes text.Footnotes
	// missedLink reports that some transfer crossed no link.
	missedLink bool
}

// RunExchange runs the main transfers and any NIC transfers as one test.
func RunExchange(r *runner.Runner, main, byNIC TransferSet) *Exchange {
	r.Expect(1)
	test, records := RunTogether(r, append(Map(main.Pairs, main.TransferOf), Map(byNIC.Pairs, byNIC.TransferOf)...), nil)
	e := &Exchange{Test: test, Records: map[Pair]result.Transfer{}, NICRecords: map[int]result.Transfer{}}
	for i, p := range main.Pairs {
		t := records[i]
		e.Records[p] = t
		if MissedLink(p, t) {
			e.missedLink = true
			e.Notes.Note(NoLinkCrossed+", and is left out of the totals", t.Route())
		}
		if t.Queued {
			e.Notes.Note("a total with queued transfers is the slowest rate times their number", t.Route())
		}
	}
	for i, p := range byNIC.Pairs {
		e.NICRecords[p.From] = records[len(main.Pairs)+i]
	}
	e.all = append(e.Counted(main.Pairs...), Unskipped(records[len(main.Pairs):]...)...)
	e.Notes.Add(result.Test{Transfers: records})
	if ShowDetails.Get(r.Settings) && test.Transfers != nil {
		r.Show(test)
		r.Print("\n")
	}
	return e
}

// NoLinkCrossed is the remark on a transfer of which [MissedLink] is true.
const NoLinkCrossed = "crossed no link"

// MissedLink reports that a pair of different GPUs has a measurement that says nothing of the link between them.
func MissedLink(p Pair, t result.Transfer) bool {
	return p.From != p.To && t.Status == result.OK && t.Local()
}

// Counted returns the transfers that go into a total over some pairs. Failed ones are among
// them, so that the total is not given.
func (e *Exchange) Counted(pairs ...Pair) []result.Transfer {
	var list []result.Transfer
	for _, p := range pairs {
		if t := e.Records[p]; !MissedLink(p, t) {
			list = append(list, Unskipped(t)...)
		}
	}
	return list
}

// HostTimed returns the aggregate of the whole test, if that is one of links.
func (e *Exchange) HostTimed() result.Number {
	if e.missedLink {
		return result.Number{}
	}
	return e.Test.AggregateGBps
}

// A RateMatrix has a row for each sender, and then RTotal. Its columns are the receivers, the
// NIC if there is one, STotal and Actual.
type RateMatrix [][]Cell

func (s RateMatrix) actual() Cell { return s[len(s)-1][len(s[0])-1] }

// RateMatrix returns the rates of an all-to-all among some GPUs.
func (e *Exchange) RateMatrix(gpus []int) RateMatrix {
	var (
		s       RateMatrix
		all     []result.Transfer
		actuals []result.Number
	)
	received := make([][]result.Transfer, len(gpus)+min(len(e.NICRecords), 1))
	for _, from := range gpus {
		var row []Cell
		var sent []result.Transfer
		add := func(t result.Transfer, counted []result.Transfer) {
			received[len(row)] = append(received[len(row)], counted...)
			row, sent = append(row, NewCell(t.GBps, t)), append(sent, counted...)
		}
		for _, to := range gpus {
			add(e.Records[Pair{from, to}], e.Counted(Pair{from, to}))
		}
		if t, has := e.NICRecords[from]; has {
			add(t, Unskipped(t))
		}
		if sent != nil {
			all, actuals = append(all, sent...), append(actuals, SustainedRate(sent))
		}
		s = append(s, append(row, TotalCell(sent), NewCell(SustainedRate(sent), sent...)))
	}
	return append(s, append(Map(received, TotalCell), TotalCell(all), NewCell(result.Sum(actuals...), all...)))
}

// TotalCell returns the cell of some transfers together.
func TotalCell(transfers []result.Transfer) Cell { return NewCell(TotalRate(transfers), transfers...) }

// TotalHeadings heads the columns of a rate matrix that follow the receivers.
func (e *Exchange) TotalHeadings() []string {
	return []string{"NIC", "STotal", "Actual"}[1-min(len(e.NICRecords), 1):]
}

// UnevenRatio is how far the sum of rates may exceed the Actual column before a note says why.
const UnevenRatio = 1.1

// PrintTotals prints what follows the footnotes of an all-to-all. Clock names what timed each transfer.
func (e *Exchange) PrintTotals(r *runner.Runner, clock string, matrices ...RateMatrix) {
	if TotalRate(e.all).Above(SummariseCells(Map(matrices, RateMatrix.actual)).Sum.Rate.Times(UnevenRatio)) {
		r.Print("* A GPU's transfers ended at different times, so the sum of their rates is more than it sustained; see Actual\n")
	}
	r.Print("\n")
	PrintBandwidth(r, "Average", clock, TotalRate(e.all).Times(1/float64(max(len(e.all), 1))))
	PrintBandwidth(r, "Aggregate", clock, TotalRate(e.all))
	r.Printf("Aggregate bandwidth %*s: %8s GB/s\n", len(clock+"( Timed)"), "(CPU Timed)", e.HostTimed().Text("%.3f"))
}

// PrintBandwidth prints one of the closing lines that scripts look for.
func PrintBandwidth(r *runner.Runner, what, clock string, rate result.Number) {
	r.Printf("%-9s bandwidth (%s Timed): %8s GB/s\n", what, clock, rate.Text("%.3f"))
}
