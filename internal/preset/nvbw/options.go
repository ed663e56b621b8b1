package nvbw

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
)

// Options of nvbandwidth that are accepted only so that its command lines run.
var (
	disableAffinity = settings.Setting[bool]{
		Name: "DISABLE_AFFINITY", Source: settings.FlagOnly, Type: settings.Switch, Default: "0",
		Help: "It has no effect: host memory is always on the GPU's nearest node",
	}
	perfFormatter = settings.Setting[bool]{
		Name: "PERF_FORMATTER", Source: settings.FlagOnly, Type: settings.Switch, Default: "0",
		Help: "It has no effect: the sums have one layout",
	}
)

func warnOfIdleOptions(r *runner.Runner) {
	if disableAffinity.Get(r.Settings) {
		r.Warn("-d (--disableAffinity) has no effect: host memory is always on the GPU's nearest node")
	}
	if perfFormatter.Get(r.Settings) {
		r.Warn("--perfFormatter has no effect: each sum is a line that begins with SUM")
	}
}

// An option is one of nvbandwidth's options, with how we spell it.
type option struct {
	short, long string
	// values is the most that it takes. ours is given once for each, with it in place of the %, or else just once.
	values int
	ours   string
}

const manyValues = 1 << 30

var options = []option{
	{"-t", "--testcase", manyValues, "--case=%"},
	{"-p", "--testcasePrefixes", manyValues, "--case-prefix=%"},
	{"-b", "--bufferSize", 1, "%M"},
	{"-i", "--testSamples", 1, "--num-iterations=%"},
	{"", "--loopCount", 1, "--loop-count=%"},
	{"-l", "--list", 0, "--list=1"},
	{"-s", "--skipVerification", 0, "--always-validate=-1"},
	{"-v", "--verbose", 0, "--show-details=1"},
	{"-j", "--json", 0, "--format=json"},
	{"-d", "--disableAffinity", 0, "--disable-affinity=1"},
	{"", "--perfFormatter", 0, "--perf-formatter=1"},
	{"-h", "--help", 0, "--help"},
	{"-m", "--useMean", 0, ""},
}

// optionsHelp lists the options for help.
func optionsHelp() string {
	var rows []string
	for _, o := range options {
		theirs := strings.TrimPrefix(o.short+", "+o.long, ", ") + map[int]string{1: " X", manyValues: " X..."}[o.values]
		ours := strings.NewReplacer("%M", "SIZE, in MiB", "=%", " X", "=1", "").Replace(o.ours)
		rows = append(rows, theirs+"\t"+cmp.Or(ours, "Nothing: figures are always means"))
	}
	return command.Section("nvbandwidth's spellings, after the name "+presetName, rows)
}

// TranslateOptions returns a command line in which nvbandwidth's options, where they follow
// the name nvbw, are written as ours. It leaves alone what it cannot read.
func TranslateOptions(args []string) []string {
	at := slices.Index(args, presetName)
	if at < 0 {
		return args
	}
	line, rest := slices.Clone(args[:at+1]), args[at+1:]
	for len(rest) > 0 && rest[0] != "--" {
		rest = append(expandOption(rest[0]), rest[1:]...)
		words, used := translateOption(rest)
		line, rest = append(line, words...), rest[used:]
	}
	return append(line, rest...)
}

// expandOption completes a long option that only one begins with, and takes apart a bundle such as -svb64.
func expandOption(word string) []string {
	if strings.HasPrefix(word, "--") {
		name, _, _ := strings.Cut(word, "=")
		matches := slices.DeleteFunc(slices.Clone(options), func(o option) bool { return !strings.HasPrefix(o.long, name) })
		if len(matches) == 1 {
			word = matches[0].long + word[len(name):]
		}
		return []string{word}
	}
	var words []string
	for letters, isOption := strings.CutPrefix(word, "-"); isOption && letters != ""; letters = letters[1:] {
		i := slices.IndexFunc(options, func(o option) bool { return o.short == "-"+letters[:1] })
		if i < 0 {
			break
		}
		if options[i].values > 0 || len(letters) == 1 {
			return append(words, "-"+letters)
		}
		words = append(words, options[i].short)
	}
	return []string{word}
}

// translateOption returns our words for the first of args, and how many of args those stand for.
func translateOption(args []string) (words []string, used int) {
	for _, o := range options {
		values, used := o.read(args)
		switch {
		case used == 0:
			continue
		case o.values == 0:
			return strings.Fields(o.ours), used
		case len(values) == 0:
			// Our own flag says that it needs a value.
			if flag, _, isFlag := strings.Cut(o.ours, "="); isFlag {
				return []string{flag}, used
			}
			return args[:1], 1
		}
		for _, value := range values {
			ours := o.ours
			if strings.Trim(value, "0123456789.") != "" {
				// A size that has a unit keeps it.
				ours = strings.TrimSuffix(ours, "M")
			}
			words = append(words, strings.Replace(ours, "%", value, 1))
		}
		return words, used
	}
	return args[:1], 1
}

// read returns the option's values and how many of args it takes, which is 0 unless they begin with it.
func (o option) read(args []string) (values []string, used int) {
	switch first := args[0]; {
	case first == o.long || o.short != "" && first == o.short:
	case o.values > 0 && strings.HasPrefix(first, o.long+"="):
		values = []string{first[len(o.long)+1:]}
	case o.values > 0 && o.short != "" && strings.HasPrefix(first, o.short):
		values = []string{first[len(o.short):]}
	default:
		return nil, 0
	}
	for used = 1; used < len(args) && len(values) < o.values && !strings.HasPrefix(args[used], "-"); used++ {
		values = append(values, args[used])
	}
	return values, used
}
