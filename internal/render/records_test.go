package render

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/parser"
	"github.com/go-transferbench/transferbench/transfer"
)

func TestLinksAndPartsAcrossRanks(t *testing.T) {
	job := testJob(4)
	job.Ranks[0].Pod, job.Ranks[1].Pod = "p", "p"
	// R3 shares R2's host, and sees only its second GPU.
	job.Ranks[3].Boot, job.Ranks[3].GPUs = "node2", job.Ranks[2].GPUs[1:]
	for route, want := range map[string]string{
		"R0C0 R0I0.1 R1C0": "LOCAL IB R0I0-R1I1", "R0C0 R1I1.0 R1C0": "RoCE LOCAL R0I0-R1I1", "R0G1 N R2G1": "LOCAL RoCE R0I0-R2I1",
		"R1C0 R1E0 R0C0": "LOCAL TCP R1E0-R0E1", "R0G1 R0G1 R1G0": "LOCAL POD R0G1-R1G0", "R0G0 R0G0 R1G0": "LOCAL POD R0G0-R1G0",
		"R2G0 R2D0 R3G0": "LOCAL NV4 R2G0-R3G0", "R2G1 R2G1 R3G0": "LOCAL LOCAL R2G1-R3G0", "R1P1 R1G1 R1G0": "PCIE NV4 R1G1",
		// The executor refuses these, which still get a record.
		"R0G0 R0G0 R2G0": "LOCAL ???? R0G0-R2G0", "R9P9 R9G9 R0C0": "???? ???? R9G9", "N R9N9Z.9 R0G0": "LOCAL ???? R9I0-R0I1",
	} {
		test, err := parser.Line("1 1 "+route, job)
		if err != nil {
			t.Fatal(err)
		}
		measured := transfer.Result{Transfers: []transfer.TransferResult{{Transfer: test.Transfers[0], Stuck: true, Broken: "no answer", DstAdapter: 1}}}
		record, finding := result.Ran(job, test, measured, "stuck").Transfers[0], result.Findings(job, measured)[0]
		if got := strings.Join([]string{string(record.SrcLink), string(record.DstLink), finding.Part.String()}, " "); got != want {
			t.Errorf("%s gave %s, want %s", route, got, want)
		}
		if record.Broken != "no answer" || finding.Message != record.Route()+" never finished: no answer" {
			t.Errorf("%s gave %q and %q", route, record.Broken, finding.Message)
		}
	}
}

func TestFindingsNameThePart(t *testing.T) {
	for _, c := range []struct{ route, damaged, want string }{
		{"G1 G1 G2", "G2", "G1-G2"},
		{"G1 G2 G2", "G2", "G1-G2"},
		{"G0 G0 G0", "G0", "G0"},
		{"G0 G0 G1G2", "G2", "G0-G2"},
		{"G0G1 G0 G0", "G0", "G1-G0"},
		{"N G1 G2", "G2", "G1-G2"},
		{"G2 G1 N", "G2", "G2-G1"},
		{"P1 D1 F1", "F1", "C1-G1"},
		{"G0 G0 G0G1", "", "G0-G1"},
		{"C1 C1 H1", "", "C1"},
	} {
		measured := transfer.TransferResult{Transfer: parse(t, "1 1 "+c.route).Transfers[0], Stuck: c.damaged == ""}
		kind := "stuck"
		if c.damaged != "" {
			kind, measured.Mismatch = "corrupt", &transfer.Mismatch{Mem: parse(t, "1 1 N G0 "+c.damaged).Transfers[0].Dst[0]}
		}
		got := result.Findings(testMachine, transfer.Result{Transfers: []transfer.TransferResult{{}, measured}})
		if len(got) != 1 || got[0].Part.String() != c.want || string(got[0].Kind) != kind {
			t.Errorf("%s: got %+v, want %s %s", c.route, got, c.want, kind)
		}
	}
}

func TestFigures(t *testing.T) {
	figures := []result.Number{result.Known(0), result.Known(math.NaN()), result.Known(math.Inf(1)), result.Known(4)}
	encoded, err := json.Marshal(figures)
	if err != nil || string(encoded) != "[0,null,null,4]" {
		t.Fatalf("got %s, %v", encoded, err)
	}
	var decoded []result.Number
	if err := json.Unmarshal(encoded, &decoded); err != nil || !slices.Equal(decoded, figures) {
		t.Errorf("read back %v, %v", decoded, err)
	}
	if got, want := result.Summarise(figures), (result.Stats{Min: result.Known(0), Max: result.Known(4), Mean: result.Known(2), Deviation: result.Known(2)}); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
	if result.Summarise(figures[1:3]) != (result.Stats{}) || result.Sum(figures...) != (result.Number{}) || result.Sum() != (result.Number{}) {
		t.Error("a figure was made from unknown ones")
	}
}

func TestJSONReadsBack(t *testing.T) {
	for _, tests := range [][]result.Test{{}, {sampleRecord(t), sampleRecord(t)}} {
		doc := result.Document{Verdict: result.Corrupt, Machine: result.NewMachine(testMachine), Tests: tests}
		var text bytes.Buffer
		var read result.Document
		if err := errors.Join(result.WriteJSON(&text, &doc), json.Unmarshal(text.Bytes(), &read)); err != nil {
			t.Fatal(err)
		}
		if !reflect.DeepEqual(read, doc) {
			t.Errorf("read %+v from\n%s", read, &text)
		}
	}
}
