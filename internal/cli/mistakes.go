package cli

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/preset/config"
	"github.com/go-transferbench/transferbench/internal/render"
)

const sizeAdvice, gpuAdvice = "the size is an argument, as in p2p 64M", "CUDA_VISIBLE_DEVICES chooses the GPUs"

// flagAdvice answers the flags that other tools have, for what is done in another way here.
var flagAdvice = map[string]string{
	"size": sizeAdvice, "bytes": sizeAdvice, "gpu": gpuAdvice, "gpus": gpuAdvice, "device": gpuAdvice, "devices": gpuAdvice,
}

// flagName returns the name that a word would have as a flag, however it is dashed or capitalised.
func flagName(word string) string {
	name, _, _ := strings.Cut(word, "=")
	return strings.ReplaceAll(strings.ToLower(strings.TrimLeftFunc(name, isDash)), "_", "-")
}

func isDash(r rune) bool { return unicode.Is(unicode.Pd, r) || r == '−' }

// checkWords refuses a flag that does not exist or is empty, and an argument that was meant as a flag or a variable.
func checkWords(flags, args []string, set *flag.FlagSet) error {
	for _, word := range flags {
		typed, value, hasValue := strings.Cut(word, "=")
		switch name, isLong := strings.CutPrefix(typed, "--"); {
		case !isLong || set.Lookup(name) == nil:
			return fmt.Errorf("unknown flag %s; %s", typed, flagHint(flagName(word), args))
		case hasValue && value == "" && slices.Contains(ownFlags(), name):
			// With --simulate "$UNSET", the real machine would be run.
			return fmt.Errorf("%s needs a value", typed)
		}
	}
	for _, arg := range args {
		name := flagName(arg)
		variable, value, assigns := strings.Cut(arg, "=")
		switch {
		case set.Lookup(name) == nil:
		case strings.IndexFunc(arg, isDash) == 0 && arg[0] != '-':
			return fmt.Errorf("%s begins with a dash that an editor has changed: write --%s", arg, name)
		case assigns && variable == strings.ToUpper(variable):
			return fmt.Errorf("%s sets nothing after the program's name: write --%s=%s", arg, name, value)
		}
	}
	return nil
}

// ownFlags names the flags that are not settings.
func ownFlags() (names []string) {
	for _, f := range Flags() {
		names = append(names, f.Name)
	}
	return names
}

// flagHint says what may have been meant by a flag that does not exist.
func flagHint(name string, args []string) string {
	if _, err := render.FormatNamed(name); err == nil {
		return fmt.Sprintf("did you mean --format %s?", name)
	}
	// The value of the unknown flag may stand before the preset's name.
	p, list := config.File(""), "--help lists the flags"
	for _, arg := range args {
		if named, ok := Named(arg); ok {
			p, list = named, fmt.Sprintf("--help and %s --help list the flags", arg)
			break
		}
	}
	names := ownFlags()
	// A letter begins too many settings to tell anything.
	if len(name) > 1 {
		names = append(names, p.Flags()...)
	}
	return cmp.Or(flagAdvice[name], command.Suggest(name, "--", names), list)
}
