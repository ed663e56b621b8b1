package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/alecthomas/kong"

	"github.com/go-transferbench/transferbench/internal/preset"
	"github.com/go-transferbench/transferbench/internal/render"
)

// flagAdvice answers the flags that other tools have, for what is done in another way here.
var flagAdvice = []struct {
	flags  []string
	advice string
}{
	{[]string{"size", "bytes"}, "the size is an argument, as in p2p 64M"},
	{[]string{"gpu", "gpus", "device", "devices"}, "CUDA_VISIBLE_DEVICES chooses the GPUs"},
}

// flagName returns the name that a word would have as a flag, however it is dashed or capitalised.
func flagName(word string) string {
	name, _, _ := strings.Cut(word, "=")
	return strings.ReplaceAll(strings.ToLower(strings.TrimLeftFunc(name, isDash)), "_", "-")
}

func isDash(r rune) bool { return unicode.Is(unicode.Pd, r) || r == '−' }

// checkWords refuses a flag that does not exist or is empty, and an argument that was meant as a flag or a variable.
// kong would suggest the flags of any preset, and take -version for the letters v, e, r and so on.
func checkWords(flags, args []string, known []*kong.Flag) error {
	named := func(name string) bool {
		return slices.ContainsFunc(known, func(flag *kong.Flag) bool { return flag.Name == name })
	}
	for _, flag := range flags {
		typed, value, hasValue := strings.Cut(flag, "=")
		switch name, isLong := strings.CutPrefix(typed, "--"); {
		case typed == "-h":
		case !isLong || !named(name):
			return fmt.Errorf("unknown flag %s; %s", typed, flagHint(flagName(flag), args, known))
		case hasValue && value == "" && slices.Contains(ownFlags(known), name):
			// With --simulate "$UNSET", the real machine would be run.
			return fmt.Errorf("%s needs a value", typed)
		}
	}
	for _, arg := range args {
		name := flagName(arg)
		variable, value, assigns := strings.Cut(arg, "=")
		switch {
		case !named(name):
		case strings.IndexFunc(arg, isDash) == 0 && arg[0] != '-':
			return fmt.Errorf("%s begins with a dash that an editor has changed: write --%s", arg, name)
		case assigns && variable == strings.ToUpper(variable):
			return fmt.Errorf("%s sets nothing after the program's name: write --%s=%s", arg, name, value)
		}
	}
	return nil
}

// ownFlags names the flags that are not settings.
func ownFlags(known []*kong.Flag) (names []string) {
	for _, flag := range known {
		if !flag.Hidden {
			names = append(names, flag.Name)
		}
	}
	return names
}

// flagHint says what may have been meant by a flag that does not exist.
func flagHint(name string, args []string, known []*kong.Flag) string {
	if _, err := render.FormatNamed(name); err == nil {
		return fmt.Sprintf("did you mean --format %s?", name)
	}
	for _, each := range flagAdvice {
		if slices.Contains(each.flags, name) {
			return each.advice
		}
	}
	// The value of the unknown flag may stand before the preset's name.
	p, list := preset.Config(""), "--help lists the flags"
	for _, arg := range args {
		if named, ok := preset.Named(arg); ok {
			p, list = named, fmt.Sprintf("--help and %s --help list the flags", arg)
			break
		}
	}
	names := ownFlags(known)
	// A letter begins too many settings to tell anything.
	if len(name) > 1 {
		names = append(names, p.Flags()...)
	}
	return cmp.Or(preset.Suggest(name, "--", names), list)
}
