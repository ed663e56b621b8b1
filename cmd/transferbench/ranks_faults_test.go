package main

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
)

const quickToLose = "TB_RANK_TIMEOUT=3s"

func TestRankThatNeverArrives(t *testing.T) {
	t.Parallel()
	j := newTestJob(t, 4)
	const line = "nicp2p --transport tcp --output out.json --output out.txt"
	two, zero := j.start(2, line), j.start(0, "TB_JOIN_TIMEOUT=3s "+line)
	wantEnd(t, 4, "(?s)rank R1 was lost: it did not join within 3s\n.*rank R3 was lost", zero, two)
	wantJSON(t, zero.result(), "findings.*.part", "R1 R3")
	if text := readFile(t, filepath.Join(zero.Dir, "out.txt")); !strings.Contains(text, "(Multi-node mode)") {
		t.Errorf("the saved text is %q", text)
	}
	if text, _, _ := runLine(t, "report "+filepath.Join(zero.Dir, "out.json"), false); !strings.Contains(text, "(Multi-node mode)") {
		t.Errorf("the report is %q", text)
	}
	wantJSON(t, zero.result(), "verdict", "stuck")

	wantEnd(t, 4, `rank R0 was lost: it did not answer within 1s at 127.0.0.1:\d+ \(connection refused\)`, j.start(1, "TB_JOIN_TIMEOUT=1s "+line))
}

func TestRankThatDies(t *testing.T) {
	t.Parallel()
	for _, config := range []string{withoutRank2, withRank2} {
		ranks := newTestJob(t, 3).startPaused(config, "")
		check(t, ranks[2].Process.Kill())
		wantEnd(t, 4, "rank R2 was lost: its connection closed", ranks[:2]...)
		wantLost(t, ranks[0], "R2")
	}
}

func TestRankThatDiesInATransfer(t *testing.T) {
	t.Parallel()
	ranks := newTestJob(t, 3).startPaused(withRank2, "--num-iterations 200")
	ranks[0].press(1)
	time.Sleep(10 * time.Millisecond)
	check(t, ranks[2].Process.Kill())
	wantEnd(t, 4, "rank R2 was lost: its connection closed", ranks[:2]...)
	wantLost(t, ranks[0], "R2")
	wantJSON(t, ranks[0].result(), "tests.1.transfers.*.gbps", "null null")
}

func TestRankThatStalls(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{"idle": withoutRank2, "in a test": withRank2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ranks := newTestJob(t, 3, quickToLose).startPaused(config, "")
			check(t, ranks[2].Process.Signal(syscall.SIGSTOP))
			ranks[0].press(2)
			const want = "rank R2 was lost: it was silent for 3s"
			wantEnd(t, 4, want, ranks[:2]...)
			wantLost(t, ranks[0], "R2")
			check(t, ranks[2].Process.Signal(syscall.SIGCONT))
			wantEnd(t, 4, want, ranks[2])
		})
	}
}

func TestRankZeroIsLost(t *testing.T) {
	t.Parallel()
	for signal, reason := range map[syscall.Signal]string{syscall.SIGKILL: "its connection closed", syscall.SIGSTOP: "it was silent for 3s"} {
		ranks := newTestJob(t, 3, quickToLose, "TB_SINGLE_LOG=1").startPaused(withRank2, "")
		check(t, ranks[0].Process.Signal(signal))
		wantEnd(t, 4, "rank R0 was lost: "+reason, ranks[1:]...)
	}
}

func TestRanksAreInterruptedTogether(t *testing.T) {
	t.Parallel()
	for rank, c := range map[int]struct {
		signal syscall.Signal
		code   int
		want   string
	}{0: {syscall.SIGINT, 130, "interrupted by SIGINT\n"}, 2: {syscall.SIGTERM, 143, "interrupted by SIGTERM on rank R2\n"}} {
		ranks := newTestJob(t, 3).startPaused(withRank2, "")
		check(t, ranks[rank].Process.Signal(c.signal))
		wantEnd(t, c.code, c.want, ranks[0])
		wantEnd(t, c.code, "exits with code", ranks[1:]...)
		wantJSON(t, ranks[0].result(), "tests.*.status", "ok skipped")
		wantJSON(t, ranks[0].result(), "findings.len", "0")
	}
}

func TestRanksShareATimeLimit(t *testing.T) {
	t.Parallel()
	const line = "cmdline 4K 1 1 R0C0 R0E0 R1C0 --output out.json --num-iterations "
	j := newTestJob(t, 2)
	zero, one := j.start(0, line+"1000000000"), j.start(1, line+"1000000000 --timeout 3s")
	wantEnd(t, 4, "stopped by its time limit of 3s on rank R1", zero)
	wantEnd(t, 4, "exits with code 4", one)

	// For endless iterations, it is the normal end.
	j = newTestJob(t, 2)
	zero, one = j.start(0, line+"0"), j.start(1, line+"0 --timeout 3s")
	wantEnd(t, 0, "", zero, one)
	wantJSON(t, zero.result(), "tests.*.transfers.*.validated", "true")
}

func TestRanksThatAreBusyOrSuspendedTogetherAreNotLost(t *testing.T) {
	t.Parallel()
	// Rank 2 is heard of only by its heartbeats, while the others spin on every CPU.
	spin := fmt.Sprintf("2 %d R0C0 R0C0 R0C0 R1C0 R1C0 R1C0\n", runtime.NumCPU())
	ranks := newTestJob(t, 3, "TB_RANK_TIMEOUT=2s").startAll(3, "spin.cfg 1M --num-iterations 0 --use-interactive --output out.json", "spin.cfg", spin)
	ranks[0].await(1, "Enter to start")
	for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGCONT} {
		for _, r := range ranks {
			check(t, r.Process.Signal(signal))
		}
		ranks[0].press(1)
		time.Sleep(2500 * time.Millisecond)
	}
	check(t, ranks[0].Process.Signal(syscall.SIGINT))
	wantEnd(t, 130, "", ranks...)
	wantJSON(t, ranks[0].result(), "findings.len", "0")
}
