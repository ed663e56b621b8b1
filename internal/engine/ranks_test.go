package engine

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-transferbench/transferbench/internal/engine/lockstep"
	"github.com/go-transferbench/transferbench/internal/nic/tcp"
	"github.com/go-transferbench/transferbench/transfer"
)

// oneHost puts the first two simulated ranks on one machine.
const oneHost = "ranks-per-host=2"

func openRanks(t *testing.T, ranks int, faults ...string) *Engine {
	t.Helper()
	var e *Engine
	t.Cleanup(func() {
		for _, each := range append(e.followers, e) {
			if err := each.simulator.Leaks(); err != nil {
				t.Errorf("R%d: %v", each.rank, err)
			}
		}
	})
	e = openWith(t, Config{Simulate: "hgx-h100", Ranks: ranks, Faults: faults})
	return e
}

var acrossRanks = []string{
	"R0G0 R0I0.1 R1G1", "R0G0 R1I1.0 R1G1", "R2C0 R2I3.3 R1H1", "R1G2 R1N2.5 R1G5", "R2K0 R2N0.0 R0P3",
	"R0C0 R0E0 R1C1", "R2C0 R1E0 R1C0",
	"R0G0 R0G0 R1G1", "R1G3 R0G0 R0G0", "R1G3 R0G0 N", "N R1G0 R0G0", "R0G0R1G1R1C0 R1G2 R0G3R1G4",
	"R0G0 R0D0 R1G1", "R0G0 R1D2 R0G1", "R0G0 R0T0 R1G1", "R1G0 R1B0 R0G1",
	"R2G0 R2G0 R2G1", "R1C0 R1C0 R1C1",
}

func TestEveryExecutorAcrossRanks(t *testing.T) {
	e := openRanks(t, 3, oneHost)
	for _, validation := range []transfer.Validation{transfer.ValidateAtEnd, transfer.ValidateEveryIteration} {
		options := transfer.Options{Bytes: 1<<20 + 12, ByteOffset: 4, Iterations: 2, Warmups: 1, Validation: validation, ValidateSource: true}
		for _, route := range acrossRanks {
			mustRun(t, e, "1 3 ("+route+")", options)
		}
		result := mustRun(t, e, fmt.Sprintf("%d 3 (%s)", len(acrossRanks), strings.Join(acrossRanks, ") (")), options)
		for _, each := range result.Transfers {
			for i, m := range slices.Concat(each.Transfer.Src, each.Transfer.Dst) {
				if b := each.Buffers[i]; b.Mem != m || b.At.Rank != m.Rank || b.Address == 0 {
					t.Errorf("%s: buffer %d is %+v", each.Transfer, i, b)
				}
			}
		}
		if !slices.IsSortedFunc(result.Executors, func(a, b transfer.ExecutorResult) int { return a.Exe.Rank - b.Exe.Rank }) {
			t.Errorf("executors are not in the order of their ranks: %v", result.Executors)
		}
	}
}

func TestAdaptersOfWritesAndReads(t *testing.T) {
	e := openWith(t, Config{Simulate: "hgx-h100", Ranks: 2, ClosestNICs: []int{7}})
	result := mustRun(t, e, "3 1 (R0G0 R0I2.3 R1G0) (R0G0 R1I2.3 R1G0) (R0G0 R0N0.4 R1G4)", quick(1<<20))
	for i, want := range [][2]int{{2, 3}, {3, 2}, {7, 4}} {
		if each := result.Transfers[i]; [2]int{each.SrcAdapter, each.DstAdapter} != want {
			t.Errorf("%s went from NIC %d to NIC %d, want %v", each.Transfer, each.SrcAdapter, each.DstAdapter, want)
		}
	}
	var executors []string
	for _, each := range result.Executors {
		executors = append(executors, fmt.Sprint(transfer.SeveralRanks.Exe(each.Exe), each.Transfers))
	}
	if want := []string{"R0I2[0]", "R0I7[2]", "R1I2[1]"}; !slices.Equal(executors, want) {
		t.Errorf("the executors are %v, want %v", executors, want)
	}
}

func TestNICFilterAndClosest(t *testing.T) {
	e := openWith(t, Config{Simulate: "hgx-h100", Ranks: 2, NICFilter: "[26]$", Faults: []string{"slow-nic:R1I6=0.5"}})
	result := mustRun(t, e, "2 1 (R0G2 R0N2.2 R1G2) (R0G6 R0N6.6 R1G6)", quick(1<<28))
	assertNear(t, "the second NIC that is kept", result.Transfers[1].GBps()/result.Transfers[0].GBps(), 0.5, 0.02)
	if none := openWith(t, Config{Simulate: "hgx-h100", NICFilter: "eth"}).Topology(); len(none.NICs) > 0 || !strings.Contains(none.NoNIC, "filter") {
		t.Errorf("a filter that matches nothing leaves %v, because %q", none.NICs, none.NoNIC)
	}
	for want, config := range map[string]Config{
		"no regular expression": {NICFilter: "("}, "NIC 8 is given": {Simulate: "hgx-h100", ClosestNICs: []int{8}}, "launcher": {Ranks: 2},
	} {
		if _, err := Open(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", config, err, want)
		}
	}
}

func TestRefusalsAcrossRanks(t *testing.T) {
	e := openRanks(t, 3, "down:R2I1", "missing:R2G7")
	for route, want := range map[string]string{
		"R3G0 R0I0.0 R0G0 1":           "there is no R3G0: this run has 3 ranks, R0 to R2",
		"R2G7 R2G0 R2G0 1":             "there is no R2G7: R2 (simulated-2) has 7 GPUs",
		"R0G0 R2I0.0 R1G0 1":           "must be on the rank of the source",
		"R0G0 R0I0 R1G0 1":             "as in R0I0.0",
		"R0G0 R0I0.8 R1G0 1":           "there is no R1I8: R1 (simulated-1) has 8 NICs",
		"R0G0 R0N0.1 R2G1 1":           "cannot carry data",
		"R0G0 R0N0B.0 R1G0 1":          "has no slot B",
		"R0M0 R0I0.0 R1G0 1":           "managed memory",
		"R0G0R0G1 R0I0.0 R1G0 1":       "exactly one source",
		"R0G0 R0I0.0 N 1":              "exactly one destination",
		"R0G0 R0I0.0 R1G0 1025":        "from 1 to 1024",
		"R0G0 R0E0 R1C0 1":             "host memory only",
		"R0C0 R0E0 R0C1 1":             "between two ranks",
		"R0C0 R0E1 R1C0 1":             "1 network interface, E0",
		"R0C0 R0C0 R1C0 1":             "a CPU cannot reach R1C0",
		"R0G0 R0G0 R1C0 1":             "only the device memory",
		"R0G0 R0D0 R1G0 1":             "neither a machine nor an NVLink domain",
		"N R0G0 R1G0) +9 (N R1G0 R0G0": "stays within one rank",
	} {
		var refusal *transfer.Refusal
		if err := e.Check(parse(t, e, "-1 ("+route+")"), transfer.Options{}); !errors.As(err, &refusal) || !strings.Contains(refusal.Reason, want) {
			t.Errorf("%s: got %v, want %q", route, err, want)
		}
	}
}

// The rank that finds the wrong data is not the one that timed it.
func TestWrongDataOnAnotherRankSpoilsTheTiming(t *testing.T) {
	for fault, route := range map[string]string{
		"corrupt:R0-R1": "R0G0 R0I0.0 R1G0", "drop:R0-R1": "R0C0 R0E0 R1C0", "corrupt:R1-R0": "R1C0 R0I0.0 R0C0",
		"corrupt:R0G0-R1G1": "R0G0 R0G0 R1G1", "corrupt:R1G1-R0G0": "R1G1 R0G0 N",
	} {
		e := openRanks(t, 3, oneHost, fault)
		result, err := e.Run(t.Context(), parse(t, e, "2 2 (R2G0 R2I0.0 R0G0) ("+route+")"), quick(1<<20))
		if !errors.Is(err, transfer.ErrMismatch) {
			t.Fatalf("%s: got %v", fault, err)
		}
		sound, bad := result.Transfers[0], result.Transfers[1]
		if bad.Mismatch == nil || bad.Validated || bad.Measured() || result.Executors[0].Measured() || result.Aggregate.Measured() {
			t.Errorf("%s: a figure for wrong data in %+v", fault, result)
		}
		if !sound.Validated || !sound.Measured() || !result.Executors[1].Measured() {
			t.Errorf("%s: the other transfer is %+v", fault, sound)
		}
	}
}

func TestTestsGoOnAfterANetworkFailure(t *testing.T) {
	e := openRanks(t, 3, "hang:R0-R1")
	for _, route := range []string{"R0G0 R0I0.0 R1G0", "R0G0 R1I0.0 R1G0", "R0C0 R0E0 R1C0"} {
		result, err := e.Run(t.Context(), parse(t, e, "2 2 (R0G1 R0I1.1 R2G1) ("+route+")"), quick(1<<20))
		if !errors.Is(err, transfer.ErrStuck) || !errors.Is(err, transfer.ErrNetwork) {
			t.Fatalf("%s: got %v", route, err)
		}
		if got := result.Transfers; got[0].Stuck || !got[1].Stuck || got[0].Measured() || got[1].Measured() {
			t.Errorf("%s: the transfers are %+v", route, got)
		}
		mustRun(t, e, "1 2 (R1G0 R1I0.0 R0G0)", quick(1<<20))
	}
}

func TestARankLostAtAnyStepGivesNoFigure(t *testing.T) {
	for steps := 0; ; steps++ {
		e := openRanks(t, 3, fmt.Sprint("lost:R2=", steps))
		result, err := e.Run(t.Context(), parse(t, e, "3 1 (R0G0 R0I0.0 R2G0) (R2C0 R2E0 R1C0) (R1C0 R1C0 R1C0)"), quick(1<<20))
		if err == nil {
			if steps < 10 {
				t.Errorf("the test ended after only %d steps", steps)
			}
			return
		}
		var lost *transfer.LostRank
		if !errors.As(err, &lost) || lost.Rank != 2 || result.Aggregate.Measured() ||
			slices.ContainsFunc(result.Transfers, func(each transfer.TransferResult) bool { return each.Measured() || each.Validated || each.Stuck }) {
			t.Fatalf("lost after %d steps: %v, with %+v", steps, err, result)
		}
		if len(result.Executors) != len(result.Transfers) {
			t.Errorf("lost after %d steps: the executors are only %v", steps, result.Executors)
		}
	}
}

func TestPlanNamesTheRank(t *testing.T) {
	e := openRanks(t, 2)
	plan, err := e.Plan(parse(t, e, "1 1 (R0C0 R0I0.0 R1G3)"), quick(100<<30))
	var places []string
	for _, need := range plan.Memory {
		places = append(places, need.Place)
	}
	if !errors.Is(err, transfer.ErrNoMemory) || !strings.Contains(err.Error(), "on R1G3") || !slices.Equal(places, []string{"R0C0", "R0 host", "R1G3"}) {
		t.Errorf("got %v, for %v", err, places)
	}
}

func TestStepsOutOfTurn(t *testing.T) {
	e := openWith(t, Config{Simulate: "rtx-pair"})
	for verb := range lockstep.End {
		if _, err := e.Do(t.Context(), lockstep.Step{Operation: verb}); err == nil {
			t.Errorf("step %d was taken with no test", verb)
		}
	}
}

// hooked is a member whose steps a test can see and change.
type hooked struct {
	*Engine
	around func(step lockstep.Step, take func() lockstep.Answer) lockstep.Answer
}

func (h hooked) Do(ctx context.Context, step lockstep.Step) (answer lockstep.Answer, err error) {
	answer = h.around(step, func() lockstep.Answer {
		answer, err = h.Engine.Do(ctx, step)
		return answer
	})
	return answer, err
}

// realPair makes two ranks of this machine, whose clocks are far apart.
func realPair(t *testing.T, around func(lockstep.Step, func() lockstep.Answer) lockstep.Answer) *Engine {
	t.Helper()
	var (
		engines  []*Engine
		machines []transfer.Topology
	)
	for rank := range 2 {
		transport, err := tcp.Open(netip.MustParseAddr("127.0.0.1"), nil)
		if err != nil {
			t.Fatal(err)
		}
		e := openWith(t, Config{})
		e.Join(lockstep.RankInfo{Rank: rank, TCP: transport})
		engines, machines = append(engines, e), append(machines, e.Topology())
		time.Sleep(time.Duration(1-rank) * 150 * time.Millisecond)
	}
	engines[0].Lead([]lockstep.Participant{nil, hooked{engines[1], around}}, machines)
	return engines[0]
}

// Ranks that did not run at the same time must not add up as if they had.
func TestALateStartCountsAgainstTheAggregate(t *testing.T) {
	const delay = 4 * maxNotice
	e := realPair(t, func(step lockstep.Step, take func() lockstep.Answer) lockstep.Answer {
		if step.Operation == lockstep.Start {
			time.Sleep(delay)
		}
		return take()
	})
	result := mustRun(t, e, "2 1 (R0C0 R0C0 R0C0) (R1C0 R1E0 R0C0)", transfer.Options{Bytes: 4096, Iterations: 1, Warmups: 1})
	if least := (delay - 2*maxNotice).Seconds(); result.Aggregate.Mean < least {
		t.Errorf("the aggregate took %v s, though one rank started at least %v s late", result.Aggregate.Mean, least)
	}
}

func TestAnIterationThatIsVoidOnOneRankIsKeptOnNone(t *testing.T) {
	starts := 0
	e := realPair(t, func(step lockstep.Step, take func() lockstep.Answer) lockstep.Answer {
		answer := take()
		if step.Operation == lockstep.Start {
			starts++
			answer.Void = starts%2 == 1
		}
		return answer
	})
	result := mustRun(t, e, "2 2 (R0C0 R0E0 R1C0) (R0C0 R1E0 R1C0)", transfer.Options{Bytes: 70004, Iterations: 3, Warmups: -1})
	if starts != 6 || result.Iterations != 3 {
		t.Errorf("%d starts gave %d iterations", starts, result.Iterations)
	}
}

func TestRanksThatShareHardwareAreTimedFromTheCommonStart(t *testing.T) {
	e := openRanks(t, 3, oneHost)
	result := mustRun(t, e, "7 2 (R0G0 R0G0 R0G0) (R1G0 R1D0 R1G0) (R0C0 R0C0 R0C0) (R1C0 R1C0 R1C0) "+
		"(R2G0 R2G0 R2G0) (R1G1 R1G1 R1G1) (R1C1 R1C1 R1C1)", quick(1<<20))
	for i, each := range result.Transfers {
		if want := i < 4; each.Queued != want {
			t.Errorf("%s: Queued is %v", each.Transfer, each.Queued)
		}
	}
	if !slices.ContainsFunc(result.Warnings, func(w string) bool { return strings.Contains(w, "take turns") }) {
		t.Errorf("the warnings are %q", result.Warnings)
	}

	const delay = 4 * maxNotice
	e = realPair(t, func(step lockstep.Step, take func() lockstep.Answer) lockstep.Answer {
		if step.Operation == lockstep.Start {
			time.Sleep(delay)
		}
		return take()
	})
	second := mustRun(t, e, "2 1 (R0C0 R0C0 R0C0) (R1C0 R1C0 R1C0)", transfer.Options{Bytes: 4096, Iterations: 1, Warmups: 1}).Transfers[1]
	if least := (delay - 2*maxNotice).Seconds(); second.Mean < least {
		t.Errorf("a transfer that had to wait at least %v s for its turn took %v s", least, second.Mean)
	}
}
