package main

import (
	"fmt"
	"strings"
)

// The cost of a refusal, and the lengths of the configs whose costs are compared.
const (
	refusalSeconds, refusalMegabytes = 1, 200
	shortConfig, longConfig          = 10_000, 100_000
)

const copyLine = "1 4 (G0->G0->G1)\n"

// A refusal is a command that is past a limit.
type refusal struct {
	what string
	// config, if there is one, goes into a file whose path comes before the arguments.
	config string
	args   []string
	// phrase is what its error must say.
	phrase string
}

func refusals() []refusal {
	line := func(text, phrase string) refusal {
		return refusal{"`" + text + "`", "", []string{"cmdline", "1M", text}, phrase}
	}
	return []refusal{
		line("1 4 G*G*G*G*G*G* G* G*G*G*G*G*G*", "more than 65536 transfers"),
		line("1 4 G0 G0 G[0..4000000000]", "at most 2147483646"),
		line("-1 G0 G0 G1 4 99999999999G", "at most 16384G"),
		line("1 65536 G*G*G* G* G*", "GPU sub-executors in all"),
		{"`SWEEP_MAX_POW2=63`", copyLine, []string{"0", "--sweep-max-pow2=63"}, "from 2 to 43"},
		{"An endless stream", "", []string{"/dev/urandom"}, "larger than 32 MiB"},
		{"A binary file of 30 MB", strings.Repeat("\x7fELF\x02\x01\x01\x00", 30e6/8), nil, "binary"},
		{"A log of 30 MB", strings.Repeat("Jan 12 06:25:01 node17 cron: session opened for user root\n", 30_000_000/58), nil, "is this a config?"},
		{"One line of 30 MB", strings.Repeat("G0 ", 30e6/3), nil, "longer than 4 MiB"},
		{"1,000,001 lines", strings.Repeat(copyLine, 1_000_001), nil, "more than 1000000 lines"},
		{"An index past the limit after 100,000 good lines", strings.Repeat(copyLine, longConfig) + "1 4 G0 G0 G4000000000", nil, "at most 2147483646"},
		{"17 lines of 32,768 transfers", strings.Repeat("1 4 G*G*G* G* G*\n", 17), nil, "sources and destinations"},
	}
}

// A cost is what one process took.
type cost struct {
	seconds float64
	peak    int64
}

func (c cost) time() (float64, error)   { return c.seconds, nil }
func (c cost) memory() (float64, error) { return float64(c.peak) / 1e6, nil }

// costs runs our binary on eight simulated GPUs. It must end with the exit code, and say the phrase.
func (b *bench) costs(rounds int, config string, args []string, code int, phrase string) (all runs[cost]) {
	all.err = b.ours.ready()
	if all.err == nil && config != "" {
		var path string
		path, all.err = b.writeConfig(config)
		args = append([]string{path}, args...)
	}
	// The shell keeps only stderr, and makes a success of the wanted exit code.
	shell := []string{"-c", fmt.Sprintf(`"$@" 2>&1 >/dev/null; test $? = %d`, code), "sh", b.ours.path, "--simulate=hgx-h100"}
	for range rounds {
		all.add(func() (cost, error) {
			out, peak, err := b.runWatched(&program{path: "/bin/sh"}, append(shell, args...)...)
			if err == nil && !strings.Contains(out.stdout, phrase) {
				err = fmt.Errorf("it did not say %q, but %.200q", phrase, lastLine(out.stdout))
			}
			return cost{out.seconds, peak}, err
		})
	}
	return all
}

func (b *bench) limits() []row {
	var rows []row
	for _, r := range refusals() {
		costs := b.costs(b.rounds, r.config, r.args, 1, r.phrase)
		rows = append(rows,
			row{r.what + ": time", seconds, below(refusalSeconds), costs.samples(cost.time), nil},
			row{r.what + ": memory", megabytes, below(refusalMegabytes), costs.samples(cost.memory), nil})
	}
	inStep := func(what string, rounds int, lastLine string, code int, phrase string) {
		run := func(lines int) runs[cost] {
			return b.costs(rounds, strings.Repeat(copyLine, lines)+lastLine, []string{"4K", "--num-iterations=1", "--num-warmups=0"}, code, phrase)
		}
		short, long := run(shortConfig), run(longConfig)
		rows = append(rows,
			row{what + ": time", seconds, atMost(11), long.samples(cost.time), new(short.samples(cost.time))},
			row{what + ": memory", megabytes, atMost(11), long.samples(cost.memory), new(short.samples(cost.memory))})
	}
	// A last line that the machine cannot run ends the command once all have been read, expanded and checked.
	inStep("Checking 100,000 lines, against 10,000", b.rounds, "1 4 G0 G0 G8", 1, "there is no G8")
	inStep("Running 100,000 lines, against 10,000, once each", 1, "", 0, "")
	return rows
}
