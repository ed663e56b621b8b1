package main

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// These tests hold the text output to what other people's scripts look for in TransferBench's.

// consume runs a command line such as "NAME=1 a2a 4M" on a simulated machine with eight GPUs and
// two NUMA nodes. It returns stdout and stderr together, as those scripts read them.
func consume(t *testing.T, wantCode int, line string) string {
	t.Helper()
	output, _, code := runLine(t, line+" --simulate hgx-h100", true)
	if code != wantCode {
		t.Fatalf("the exit code is %d, want %d:\n%s", code, wantCode, output)
	}
	return output
}

// runLine runs a command line that may begin with variables. If merged, stderr goes into stdout.
func runLine(t *testing.T, line string, merged bool) (stdout, stderr string, code int) {
	words := strings.Fields(line)
	variables := 0
	for strings.Contains(words[variables], "=") {
		variables++
	}
	cmd := command(t, "", words[variables:]...)
	cmd.Env = append(cmd.Env, words[:variables]...)
	var out, errs bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &errs
	if merged {
		cmd.Stderr = &out
	}
	code = exitCode(cmd.Run())
	return out.String(), errs.String(), code
}

// wantFigures checks how often a pattern matches, and that each of its groups is a number above 0.
func wantFigures(t *testing.T, output, pattern string, count int) {
	t.Helper()
	matches := regexp.MustCompile("(?m)"+pattern).FindAllStringSubmatch(output, -1)
	if len(matches) != count {
		t.Fatalf("%s matches %d times, want %d:\n%s", pattern, len(matches), count, output)
	}
	for _, match := range matches {
		for _, text := range match[1:] {
			if figure, err := strconv.ParseFloat(text, 64); err != nil || figure <= 0 {
				t.Errorf("%q in %q is no figure", text, match[0])
			}
		}
	}
}

const (
	spacedFigure = ` +([\d.]+)`
	eitherBar    = ` *[|│]`
	uniDir       = `Averages \(During UniDir\):`
)

// A health test fails a run that prints any of these.
var forbiddenWords = regexp.MustCompile(`(?i)ABORT|FATAL|Traceback|No such file|test FAIL |test ERROR `)

func TestConsumers(t *testing.T) {
	figures := func(count int) string { return strings.Repeat(spacedFigure, count) }
	for name, c := range map[string]struct {
		line string
		// patterns say how often each must match.
		patterns map[string]int
	}{
		"cvs a2a": {"a2a", map[string]int{`RTotal *│?` + figures(8): 1}},
		"cvs p2p": {"p2p", map[string]int{uniDir + figures(4): 1, `Averages \(During  BiDir\):` + figures(4): 1}},
		"cvs scaling": {"GFX_TEMPORAL=3 GFX_UNROLL=32 scaling", map[string]int{
			`^NumCUs +CPU00 +CPU01 +GPU00`: 1, `^ *Best` + strings.Repeat(spacedFigure+`\( *(\d+)\)`, 3): 1,
		}},
		"cvs schmoo":   {"GFX_UNROLL=32 SWEEP_MIN=32 schmoo", map[string]int{`^ *32` + figures(6) + `$`: 1}},
		"cvs a2asweep": {"NUM_ITERATIONS=1 NUM_WARMUPS=0 a2asweep 4K", map[string]int{`^ +\d+` + figures(6) + `$`: 6}},
		"cvs example config": {"../../examples/gpu-pair.cfg", map[string]int{
			`Test \d+:$`: 6,
			`Transfer \d+` + eitherBar + spacedFigure + ` GB/s`:      9,
			`Executor: GPU \d+` + eitherBar + spacedFigure + ` GB/s`: 6,
		}},
		"GEAK a2a": {"MEM_TYPE=2 GPU_MEM_TYPE=2 a2a", map[string]int{`^Aggregate bandwidth \(CPU Timed\):` + spacedFigure + ` GB/s$`: 1}},
		"GEAK p2p": {"MEM_TYPE=2 GPU_MEM_TYPE=2 P2P_MODE=1 p2p", map[string]int{uniDir + `(?: +\S+){3}` + spacedFigure + `$`: 1}},
		"rack cmdline": {"cmdline 256M 2 8 (R0G0->R0G0->R0G1) (R0G1->R0D1->R0G0)", map[string]int{
			`Transfer \d+` + eitherBar + spacedFigure + ` GB/s.* G\d -> [GD]\d:\d+ -> G\d`: 2,
			`Aggregate \(CPU\)` + eitherBar + spacedFigure + ` GB/s`:                       1,
		}},
		"rack a2a":       {"a2a 16M", map[string]int{`\[#Ranks:(\d+)\]`: 1}},
		"rack smoketest": {"smoketest", map[string]int{`^All tests passed$`: 1, smokeRow(`[*.]{3}`): 8}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			output := consume(t, 0, c.line)
			for pattern, count := range c.patterns {
				wantFigures(t, output, pattern, count)
			}
			if word := forbiddenWords.FindString(output); word != "" {
				t.Errorf("the output has %q", word)
			}
		})
	}
}

// smokeRow matches a row of smoketest whose three cells, between ASCII bars, all match cell.
func smokeRow(cell string) string {
	cell = ` +` + cell + ` +\|`
	return `^\|[^|]+\| ALL \| +(\d+) +\|` + cell + ` +(\d+) +\|` + cell + cell + `$`
}

func TestRackSuite(t *testing.T) {
	for line, patterns := range map[string]map[string]int{
		"cmdline 64M 2 8 (R0G0->R0G0->R1G1) (R1G1->R1D1->R0G0)": {
			`Transfer \d+` + eitherBar + spacedFigure + ` GB/s.* R\dG\d -> R\d[GD]\d:\d+ -> R\dG\d`: 2,
			`Aggregate \(CPU\)` + eitherBar + spacedFigure + ` GB/s`:                                1,
		},
		"smoketest 64K": {`^Running tests on 8 GPUs total across 2 rank\(s\)$`: 1, `^All tests passed$`: 1, smokeRow(`\*`): 8},
		"poda2a 16M": {
			`\[#Ranks:(2)\]`: 1, `RTotal` + strings.Repeat(` │`+strings.Repeat(spacedFigure, 4), 2) + strings.Repeat(` │`+spacedFigure, 2) + ` │$`: 1,
		},
		"podp2p 16M": {`│ +GPU \d+ │` + strings.Repeat(strings.Repeat(spacedFigure, 4)+` │`, 2) + `$`: 8},
	} {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			output, _, code := runLine(t, "NUM_ITERATIONS=1 NUM_WARMUPS=0 "+line+" --simulate gb200-nvl72 --ranks 2", true)
			if code != 0 || forbiddenWords.MatchString(output) {
				t.Fatalf("the exit code is %d:\n%s", code, output)
			}
			for pattern, count := range patterns {
				wantFigures(t, output, pattern, count)
			}
		})
	}
}

func TestPreflightSeesFailedCells(t *testing.T) {
	t.Parallel()
	output := consume(t, 2, "SHOW_BORDERS=0 smoketest 64K --fault corrupt:G1-G2")
	wantFigures(t, output, smokeRow(`\*`), 2)
	wantFigures(t, output, smokeRow(`F`), 6)
	wantFigures(t, output, `All tests passed`, 0)
}
