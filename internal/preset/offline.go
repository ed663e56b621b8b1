package preset

import (
	"context"

	"github.com/go-transferbench/transferbench/internal/render"
	"github.com/go-transferbench/transferbench/internal/settings"
)

// Saved is what a preset that works on saved results has in place of a runner.
type Saved struct {
	Context  context.Context
	Settings *settings.Values
	// Paths are the arguments after the preset's name.
	Paths  []string
	Report *render.Writer
}

// paths returns the operands of a preset all of whose arguments name files.
func paths(usage string) *Operands {
	return &Operands{Usage: usage, Split: func(args []string) (operands, rest []string) { return args, nil }}
}
