package preset

import (
	"fmt"
	"strings"

	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

var remoteGPU = settings.Setting[int]{
	Name: "REMOTE_IDX", Type: localGPU.Type, Default: "1",
	Help: "The GPU whose memory is remote",
}

func schmoo() Preset {
	return ladderPreset(Preset{
		Name: "schmoo", Summary: "Read, write and copy local and peer memory, with more and more thread blocks",
		Example: "schmoo 64M --remote-idx 3 --sweep-max 16", Title: "Schmoo",
		Settings:  []settings.Any{remoteGPU},
		Arguments: []settings.Any{localGPU, remoteGPU, lastRung},
		Sweeps:    true,
		Run:       runSchmoo,
	})
}

func runSchmoo(r *runner.Runner) error {
	if err := twoGPUs(r, "schmoo", len(r.Machine.GPUs)); err != nil {
		return err
	}
	l, err := newLadder(r)
	if err != nil {
		return err
	}
	peer, err := chosenGPU(r, remoteGPU, len(r.Machine.GPUs))
	switch {
	case err != nil:
		return err
	case peer == l.gpu:
		return remoteGPU.Reject(r.Settings, "another GPU than "+localGPU.Name)
	}
	local, remote := l.memory(l.gpu), l.memory(peer)
	l.columns = []ladderColumn{
		{"Local Read", local, nil}, {"Local Write", nil, local}, {"Local Copy", local, local},
		{"Remote Read", remote, nil}, {"Remote Write", nil, remote}, {"Remote Copy", local, remote},
	}
	headings, routes := "       |", "  #CUs |"
	for _, column := range l.columns {
		headings += fmt.Sprintf(" %-12s|", column.heading)
		routes += fmt.Sprintf("%s->G%02d->%s|", paddedEnd(column.src), l.gpu, paddedEnd(column.dst))
	}

	r.Expect(r.Settings.Sizes().Count() * l.tests())
	for r.Options.Bytes = range r.Settings.Sizes().All() {
		if r.Stopped() {
			break
		}
		r.Printf("Bytes to transfer: %d Local GPU: %d Remote GPU: %d\n%s\n%s\n|------|%s\n",
			r.Options.Bytes, l.gpu, peer, headings, routes, strings.Repeat("-------------|", len(l.columns)))
		l.notes = text.Footnotes{}
		l.climb(func(blocks int, results []result.Transfer) {
			row := fmt.Sprintf("%6d", blocks)
			for _, t := range results {
				row += fmt.Sprintf("   %11s", result.Cell("%.3f", t.GBps, t))
			}
			r.Print(row + "\n")
		})
		r.Printf("%s\n", &l.notes)
	}
	return nil
}

// paddedEnd writes an end of at most one buffer in three characters.
func paddedEnd(end []transfer.Mem) string {
	if len(end) == 0 {
		return "N00"
	}
	return fmt.Sprintf("%c%02d", end[0].Kind, end[0].Index)
}
