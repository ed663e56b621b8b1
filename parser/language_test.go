package parser

import (
	"strings"
	"testing"
)

func TestLineForms(t *testing.T) {
	for line, want := range map[string]string{
		"1 4 (G0->G0->G1)":                      "G0->G0->G1/4/0",
		"2 8 G0 G0 G1   G1 D1 C0":               "G0->G0->G1/8/0 G1->D1->C0/8/0",
		"-2 (C0 G0 G0 6) (G0 G0 C0 2)":          "C0->G0->G0/6/0 G0->G0->C0/2/0",
		"-2 C0 G0 G0 6 16M G0 D0 C0 1 0":        "C0->G0->G0/6/16777216 G0->D0->C0/1/0",
		"-1 G0 G0 G1 4 100":                     "G0->G0->G1/4/100",
		"-1 (G0 G0 G1) (4 1.5K)":                "G0->G0->G1/4/1536",
		"1 0 G0 G0 G1":                          "G0->G0->G1/0/0",
		"01 010 G08 G010 G009":                  "G8->G10->G9/10/0",
		"+1 4 G0 G0 G1":                         "G0->G0->G1/4/0",
		"(1 4 G0 G0 G1)":                        "G0->G0->G1/4/0",
		"(-1 G0 G0 G1 4)":                       "G0->G0->G1/4/0",
		"1:4:G0:G0:G1":                          "G0->G0->G1/4/0",
		"-1-G0-G0-G1-4-1K":                      "G0->G0->G1/4/1024",
		"1 4((G0)->(G0)->(G1":                   "G0->G0->G1/4/0",
		"2 4 (G0 G0 G1 G1 G1 G0)":               "G0->G0->G1/4/0 G1->G1->G0/4/0",
		"1 4 C0P1B2D3K4 C0 H5G6F7M8":            "C0P1B2D3K4->C0->H5G6F7M8/4/0",
		"3 1 N G0 G1  G1 G0 N0  n0n1 G0 G0":     "N->G0->G1/1/0 G1->G0->N/1/0 N->G0->G0/1/0",
		"3 1 G0 T0 G1  G0 B1 G1  G0 I2.3 G1":    "G0->T0->G1/1/0 G0->B1->G1/1/0 G0->I2.3->G1/1/0",
		"3 1 G0 G0.1 G1  G0 D0.0 G1  C0 C0.1 N": "G0->G0.1->G1/1/0 G0->D0.0->G1/1/0 C0->C0->N/1/0",
		"2 1 G0 n0b.4c G1  G0 N0A.1R G1":        "G0->N0B.4C->G1/1/0 G0->N0.1R->G1/1/0",
		"1 1 R2G4 N R4G5":                       "R2G4->R2N4.5->R4G5/1/0",
		"1 1 R0G0R1C1 r3g0 G2":                  "G0R1C1->R3G0->G2/1/0",
	} {
		t.Run(line, func(t *testing.T) {
			test, err := Line(line, threeGPUs)
			if got := describe(test); err != nil || got != want {
				t.Errorf("got %s, %v; want %s", got, err, want)
			}
		})
	}
}

// Each of these lines is refused at the place marked.
func TestBadLines(t *testing.T) {
	for marked, phrase := range map[string]string{
		// Counts.
		"‸G0 G0 G1":                       "has no counts",
		"(‸G0->G0->G1)":                   "has no counts",
		"‸l 4 G0 G0 G1":                   "number of transfers",
		`‸"1 4 G0 G0 G1"`:                 "number of transfers",
		"‸1.5 4 G0 G0 G1":                 `found "1.5"`,
		"‸- 1 G0 G0 G1 4":                 "minus sign",
		"‸> 1 4 G0 G0 G1":                 "number of transfers",
		"‸99999999999999999999 4 N G0 G1": "at most 65536",
		"1‸":                              "number of sub-executors",
		"1 ‸G0 G0":                        "number of sub-executors",
		"1 ‸-4 G0 G0 G1":                  `found "-4"`,
		"1 ‸4x G0 G0 G1":                  `found "4x"`,
		"1 ‸four G0 G0 G1":                `found "four"`,
		"1 ‸65537 G0 G0 G1":               "at most 65536",
		"1 4 ‸4 G0 G0 G1":                 "expected a source",
		"2 (‸G0 G0 G1 4) (G1 G1 G0 4)":    "begin the line with -2",
		"-1 ‸4 G0 G0 G1":                  "after a negative count",
		"1 4‸":                            "transfer 1 of 1",
		"2 4 (G0 G0 G1)‸ # one":           "transfer 2 of 2",

		// Numbers after a transfer.
		"1 4 G0 G0 G1 ‸64M":                 "no number after the destination",
		"-1 (G0 G0 G1‸)":                    "number of sub-executors",
		"-1 (G0 G0 G1 ‸64M)":                "number of sub-executors",
		"-2 (G0 G0 G1 4) (G1 G1 G0 4 ‸1M)":  "expected no size",
		"-2 (G0 G0 G1 4 1M) (G1 G1 G0 4‸)":  "expected a size",
		"-1 G0 G0 G1 4 ‸1001":               "multiple of 4",
		"-1 G0 G0 G1 4 ‸-1M":                "expected a size",
		"-1 G0 G0 G1 4 ‸.5G":                "expected a size",
		"-1 G0 G0 G1 4 ‸1,024":              "expected a size",
		"-1 G0 G0 G1 4 ‸99999999999G":       "at most 16384G",
		"-1 G0 G0 G1 4 64 ‸MB":              "its unit",
		"-1 G0 G0 G1 4 4 ‸000":              "to end after its size",
		"-1 (G0 G0 G1 4 ‸$SIZE)":            "bracket to close",
		"-1 (G0 G0 G1 4 64 ‸megabytes) foo": "bracket to close",

		// Too few or too many words.
		"1 4 G0‸":                             "an executor",
		"1 4 G0 ‸0 G1":                        "an executor",
		"1 4 (G0 G0‸)":                        "a destination",
		"1 4 (G0 G0‸) (G1 G1 G0)":             "before the bracket closes",
		"1 4 G0 G1 G0 ‸G2":                    "joined with no space",
		"2 4 (G0 G1 G0 ‸G2) (G1 G1)":          "joined with no space",
		"1 4 (G0 G1 G0 ‸G2) (G1 G1 G0)":       "joined with no space",
		"1 4 G0 G0‸, G1":                      "one executor",
		"2 4 (G0 G0 G1)‸, (G1 G1 G0)":         "expected memory",
		"1 4 G‸O GO GO":                       "an index after G",
		"-1 G‸O GO GO 4":                      "an index after G",
		"1 4 G0‸<-G0<-G1":                     "expected memory",
		"1 4 G0 G0 G‸-1":                      "an index after G",
		"1 4 ‸X0 G0 G1":                       "memory letter (C P B D K H G F U M N)",
		"1 4 G0 ‸H0 G1":                       "executor letter (C G D B T I N E)",
		"1 4 G0‸x G0 G1":                      "memory letter",
		"1 4 G0‸.1 G0 G1":                     "expected memory",
		"1 4 ‸\u212a0 G0 G1":                  "expected memory", // the kelvin sign
		"1 4 G0 G0G‸1 G1":                     "one executor",
		"1 4 G0 G0‸A G1":                      "only executor N takes a slot",
		"1 4 G0 G0.‸ G1":                      "a subindex",
		"1 4 R‸G0 G0 G1":                      "a rank",
		"1 4 ‸N G0 N0":                        "both ends are null",
		"1 4 ‸N0G1 G0 G1":                     "on its own",
		"1 4 C0 ‸N G1":                        "N without an index",
		"1 4 G0 N‸.1 G1":                      "index after N",
		"1 4 ‸S0 G0 G1":                       "memory S",
		"1 4 G0 ‸F0 G1":                       "executor F",
		"1 4 G0 N0[‸1].1 G1":                  "a slot from A to Z",
		"1 4 G[0‸-3] G0 G1":                   "[0,2..4]",
		"1 4 G[0 ‸1] G0 G1":                   "[0,2..4]",
		"1 4 G[0,1‸ G0 G1":                    "[0,2..4]",
		"1 4 G[‸] G0 G1":                      "a list item",
		"1 4 G[‸A] G0 G1":                     "an index",
		"1 4 G[2..‸2] G0 G1":                  "above its start",
		"1 4 G[3..‸1] G0 G1":                  "above its start",
		"1 4 G‸18446744073709551616 G0 G1":    "an index, at most",
		"\t1\u00a0 4 (g0→G0→\u200b‸x1) # bad": "memory letter",
	} {
		t.Run(marked, func(t *testing.T) {
			line, column := unmark(marked)
			config, bad := read(t, line, threeGPUs)
			checkReport(t, bad, column, phrase)
			if len(config.Entries) > 0 {
				t.Errorf("the line still gave %v", config.Entries[0].Test)
			}
		})
	}
}

// Each of these lines is read with a warning at the place marked, and refused by Line.
func TestWarnings(t *testing.T) {
	for _, c := range []struct{ marked, phrase, runs string }{
		{"‸Peer copies", "line is skipped", ""},
		{"‸2024 results", "line is skipped", ""},
		{"‸2024-01-05 10:30", "line is skipped", ""},
		{"‸8 GPU test", "line is skipped", ""},
		{"‸8 H100 H200 B200", "line is skipped", ""},
		{"‸2 GPUs: G0->G1", "line is skipped", ""},
		{"‸3rd try", "line is skipped", ""},
		{"‸1. Introduction", "line is skipped", ""},
		{"‸--- 8 GPU tests ---", "line is skipped", ""},
		{"‸G0 to G1", "line is skipped", ""},
		{"‸带宽测试", "line is skipped", ""},
		{"Copy ‸G0->G0->G1", "counts before this transfer", ""},
		{"// 1 4 ‸G0 G0 G1", "counts before this transfer", ""},
		{"‸0 4 G0 G0 G1", "count of transfers is 0", ""},
		{"1 4 (G0 G0 G1) (‸G1 G1 G0)", "more transfers than the 1", "G0->G0->G1/4/0"},
		{"-1 (G0 G0 G1 4) (‸G1 G1 G0 2 1M)", "more transfers than the 1", "G0->G0->G1/4/0"},
		{"1 4 (G0 G0 G1), (‸G1 G1 G0)", "more transfers than the 1", "G0->G0->G1/4/0"},
		{"1 4 (G0 G0 G1); (‸G1 G1 G0) # back", "more transfers than the 1", "G0->G0->G1/4/0"},
		{"1 4 (G0 G0 G1) and ‸G*->D1->C0", "more transfers than the 1", "G0->G0->G1/4/0"},
		{"1 4 (G0 G0 G1) ‸// (G1 G1 G0)", "rest of the line is ignored", "G0->G0->G1/4/0"},
		{"1 4 G0 G0 G1 ‸peer copy, 2 + 2", "rest of the line is ignored", "G0->G0->G1/4/0"},
		{"1 4 G0 G0 G1 (‸H100 run)", "rest of the line is ignored", "G0->G0->G1/4/0"},
	} {
		t.Run(c.marked, func(t *testing.T) {
			line, column := unmark(c.marked)
			config := mustRead(t, line+"\n1 1 C0 C0 C0", threeGPUs)
			checkReport(t, config.Warnings, column, c.phrase)
			if got, want := config.Warnings[0].Surplus, strings.HasPrefix(c.phrase, "more transfers"); got != want {
				t.Errorf("Surplus is %v, want %v", got, want)
			}
			var runs string
			if first := config.Entries[0]; first.Number == 1 {
				runs = describe(first.Test)
			}
			if runs != c.runs {
				t.Errorf("the line gave %q, want %q", runs, c.runs)
			}
			if test, err := Line(line, threeGPUs); err == nil {
				t.Errorf("Line gave %v", test)
			}
		})
	}
}

func TestASurplusIsReportedAfterTooManyWarnings(t *testing.T) {
	config := mustRead(t, strings.Repeat("A title\n", maxReports+5)+"1 4 (G0 G0 G1) (G1 G1 G0)", threeGPUs)
	if last := config.Warnings[len(config.Warnings)-1]; !last.Surplus {
		t.Errorf("the last warning is %v", last)
	}
}

func TestMemoryUWarnsOnce(t *testing.T) {
	const text = "1 4 G0U1 G0 G1\n1 4 U0 G0 u1"
	config := mustRead(t, text, threeGPUs)
	checkReport(t, config.Warnings, 7, "write H")
	if got := describe(config.Entries[1].Test); got != "U0->G0->U1/4/0" {
		t.Errorf("got %s", got)
	}
	if _, err := Line("1 4 U0 G0 U1", threeGPUs); err != nil {
		t.Errorf("Line refused memory U: %v", err)
	}
}

func TestLineTakesOneTest(t *testing.T) {
	if test, err := Line("## note\n 1  4 c0→C0→C1 # why\n", threeGPUs); err != nil || test.Line != "1 4 c0->C0->C1" {
		t.Errorf("got %q, %v", test.Line, err)
	}
	for text, want := range map[string]string{
		"# nothing":                    "found no test",
		"1 4 C0 C0 C0\n1 4 C0 C0 C1\n": "2:1: expected one test",
	} {
		if _, err := Line(text, threeGPUs); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q gave the error %v, want %q", text, err, want)
		}
	}
}
