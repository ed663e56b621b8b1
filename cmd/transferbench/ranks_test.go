package main

import (
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const ringOfThree = "cmdline 256K 3 2 R0C0 R0E0 R1C0 R1C0 R1E0 R2C0 R2C0 R2E0 R0C0"

func TestRanksRunTogether(t *testing.T) {
	t.Parallel()
	for name, token := range map[string]string{"no secret": "", "a short secret": "hunter2"} {
		t.Run(name, func(t *testing.T) {
			j := newTestJob(t, 3, "TB_TOKEN="+token)
			// Rank 0 need not be the first.
			two, one := j.start(2, ringOfThree+" --output out.json"), j.start(1, ringOfThree)
			zero := j.start(0, ringOfThree+" --format json")
			wantEnd(t, 0, "^$", zero, one, two)
			wantJSON(t, zero.stdout.String(), "tests.0.transfers.*.dst", "R1C0 R2C0 R0C0")
			wantJSON(t, zero.stdout.String(), "tests.0.transfers.*.validated", "true true true")
		})
	}
}

func TestRanksShowTheirMachines(t *testing.T) {
	t.Parallel()
	ranks := newTestJob(t, 2).startAll(2, "--output out.json")
	wantEnd(t, 0, "^$", ranks...)
	wantJSON(t, ranks[0].result(), "machine.ranks.*.name", "R0 R1")
	if text := ranks[0].stdout.String(); !strings.Contains(text, "2 ranks on 1 host") {
		t.Errorf("stdout:\n%s", text)
	}
}

func TestRanksThatDifferOrCannotRun(t *testing.T) {
	t.Parallel()
	const line = "cmdline 4K 1 1 R0C0 R0E0 R1C0"
	for name, c := range map[string]struct{ zero, two, want string }{
		"setting":   {line, "NUM_ITERATIONS=3 " + line, `differ in NUM_ITERATIONS: it is "10" on R0, but "3" on R2\n`},
		"size":      {line, strings.Replace(line, "4K", "8K", 1), `differ in SIZE: it is "4096" on R0, but "8192" on R2\n`},
		"tests":     {line, strings.Replace(line, "R1", "R2", 1), `differ in the tests: .*R1C0" on R0, but .*R2C0" on R2\n`},
		"command":   {line, "nicp2p", `^\[ERROR\] the ranks differ in the command: it is "cmdline" on R0, but "nicp2p" on R2\n$`},
		"dry run":   {line, line + " --dry-run", `differ in --dry-run`},
		"bad value": {line, line + " --num-warmups x", `^\[ERROR\] on R2: --num-warmups is "x"`},
		"bad flag":  {line, "TB_RANK=1 " + line + " --colour --tb-rank 2", `^\[ERROR\] on R2: unknown flag --colour`},
		"format":    {line, line + " --format xml", `on R2: --format`},
		"engine":    {line, "TCP_INTERFACES=absent0 " + line, `on R2: .*absent0`},
		"simulate":  {line, line + " --simulate gh200", `on R2: --simulate runs in one process`},
		"output":    {line + " --output missing/out.json", line, `on R0: --output missing/out.json`},
		"no config": {"missing.cfg", line, `on R0: there is no preset or config file named "missing.cfg"`},
		"preset":    {"p2p", "p2p", `on R0, R2: p2p measures one machine.*TB_NUM_RANKS=1`},
	} {
		t.Run(name, func(t *testing.T) {
			j := newTestJob(t, 3)
			wantEnd(t, 1, "(?m)"+c.want, j.start(0, c.zero), j.start(1, line), j.start(2, c.two))
		})
	}
}

func TestRanksCompareTheirConfigs(t *testing.T) {
	t.Parallel()
	const config = "# ring\n1 1 R0C0 R0E0 R1C0\n"
	j := newTestJob(t, 3)
	wantEnd(t, 0, "^$", j.start(0, "a.cfg 4K", "a.cfg", config), j.start(1, "a.cfg 4K"),
		j.start(2, "b.cfg 4096", "b.cfg", strings.ReplaceAll(config, "\n", "\r\n")))

	j = newTestJob(t, 3)
	wantEnd(t, 1, `(?s)the name of the config: .* on R1\n.*the tests in the config: .* on R2\n`,
		j.start(0, "a.cfg", "a.cfg", config), j.start(1, "b.cfg"), j.start(2, "a.cfg", "a.cfg", config+config))
}

func TestRanksExitAsRankZeroDoes(t *testing.T) {
	t.Parallel()
	j, line := newTestJob(t, 3), "cmdline 4K 1 1 R0C0 R0E0 R7C0"
	zero, one, quiet := j.start(0, line), j.start(1, line), j.start(2, "TB_SINGLE_LOG=1 "+line)
	wantEnd(t, 1, "R7", zero)
	wantEnd(t, 1, "rank R1 exits with code 1", one)
	wantEnd(t, 1, "^$", quiet)
}

func TestRanksGoOnlyWhenTheResultsAreWritten(t *testing.T) {
	t.Parallel()
	j, line := newTestJob(t, 2), "cmdline 4K 1 1 R0C0 R0C0 R0C0 --num-iterations 10000 --use-interactive --format json"
	zero := j.start(0, line)
	// Nobody reads its stdout, and the samples are more than a pipe holds.
	zero.stdout.mu.Lock()
	one := j.start(1, line)
	zero.press(2)
	func() {
		defer zero.stdout.mu.Unlock()
		zero.await(1, "Enter to validate")
		select {
		case <-one.ended:
			t.Error("rank 1 went first")
		case <-time.After(time.Second):
		}
	}()
	wantEnd(t, 0, "", zero, one)
	wantJSON(t, zero.stdout.String(), "tests.0.transfers.0.seconds.len", "10000")
}

func TestRanksThatNeedNoOthersDoNotWait(t *testing.T) {
	t.Parallel()
	saved := filepath.Join(t.TempDir(), "saved.json")
	check(t, command(t, "", "cmdline", "4K", "1 1 C0 C0 C0", "--output", saved).Run())
	j := newTestJob(t, 2)
	type end struct {
		code   int
		stderr string
	}
	fine := end{0, "^$"}
	for line, want := range map[string]end{
		"--help": fine, "--version": fine, "presets": fine, "envvars": fine, "help": fine, "report " + saved: fine,
		"compare " + saved + " absent.json": {1, "absent.json: no such file"},
	} {
		zero, one := j.start(0, line), j.start(1, line)
		wantEnd(t, want.code, want.stderr, zero)
		if zero.stdout.String() == "" {
			t.Errorf("%s printed nothing", line)
		}
		<-one.ended
		if one.ProcessState.ExitCode() != want.code || one.stdout.String() != zero.stdout.String() {
			t.Errorf("%s on rank 1 exited with %d, and printed %q", line, one.ProcessState.ExitCode(), &one.stdout)
		}
	}
}

func TestRanksOnATakenPort(t *testing.T) {
	t.Parallel()
	j := newTestJob(t, 2)
	listener, err := net.Listen("tcp", j.address())
	check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	wantEnd(t, 1, fmt.Sprintf("cannot listen on port %d: address already in use", j.port), j.start(0, ringOfThree))
}

func TestRanksAreSimulatedOnlyOnRequest(t *testing.T) {
	for line, want := range map[string]string{
		"--ranks 2":                      "--ranks needs --simulate",
		"--ranks 0 --simulate gh200":     `--ranks: "0" is not an integer from 1`,
		"p2p --ranks 2 --simulate gh200": "p2p measures one machine",
	} {
		if _, stderr, code := runLine(t, line, false); code != 1 || !strings.Contains(stderr, want) {
			t.Errorf("%s exits with %d: %s", line, code, stderr)
		}
	}
	result := consume(t, 0, "cmdline 1M 1 4 R2G0 R2G0 R2G1 --simulate hgx-h100 --ranks 3 --format json")
	wantJSON(t, result, "machine.ranks.*.name", "R0 R1 R2")
	wantJSON(t, result, "tests.0.transfers.0.peak_gbps", "450")
}
