package cli

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/go-transferbench/transferbench/internal/limits"
	"github.com/go-transferbench/transferbench/internal/preset"
	"github.com/go-transferbench/transferbench/internal/settings"
)

// commandLine is the arguments and the flags. Those of the settings are added from their declarations.
type commandLine struct {
	Format   string   `placeholder:"FORMAT" help:"What goes to stdout: text, csv, json, prometheus or html"`
	Output   []string `placeholder:"FILE" sep:"none" help:"Also write a .txt, .csv, .json, .prom or .html file; repeatable"`
	DryRun   bool     `help:"Check everything and print the plan and the memory needed; run nothing"`
	Timeout  timeout  `placeholder:"DURATION" help:"Stop after this long, such as 90s, and keep the finished results"`
	Simulate string   `placeholder:"PROFILE" help:"Run on a simulated machine, such as hgx-h100, or on one from a file"`
	Fault    []string `placeholder:"SPEC" sep:"none" help:"Give the simulated machine a fault, such as corrupt:G0-G1; repeatable"`
	Ranks    ranks    `placeholder:"N" help:"Simulate a job of this many machines"`
	Help     bool     `short:"h" help:"Show the settings too; after a preset's name, its own"`
	Version  bool     `help:"Show the version"`

	// Args are the arguments that are not flags.
	Args []string `kong:"-"`
	// settings holds the text of each setting's flag that was given.
	settings map[string]string
	// flags describes the flags above, for help.
	flags []*kong.Flag
}

// program returns the words that start this program again on the same machine.
func (line *commandLine) program() []string {
	words := []string{os.Args[0]}
	if line.Simulate != "" {
		words = append(words, "--simulate", line.Simulate)
	}
	if line.Ranks > 1 {
		words = append(words, "--ranks", fmt.Sprint(line.Ranks))
	}
	for _, fault := range line.Fault {
		words = append(words, "--fault", fault)
	}
	return words
}

func parseFlags(args []string) (*commandLine, error) {
	line := &commandLine{settings: map[string]string{}}
	declared := settingFlags()
	// kong reads flags into a struct, so one is made with a field for each setting.
	fields := make([]reflect.StructField, len(declared))
	for i, d := range declared {
		fields[i] = reflect.StructField{
			Name: d.Name, Type: reflect.TypeFor[string](),
			Tag: reflect.StructTag(fmt.Sprintf(`name:%q type:%q hidden:""`, d.Flag(), mapperName(d))),
		}
	}
	app, err := kong.New(line, kong.NoDefaultHelp(), kong.Embed(reflect.New(reflect.StructOf(fields)).Interface()),
		kong.NamedMapper("value", settingMapper{into: line.settings}),
		kong.NamedMapper("list", settingMapper{into: line.settings, repeats: true}),
		kong.NamedMapper("switch", settingMapper{into: line.settings, isSwitch: true}))
	if err != nil {
		return nil, err
	}
	flags, rest, err := separate(args, app.Model.Flags)
	if err != nil {
		return nil, err
	}
	if err := checkWords(flags, rest, app.Model.Flags); err != nil {
		return nil, err
	}
	if _, err := app.Parse(flags); err != nil {
		return nil, err
	}
	line.Args = rest
	line.flags = app.Model.AllFlags(true)[0]
	if len(line.Fault) > 0 && line.Simulate == "" {
		return nil, errors.New("--fault needs --simulate: faults are never put into a real machine")
	}
	if line.Ranks > 0 && line.Simulate == "" {
		return nil, errors.New("--ranks needs --simulate: real ranks are started by a launcher, such as srun or mpirun")
	}
	return line, nil
}

// placeFlags rescues, from a line with a bad flag, those that say where in a job this process is.
// It still has to join, or the other ranks would wait for it in vain.
func placeFlags(args []string) *commandLine {
	rescued := &commandLine{settings: map[string]string{}}
	for i, arg := range args {
		for end := i + 1; strings.HasPrefix(arg, "--tb-") && end <= min(i+2, len(args)); end++ {
			if line, err := parseFlags(args[i:end]); err == nil {
				maps.Copy(rescued.settings, line.settings)
			}
		}
	}
	if len(args) > 0 {
		// What needs no other rank is not to wait for any.
		rescued.Args = args[:1]
	}
	return rescued
}

// settingFlags lists the settings that have a flag, those of every preset
// included, since a flag may come before the preset's name.
func settingFlags() []settings.Description {
	groups := settings.Common()
	for _, p := range preset.All() {
		groups = append(groups, p.Group())
	}
	var list []settings.Description
	seen := map[string]bool{"": true}
	for _, group := range groups {
		for _, d := range group.Describe() {
			if !seen[d.Flag()] {
				seen[d.Flag()] = true
				list = append(list, d)
			}
		}
	}
	return list
}

func mapperName(d settings.Description) string {
	switch {
	case d.Switch:
		return "switch"
	case d.Repeats:
		return "list"
	}
	return "value"
}

// settingMapper keeps a flag's text for package settings to judge.
type settingMapper struct {
	into              map[string]string
	isSwitch, repeats bool
}

func (m settingMapper) IsBool() bool { return m.isSwitch }

func (m settingMapper) Decode(ctx *kong.DecodeContext, _ reflect.Value) error {
	text := "1"
	if ctx.Scan.Peek().Type == kong.FlagValueToken {
		text = ctx.Scan.Pop().String()
	}
	if earlier, given := m.into[ctx.Value.Name]; given && m.repeats {
		text = earlier + "," + text
	}
	m.into[ctx.Value.Name] = text
	return nil
}

var (
	// A dash also begins a count, an arrow and the name of stdin.
	flagStart = regexp.MustCompile(`^-[-a-zA-Z]`)
	number    = regexp.MustCompile(`^\d+$`)
)

// separate takes the flags out of args, each joined to its value. kong alone would take
// the "-2 (...)" of an advanced line for a flag, and no flag between two arguments.
func separate(args []string, known []*kong.Flag) (flags, rest []string, err error) {
	for len(args) > 0 {
		arg := args[0]
		args = args[1:]
		i := slices.IndexFunc(known, func(flag *kong.Flag) bool { return "--"+flag.Name == arg })
		switch {
		case arg == "--":
			return flags, append(rest, args...), nil
		case !flagStart.MatchString(arg):
			rest = append(rest, arg)
		case i >= 0 && !known[i].IsBool():
			if len(args) == 0 || strings.HasPrefix(args[0], "--") {
				return nil, nil, fmt.Errorf("%s needs a value", arg)
			}
			flags, args = append(flags, arg+"="+args[0]), args[1:]
		case i >= 0 && known[i].Hidden && looksLikeValue(args):
			// "--show-borders 0" would turn borders on, and take 0 for the size.
			return nil, nil, fmt.Errorf("%[1]s %[2]s is ambiguous: write %[1]s=%[2]s, or put the flag last", arg, args[0])
		default:
			flags = append(flags, arg)
		}
	}
	return flags, rest, nil
}

// looksLikeValue reports whether the arguments after a switch begin with what may be meant as its value.
func looksLikeValue(args []string) bool {
	if len(args) == 0 {
		return false
	}
	_, isValue := settings.SwitchWord(args[0])
	beginsLine := args[0] == "1" && len(args) > 1 && number.MatchString(args[1])
	return isValue && !beginsLine
}

type ranks int

func (r *ranks) UnmarshalText(text []byte) error {
	count := settings.Int(1, limits.MaxRanks)
	n, ok := count.Parse(string(text))
	if !ok {
		return fmt.Errorf("%q is not %s", text, count.Range)
	}
	*r = ranks(n)
	return nil
}

type timeout time.Duration

func (t *timeout) UnmarshalText(text []byte) error {
	length, ok := settings.Duration.Parse(string(text))
	if !ok {
		return fmt.Errorf("%q is not %s", text, settings.Duration.Range)
	}
	*t = timeout(length)
	return nil
}
