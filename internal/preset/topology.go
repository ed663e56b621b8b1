package preset

import (
	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/render/csv"
	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/runner"
)

// Topology shows the machine. Its text begins with usage.
func Topology(usage string) command.Command {
	return command.Command{
		Name: "topology", Listing: true, SpansRanks: true, OwnCSV: true,
		Run: func(r *runner.Runner) error {
			r.Print(usage + "\n" + text.Topology(r.MachineRecord()))
			r.Rows(csv.TopologyRows(r.MachineRecord())...)
			return nil
		},
	}
}
