package parser

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/limits"
	"github.com/go-transferbench/transferbench/transfer"
)

func TestPingPong(t *testing.T) {
	for line, want := range map[string]string{
		"1 1 (N G0 G1) +1000 (N G1 G0)":                "N->G0->G1 +1000 N->G1->G0/0/0",
		"1 8 (G0->G0->C0)+(N->G0->G2)":                 "G0->G0->C0 +1 N->G0->G2/0/0",
		"1 1 (N->G0->G1 + N->G1->G0)":                  "N->G0->G1 +1 N->G1->G0/0/0",
		"2 4 n g0 g1 +7 n g1 g0 G0 G0 G1":              "N->G0->G1 +7 N->G1->G0/0/0 G0->G0->G1/4/0",
		"-2 (N G0 G1) +7 (N G1 G0) (G0 G0 G1 4 1K)":    "N->G0->G1 +7 N->G1->G0/0/0 G0->G0->G1/4/1024",
		"-2 (G0 G0 G1 4 1K) (N G0 G1) +7 (N G1 G0)":    "G0->G0->G1/4/1024 N->G0->G1 +7 N->G1->G0/0/0",
		"-1 G0 G0 G1 +4":                               "G0->G0->G1/4/0",
		"1 1 (G0 N G1) +2 (N G1 G2)":                   "G0->N0.1->G1 +2 N->G1->G2/0/0",
		"1 1 (N G[0,1] G2) +2 (N G2 G[0,1]) # 4 pairs": "N->G0->G2 +2 N->G2->G0/0/0 N->G0->G2 +2 N->G2->G1/0/0 N->G1->G2 +2 N->G2->G0/0/0 N->G1->G2 +2 N->G2->G1/0/0",
	} {
		if test, err := Line(line, threeGPUs); err != nil || describe(test) != want {
			t.Errorf("%s:\n got %s, %v\nwant %s", line, describe(test), err, want)
		}
	}
}

func TestBadPingPong(t *testing.T) {
	for marked, phrase := range map[string]string{
		"1 1 (N G0 G1) ‸+0 (N G1 G0)":               "at least one lap",
		"1 1 (N G0 G1) ‸+1k (N G1 G0)":              "the number of laps",
		"1 1 (N G0 G1) ‸+99999999 (N G1 G0)":        "at most 16777216",
		"1 1 (N G0 G1) + ‸1000 (N G1 G0)":           "the second half",
		"1 1 (N G0 G1) +1000‸":                      "the second half",
		"1 1 N G0 ‸+5 N G1 G0":                      "a destination",
		"-1 (N G0 G1 ‸1) +5 (N G1 G0)":              "no sub-executors and no size",
		"-1 (N G0 G1) +5 (N G1 G0 ‸1 4K)":           "no sub-executors and no size",
		"1 1 (N G0 G1) +5 (N G1 G0) ‸+5 (N G0 G1)":  "to end after its second half",
		"2 1 (N G0 G1) +5 (N G1 G0)‸":               "transfer 2 of 2",
		"1 1 ‸G*G*G*G* G* G* +5 G*G*G*G* G* G*G*G*": "which is the limit",
	} {
		line, column := unmark(marked)
		_, bad := read(t, line, threeGPUs)
		checkReport(t, bad, column, phrase)
	}
}

func TestRefusalPointsAtItsHalf(t *testing.T) {
	line, column := unmark("2 1 (G0 G0 G*) (N G0 G1) +5 (N ‸D1 G0)")
	located := mustRead(t, line, threeGPUs).Entries[0].Locate(&transfer.Refusal{Transfer: 3, Part: transfer.PartExecutor, Pong: true, Reason: "why"})
	checkReport(t, []*Error{located}, column, "why")
}

func TestPingPongRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 300 {
		test := randomTest(random)
		for i := range test.Transfers {
			if each, pong := &test.Transfers[i], randomTest(random).Transfers[0]; random.IntN(2) == 0 {
				each.SubExecutors, each.Bytes = 0, 0
				each.Pong = &transfer.Pong{Src: pong.Src, Exe: pong.Exe, Dst: pong.Dst, Laps: 1 + random.IntN(limits.MaxLaps)}
			}
		}
		checkReadsAs(t, test.String(), test.Transfers)
		checkReadsAs(t, strings.ToLower(test.String()), test.Transfers)
	}
}
