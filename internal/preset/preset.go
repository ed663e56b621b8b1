// Package preset holds everything that the command can be asked to run.
//
// A preset is one file: the settings that it adds, a function that hands tests to
// a [runner.Runner], and a view of their records built from package report's
// tables. The runner sees to errors, signals, progress, JSON and the verdict.
// To add one, write its file and list it in [All], or in its family there.
package preset

import (
	"errors"
	"slices"
	"strings"
	"unicode"

	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
)

// All lists the presets that are run by name, in the order that help shows them.
func All() []Preset {
	return slices.Concat(
		[]Preset{cmdline(), dryrun(), healthcheck()},
		[]Preset{p2p(), p2pRemoteRead(), g2g(), g2gRemoteRead()},
		collectivePresets(),
		networkPresets(),
		sweepPresets(),
		latencyPresets(),
		nvbandwidthPresets(),
		[]Preset{gfxSweep(), tdmSweep(), bmaSweep(), hbm(), empty(), wallClock()},
		workloadPresets(),
		[]Preset{speedOfLight()},
		comparingPresets(),
		[]Preset{savedReport()},
		listingPresets(),
	)
}

// A Preset is a named set of tests with a view of their results.
type Preset struct {
	Name string
	// Summary is one line for help, and Example a command line without the program's name.
	Summary, Example string
	// MoreHelp is a [Section] that follows the settings in its own help.
	MoreHelp string
	// Title heads the preset's settings in the text header.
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

	// Run returns an error only if the preset cannot run at all.
	Run func(*runner.Runner) error
	// Offline takes the place of Run for a preset that only reads saved results. No machine
	// is opened for it, and it takes no size.
	Offline func(Saved) error
}

// Operands describes arguments that a preset reads itself.
type Operands struct {
	// Usage is how help shows them.
	Usage string
	// Split returns them, and the other arguments.
	Split func(args []string) (operands, rest []string)
}

// Named returns the preset with exactly that name.
func Named(name string) (Preset, bool) {
	for _, p := range All() {
		if p.Name == name {
			return p, true
		}
	}
	return Preset{}, false
}

// Usage returns the preset's name with its arguments.
func (p Preset) Usage() string {
	words := []string{p.Name}
	if p.Name == configName {
		words[0] = "FILE"
	}
	for _, argument := range p.positional() {
		words = append(words, "["+argument.Describe().Name+"]")
	}
	if p.Operands != nil {
		words = append(words, p.Operands.Usage)
	}
	return strings.Join(words, " ")
}

// Group returns the preset's own settings.
func (p Preset) Group() settings.Group {
	return settings.Group{Title: "Settings of " + p.Name, Settings: p.Settings}
}

func (p Preset) positional() []settings.Any {
	if p.Offline != nil {
		return nil
	}
	return append([]settings.Any{settings.Size}, p.Arguments...)
}

// Resolve reads the arguments after the preset's name, the flags and the
// environment. As with [settings.Resolve], the values are usable despite an error.
func (p Preset) Resolve(args []string, in settings.Input) (values *settings.Values, operands []string, err error) {
	if p.Operands != nil {
		operands, args = p.Operands.Split(args)
	}
	var errs []error
	positional := p.positional()
	placed := min(len(args), len(positional))
	// A word is no attempt at a size, and must not be lost on a preset that ignores its size.
	if placed > 0 && strings.IndexFunc(args[0], unicode.IsLetter) == 0 {
		placed = 0
	}
	if placed < len(args) {
		errs = append(errs, p.unexpected(args[placed]))
		args = args[:placed]
	}
	in.Arguments, in.StrayHint = map[string]string{}, p.strayFlagHint
	for i, arg := range args {
		in.Arguments[positional[i].Describe().Name] = arg
	}
	resolve := settings.Resolve
	if p.Standard {
		resolve = settings.ResolveStandard
	}
	values, err = resolve(p.Group(), in)
	if settings.Size.Get(values) == 0 && !p.Sweeps {
		errs = append(errs, settings.Size.Reject(values, "above 0, since "+p.Name+" does not sweep sizes"))
	}
	return values, operands, errors.Join(append(errs, err, values.CheckSpelling(in.Environ, knownVariables()))...)
}
