// Package command declares what the first argument can name: its arguments, its settings and its help.
package command

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/go-transferbench/transferbench/internal/render"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
)

// A Command is a preset, which runs tests, or else a listing or a tool for saved results.
type Command struct {
	Name string
	// Summary is one line for help, and Example a command line without the program's name.
	Summary, Example string
	// MoreHelp is a [Section] that follows the settings in its own help.
	MoreHelp string
	// Title heads the command's settings in the text header.
	Title string
	// Settings lists what it reads beside the common settings. To change the default of
	// a common one, list that with [settings.Setting.WithDefault] or Fixed.
	Settings []settings.Any
	// Arguments are the settings that may follow the size on the command line.
	Arguments []settings.Any
	// Operands, when set, takes out the arguments that are not settings.
	Operands *Operands

	// Sweeps reports that Run handles a size of 0, through [settings.Values.Sizes].
	Sweeps bool
	// SpansRanks reports that it can run in a job of several ranks.
	SpansRanks bool
	// Alone, when set, reports that with these settings it measures nothing, so each process of a job runs it by itself.
	Alone func(*settings.Values) bool
	// Standard reports that it ignores the settings that would change how it measures.
	Standard bool
	// Listing reports that it measures nothing, so it has no header and no verdict line.
	Listing bool
	// OwnCSV reports that Run writes its CSV rows, under Columns if there are any.
	// Otherwise the runner writes a row for each transfer.
	OwnCSV  bool
	Columns []string

	// Run returns an error only if the command cannot run at all.
	Run func(*runner.Runner) error
	// Offline takes the place of Run for a command that only reads saved results. No machine
	// is opened for it, and it takes no size.
	Offline func(Saved) error
}

// ConfigName is the name of the command that runs a config file, which the user does not type.
const ConfigName = "config"

// Operands describes arguments that a command reads itself.
type Operands struct {
	// Usage is how help shows them.
	Usage string
	// Split returns them, and the other arguments.
	Split func(args []string) (operands, rest []string)
}

// Usage returns the command's name with its arguments.
func (c Command) Usage() string {
	words := []string{c.Name}
	if c.Name == ConfigName {
		words[0] = "FILE"
	}
	for _, argument := range c.positional() {
		words = append(words, "["+argument.Describe().Name+"]")
	}
	if c.Operands != nil {
		words = append(words, c.Operands.Usage)
	}
	return strings.Join(words, " ")
}

// Group returns the command's own settings.
func (c Command) Group() settings.Group {
	return settings.Group{Title: "Settings of " + c.Name, Settings: c.Settings}
}

func (c Command) positional() []settings.Any {
	if c.Offline != nil {
		return nil
	}
	return append([]settings.Any{settings.Size}, c.Arguments...)
}

// Resolve reads the arguments after the command's name, the flags and the
// environment. As with [settings.Resolve], the values are usable despite an error.
// All lists the commands of the program, by which a misplaced flag or a misspelt variable is recognised.
func (c Command) Resolve(args []string, in settings.Input, all ...Command) (values *settings.Values, operands []string, err error) {
	if c.Operands != nil {
		operands, args = c.Operands.Split(args)
	}
	var errs []error
	positional := c.positional()
	placed := min(len(args), len(positional))
	// A word is no attempt at a size, and must not be lost on a command that ignores its size.
	if placed > 0 && strings.IndexFunc(args[0], unicode.IsLetter) == 0 {
		placed = 0
	}
	if placed < len(args) {
		errs = append(errs, fmt.Errorf("unexpected argument %q; %s", args[placed], c.argumentHint(args[placed], all)))
		args = args[:placed]
	}
	in.Arguments = map[string]string{}
	in.StrayHint = func(flag string) string { return c.strayFlagHint(flag, all) }
	for i, arg := range args {
		in.Arguments[positional[i].Describe().Name] = arg
	}
	resolve := settings.Resolve
	if c.Standard {
		resolve = settings.ResolveStandard
	}
	values, err = resolve(c.Group(), in)
	if settings.Size.Get(values) == 0 && !c.Sweeps {
		errs = append(errs, settings.Size.Reject(values, "above 0, since "+c.Name+" does not sweep sizes"))
	}
	return values, operands, errors.Join(append(errs, err, values.CheckSpelling(in.Environ, knownVariables(all)))...)
}

// Saved is what a command that works on saved results has in place of a runner.
type Saved struct {
	Context  context.Context
	Settings *settings.Values
	// Paths are the arguments after the command's name.
	Paths  []string
	Report *render.Writer
}
