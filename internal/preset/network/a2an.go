package network

import (
	"fmt"
	"strings"

	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/preset/shared"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

// NearestNICA2A is the preset a2a_n.
func NearestNICA2A() command.Command {
	details := shared.ShowDetails
	details.Default, details.Unset = "", "1 with one rank"
	return command.Command{
		Name: "a2a_n", Summary: "Copy from every GPU to every GPU through their nearest NICs, all at once",
		Example: "a2a_n 16M --num-queue-pairs 2", Title: "AllToAll Network", SpansRanks: true,
		Settings: []settings.Any{settings.Transport, connections, shared.NumGPUs, shared.MemType, shared.FineGrain, details, shared.ReadSources},
		Run:      runNearestAllToAll,
	}
}

func runNearestAllToAll(r *runner.Runner) error {
	perRank, err := shared.GPUsPerRank(r)
	if err != nil {
		return err
	}
	n, err := newNetwork(r, false)
	if err != nil {
		return err
	}
	shared.ShowDetails.Or(r.Settings, r.Machine.NumRanks() == 1)
	c := shared.GPUCopier{Method: shared.CopyMethod{Mem: shared.MemKind(r, shared.MemType, shared.GPUKinds)}, PerRank: perRank}
	gpus := shared.UpTo(r.Machine.NumRanks() * perRank)
	shown := shared.Map(gpus, c.Endpoint)
	endpoints, between, unit := shown, "GPUs", "QPs"
	if n.kind == transfer.TCP {
		between, unit = "GPUs' nearest host memory", "connections"
		endpoints = shared.Map(shown, func(s shared.Endpoint) shared.Endpoint {
			return shared.Endpoint{Mem: transfer.Mem{Rank: s.Mem.Rank, Kind: transfer.PinnedNearGPU, Index: s.Mem.Index}}
		})
	} else {
		n.kind = transfer.NearestNIC
	}
	n.findDown(onlyNearest)
	pairs := shared.AllPairs(gpus, true)
	protocol, _ := n.protocol()
	r.Printf("GPU-%s All-To-All benchmark:\n==========================\n- Copying %d bytes between all pairs of %s using %d %s per Transfer (%d Transfers)\n",
		protocol, r.Options.Bytes, between, n.connections, unit, len(pairs))

	e := n.exchange(endpoints, pairs)
	s := e.RateMatrix(gpus)
	r.Printf("Summary: [%d bytes per Transfer]\n%s\n", r.Options.Bytes, strings.Repeat("=", 58))
	switch {
	case r.Machine.NumRanks() == 1:
		r.Print(plainMatrix(s))
	case len(gpus) <= maxMatrixSide:
		r.Print(e.FormatMatrix(r, shown, s, false))
	default:
		columns := endpointColumns(r, shown, func(gpu int) shared.Cell { return s[gpu][len(gpus)+1] })
		for i := range columns {
			columns[i].headings[0], columns[i].headings[2] = "From", "Actual"
		}
		r.Printf("For all %d pairs, add --output FILE.csv or --show-details.\n%s", len(pairs), rankTable(r, withTotal(columns)))
	}
	r.Print(e.Notes.String())
	e.PrintTotals(r, "Tx Thread", s)
	return nil
}

// plainMatrix has fixed widths and no borders. Its last row ends with the lowest and the highest Actual.
func plainMatrix(s shared.RateMatrix) string {
	gpus := len(s) - 1
	names := shared.Map(shared.UpTo(gpus), func(gpu int) string { return result.Device{GPU: true, Index: gpu}.Name() })
	var text strings.Builder
	row := func(label string, entries []shared.Cell) {
		line := label
		for column, each := range entries {
			if column < gpus {
				line += fmt.Sprintf(" %8s  ", each.Text("%.3f"))
			} else {
				line += fmt.Sprintf("    %8s", each.Text("%.3f"))
			}
		}
		text.WriteString(line + "\n")
	}
	fmt.Fprintf(&text, "SRC\\DST  %s        STotal      Actual\n", strings.Join(names, "     "))
	for gpu, name := range names {
		row(name, s[gpu])
	}
	actuals := shared.SummariseCells(shared.Map(s[:gpus], func(entries []shared.Cell) shared.Cell { return entries[gpus+1] }))
	row("\nRTotal", append(s[gpus][:gpus+1:gpus+1], actuals.Min, actuals.Max))
	return text.String()
}
