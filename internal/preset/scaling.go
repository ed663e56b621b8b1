package preset

import (
	"fmt"
	"strings"

	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

func scaling() Preset {
	return ladderPreset(Preset{
		Name: "scaling", Summary: "Copy from one GPU to each device, with more and more thread blocks",
		Example: "scaling 64M --sweep-max 16 --local-idx 1", Title: "Scaling",
		Settings:  []settings.Any{hostMemType, numNodes, numGPUs},
		Arguments: []settings.Any{lastRung, localGPU},
		Run:       runScaling,
	})
}

func runScaling(r *runner.Runner) error {
	l, err := newLadder(r)
	if err != nil {
		return err
	}
	targets, err := devices(r)
	switch {
	case err != nil:
		return err
	case len(targets) == 0:
		return noneToTest(r, "device")
	}
	for _, target := range targets {
		column := ladderColumn{strings.ReplaceAll(target.Name(), " ", ""), l.memory(l.gpu), l.memory(target.Index)}
		if !target.GPU {
			column.dst = []transfer.Mem{{Kind: memKind(r, hostMemType, hostKinds), Index: target.Index}}
		}
		l.columns = append(l.columns, column)
	}
	row := func(label string, cell func(column int) (figure, suffix string)) {
		line := fmt.Sprintf("%-6s", label)
		for column := range l.columns {
			figure, suffix := cell(column)
			line += fmt.Sprintf(" %7s%-5s", figure, suffix)
		}
		r.Print(strings.TrimRight(line, " ") + "\n")
	}

	r.Expect(l.tests())
	r.Printf("GPU-GFX Scaling benchmark:\n==========================\n"+
		"- Copying %d bytes from GPU %d to other devices\n- All numbers reported as GB/sec\n\n", r.Options.Bytes, l.gpu)
	row("NumCUs", func(column int) (string, string) { return l.columns[column].heading, "" })
	best := make([]result.Transfer, len(l.columns))
	l.climb(func(blocks int, results []result.Transfer) {
		for i, t := range results {
			// A column in which data went wrong has no best.
			if t.Status == result.Failed || best[i].Status != result.Failed && !t.Migrated && t.GBps.Above(best[i].GBps) {
				best[i] = t
			}
		}
		row(fmt.Sprintf("%4d", blocks), func(column int) (string, string) {
			return result.Cell("%.2f", results[column].GBps, results[column]), ""
		})
	})
	row(" Best", func(column int) (figure, suffix string) {
		t := best[column]
		if t.Status == result.OK {
			suffix = fmt.Sprintf("(%3d)", t.SubExecutors)
		}
		return result.Cell("%.2f", t.GBps, t), suffix
	})
	r.Printf("%s\n", &l.notes)
	return nil
}
