package preset

import (
	"fmt"
	"strings"

	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

func nearestAllToAll() Preset {
	details := showDetails
	details.Default, details.Unset = "", "1 with one rank"
	return Preset{
		Name: "a2a_n", Summary: "Copy from every GPU to every GPU through their nearest NICs, all at once",
		Example: "a2a_n 16M --num-queue-pairs 2", Title: "AllToAll Network", SpansRanks: true,
		Settings: []settings.Any{settings.Transport, connections, numGPUs, memType, fineGrain, details, readSources},
		Run:      runNearestAllToAll,
	}
}

func runNearestAllToAll(r *runner.Runner) error {
	perRank, err := gpusPerRank(r)
	if err != nil {
		return err
	}
	n, err := newNetwork(r, false)
	if err != nil {
		return err
	}
	showDetails.Or(r.Settings, r.Machine.NumRanks() == 1)
	c, gpus := gpuCopier{side: side{mem: memKind(r, memType, gpuKinds)}, perRank: perRank}, upTo(r.Machine.NumRanks()*perRank)
	shown := mapped(gpus, c.site)
	sites, between, unit := shown, "GPUs", "QPs"
	if n.kind == transfer.TCP {
		between, unit = "GPUs' nearest host memory", "connections"
		sites = mapped(shown, func(s site) site {
			return site{mem: transfer.Mem{Rank: s.mem.Rank, Kind: transfer.PinnedNearGPU, Index: s.mem.Index}}
		})
	} else {
		n.kind = transfer.NearestNIC
	}
	n.findDown(onlyNearest)
	pairs := among(gpus, true)
	protocol, _ := n.protocol()
	r.Printf("GPU-%s All-To-All benchmark:\n==========================\n- Copying %d bytes between all pairs of %s using %d %s per Transfer (%d Transfers)\n",
		protocol, r.Options.Bytes, between, n.connections, unit, len(pairs))

	e := n.exchange(sites, pairs)
	s := e.sheet(gpus)
	r.Printf("Summary: [%d bytes per Transfer]\n%s\n", r.Options.Bytes, strings.Repeat("=", 58))
	switch {
	case r.Machine.NumRanks() == 1:
		r.Print(plainSheet(s))
	case len(gpus) <= maxMatrixSide:
		r.Print(e.sheetMatrix(r, shown, s, false))
	default:
		columns := siteColumns(r, shown, func(gpu int) entry { return s[gpu][len(gpus)+1] })
		for i := range columns {
			columns[i].headings[0], columns[i].headings[2] = "From", "Actual"
		}
		r.Printf("For all %d pairs, add --output FILE.csv or --show-details.\n%s", len(pairs), rankTable(r, withTotal(columns)))
	}
	r.Print(e.notes.String())
	e.conclude(r, "Tx Thread", s)
	return nil
}

// plainSheet has fixed widths and no borders. Its last row ends with the lowest and the highest Actual.
func plainSheet(s sheet) string {
	gpus := len(s) - 1
	names := mapped(upTo(gpus), func(gpu int) string { return result.Device{GPU: true, Index: gpu}.Name() })
	var text strings.Builder
	row := func(label string, entries []entry) {
		line := label
		for column, each := range entries {
			if column < gpus {
				line += fmt.Sprintf(" %8s  ", each.text("%.3f"))
			} else {
				line += fmt.Sprintf("    %8s", each.text("%.3f"))
			}
		}
		text.WriteString(line + "\n")
	}
	fmt.Fprintf(&text, "SRC\\DST  %s        STotal      Actual\n", strings.Join(names, "     "))
	for gpu, name := range names {
		row(name, s[gpu])
	}
	actuals := summaryOf(mapped(s[:gpus], func(entries []entry) entry { return entries[gpus+1] }))
	row("\nRTotal", append(s[gpus][:gpus+1:gpus+1], actuals.least, actuals.most))
	return text.String()
}
