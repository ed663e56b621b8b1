package cli

import (
	"context"
	"fmt"

	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/render"
	"github.com/go-transferbench/transferbench/internal/settings"
)

// runOffline runs a preset that needs no machine.
func runOffline(ctx context.Context, line *commandLine, p Command, values *settings.Values, paths []string, w *render.Writer) error {
	switch {
	case line.Simulate != "":
		return fmt.Errorf("--simulate has no meaning for %s, which only reads saved results", p.Name)
	case line.DryRun:
		return fmt.Errorf("--dry-run has no meaning for %s, which only reads saved results", p.Name)
	}
	return p.Offline(command.Saved{Context: ctx, Settings: values, Paths: paths, Report: w})
}
