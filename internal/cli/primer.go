package cli

import (
	_ "embed"
	"fmt"
	"strings"

	"github.com/go-transferbench/transferbench/internal/preset/shared"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/parser"
)

//go:embed primer.cfg
var primer string

// listPrimer prints the primer. A test that this machine cannot run becomes a comment, with the reason.
func listPrimer(r *runner.Runner) error {
	config, err := parser.Read("help", strings.NewReader(primer), r.Machine)
	if err != nil {
		return err
	}
	lines := strings.Split(primer, "\n")
	var rows [][]string
	for _, entry := range config.Entries {
		if entry.Echo != "" {
			continue
		}
		line, reason := lines[entry.Number-1], entry.Skip
		if refusal := shared.Refusal(r, entry.Test.Transfers...); refusal != nil {
			reason = refusal.Reason
		}
		if reason != "" {
			lines[entry.Number-1] = fmt.Sprintf("# %s\n#   Not on this machine: %s", line, reason)
		}
		rows = append(rows, []string{line, reason})
	}
	r.List(strings.Join(lines, "\n"), []string{"line", "cannot_run"}, rows)
	return nil
}
