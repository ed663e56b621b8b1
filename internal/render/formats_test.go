package render

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"html"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/settings"
)

// hostile tries to end a label, an attribute and an element, and to be a formula.
const hostile = "=cmd|' /C calc'!A0\"},x=\"\\\n</title></style></svg><script>document.title='run'</script><img src=x onerror=\"y\">\xff"

func copied(src, dst string, bytes int64, gbps float64) result.Transfer {
	return result.Transfer{
		Src: result.ParseEnd(src), Exe: result.ParseLocation(src), Dst: result.ParseEnd(dst), SubExecutors: 4, Bytes: bytes, Status: result.OK, Validated: true,
		GBps: result.Known(gbps), SrcLink: "LOCAL", DstLink: "NV18",
	}
}

func notCopied(src, dst string, status result.Status) result.Transfer {
	t := copied(src, dst, 1<<20, 0)
	t.GBps, t.Status, t.Reason, t.Validated = result.Number{}, status, "a reason", false
	return t
}

// documentOf gives each transfer a test, as a run would, so that a long list goes to the spool.
func documentOf(transfers ...result.Transfer) *result.Document {
	doc := &result.Document{Host: "node17", Command: "config", Started: time.Unix(1700000000, 0)}
	for i, t := range transfers {
		doc.AddTest(result.Test{Number: i + 1, Status: t.Status, Transfers: []result.Transfer{t}})
	}
	return doc
}

// switchedMachine has GPUs that are all linked, on one node.
func switchedMachine(gpus int) *result.Machine {
	m := &result.Machine{Hardware: result.Hardware{Nodes: []result.Node{{Name: result.ParseLocation("C0")}}}}
	for i := range gpus {
		m.GPUs = append(m.GPUs, result.GPU{Name: result.ParseLocation(fmt.Sprint("G", i)), Node: result.Known(0), Links: slices.Repeat([]result.LinkName{"NV18"}, gpus)})
	}
	return m
}

// hostileDocument has the hostile text wherever a user's or a file's text can be.
func hostileDocument() *result.Document {
	doc := documentOf(copied("G0", "G1", 1<<20, 100), copied("G0", "G1", 2<<20, 200), copied(hostile, hostile, 1<<20, 1),
		copied("G1", "G0", 1<<20, 100), notCopied("G1", "G2", result.Failed))
	for i := range doc.Tests {
		test := &doc.Tests[i]
		test.Line, test.Source, test.Labels, test.Transfers[0].Reason = hostile, hostile, map[string]string{hostile: hostile}, hostile
	}
	doc.Host, doc.Command, doc.Version, doc.Summary, doc.Simulated, doc.Verdict = hostile, hostile, hostile, hostile, true, result.Corrupt
	doc.Errors, doc.Warnings, doc.Settings = []string{hostile}, []string{hostile}, map[string]any{hostile: hostile}
	doc.Machine = switchedMachine(3)
	doc.Machine.Profile, doc.Machine.GPUs[0].PCI, doc.Machine.GPUs[1].Model = hostile, hostile, hostile
	doc.Findings = []result.Finding{{Part: result.ParsePart("G1"), Kind: hostile, Message: hostile, Details: result.Details{
		Area: hostile, GPUs: []result.Identity{{Name: result.ParseLocation(hostile), UUID: hostile, PCI: hostile}}, Evidence: []string{hostile}, Advice: hostile, Reproduce: hostile,
	}}}
	return doc
}

func rendered(t *testing.T, format *Format, doc *result.Document) string {
	t.Helper()
	values, err := settings.Resolve(settings.Group{}, settings.Input{Getenv: func(string) string { return "" }})
	if err != nil {
		t.Fatal(err)
	}
	var text bytes.Buffer
	out := &Output{Format: format, To: &text}
	w := NewWriter(result.Document{}, Layout{Offline: true}, values, NewConsole(io.Discard, 0), []*Output{out})
	w.Replay(doc)
	w.Close(out)
	if out.Err() != nil {
		t.Fatal(out.Err())
	}
	return text.String()
}

func wantMatches(t *testing.T, text string, counts map[string]int) {
	t.Helper()
	for pattern, want := range counts {
		if got := len(regexp.MustCompile("(?m)"+pattern).FindAllString(text, -1)); got != want {
			t.Errorf("%s matches %d times, want %d", pattern, got, want)
		}
	}
}

var promSample = regexp.MustCompile(`^(transferbench_\w+\{(?:\w+="(?:[^"\\\n]|\\["\\n])*",?)+\}) [-+.e\d]+$`)

// wantExposition checks that each line is a comment or a sample, and that no series comes twice.
func wantExposition(t *testing.T, text string) {
	t.Helper()
	seen := map[string]bool{}
	for line := range strings.SplitSeq(strings.TrimSuffix(text, "\n"), "\n") {
		series := line
		if match := promSample.FindStringSubmatch(line); match != nil {
			series = match[1]
		} else if !regexp.MustCompile(`^# (HELP|TYPE) transferbench_`).MatchString(line) {
			t.Errorf("not a sample: %q", line)
		}
		if seen[series] {
			t.Errorf("repeated: %q", series)
		}
		seen[series] = true
	}
}

func TestPrometheusHasEachFigureOnceAndNoOther(t *testing.T) {
	unchecked := copied("G2", "G0", 1<<20, 7)
	unchecked.Validated = false
	text := rendered(t, Prometheus, documentOf(copied("G0", "G1", 1<<20, 100), notCopied("G0", "G1", result.Failed),
		copied("G0", "G1", 1<<20, 50.5), notCopied("G1", "G0", result.Skipped), unchecked))
	wantExposition(t, text)
	wantMatches(t, text, map[string]int{
		`^transferbench_transfer_`: 3,
		`src="G0",exe="G0",dst="G1",bytes="1048576",sub_executors="4"\} 100000000000$`: 1,
		`src="G0",.*,repeat="3"\} 50500000000$`:                                        1,
		`src="G2",.*,remarks="not validated"\} 7000000000$`:                            1,
		`^transferbench_tests\{.*status="(failed|skipped)"\} 1$`:                       2,
		`^transferbench_verdict\{.* 1$`:                                                1,
	})
}

func TestHostileTextStaysText(t *testing.T) {
	doc := hostileDocument()
	metrics := rendered(t, Prometheus, doc)
	wantExposition(t, metrics)
	wantMatches(t, metrics, map[string]int{`^transferbench_run_info\{host="=cmd\|' /C calc'!A0\\"\},x=\\"\\\\\\n</title>.*\x{FFFD}",command=`: 1})

	page := rendered(t, HTML, doc)
	wantMatches(t, page, map[string]int{`<script|<img|onerror="`: 0, `</style>`: 1})
	if !strings.Contains(html.UnescapeString(page), "<dd>"+hostile+"</dd>") {
		t.Error("the page does not show the host's name")
	}

	for _, doc.Checks = range [][]result.Check{nil, {{Name: hostile, Status: "@x", Reason: "+x", Basis: "-x"}}} {
		rows, err := csv.NewReader(strings.NewReader(rendered(t, CSV, doc))).ReadAll()
		if err != nil || !strings.Contains(fmt.Sprint(rows), "'=cmd") {
			t.Fatalf("%v: %q", err, rows)
		}
		for _, row := range rows {
			for _, cell := range row {
				if strings.IndexAny(cell, "=+-@") == 0 {
					t.Errorf("a spreadsheet would evaluate %q", cell)
				}
			}
		}
	}
}

func TestHeatMapSaysWhatItsShadesDo(t *testing.T) {
	otherLink := copied("G2", "G0", 1<<20, 20)
	otherLink.DstLink = "SYS"
	page := rendered(t, HTML, documentOf(
		copied("G0", "G1", 1<<20, 200), copied("G1", "G0", 1<<20, 50), otherLink,
		// A good run does not hide a failure, nor a small size a large one.
		notCopied("G0", "G2", result.Failed), copied("G0", "G2", 1<<20, 199), copied("G1", "G0", 1<<10, 900),
		notCopied("G1", "G2", result.Skipped)))
	wantMatches(t, page, map[string]int{
		`<td class="shade0"[^>]*>(200|20)\.0</td>`:         2,
		`<td class="shade4"[^>]*>50\.0<small>−75%</small>`: 1,
		`<td class="failed"[^>]*>FAILED<`:                  1,
		`<td class="blank"[^>]*>N/A<`:                      1,
		`<td class="shade`:                                 3,
		`measured more than once`:                          1,
	})
}

func TestCurveLeavesAGapForAFailure(t *testing.T) {
	page := rendered(t, HTML, documentOf(copied("G0", "G1", 1<<18, 0), copied("G0", "G1", 1<<19, 50),
		notCopied("G0", "G1", result.Failed), copied("G0", "G1", 1<<22, 100), copied("G1", "G0", 1<<20, 100)))
	wantMatches(t, page, map[string]int{`<g class="curve`: 1, `<path d="M56 256L196 140M616 24"/>`: 1, `>256K<`: 2})
}

func TestTopologyMarksThePartThatIsNamed(t *testing.T) {
	const box, wire = `class="part fault"`, `class="wire fault"`
	for name, c := range map[string]struct {
		finding result.Finding
		want    map[string]int
	}{
		"memory":    {result.Finding{Part: result.ParsePart("G1"), Kind: "slow"}, map[string]int{box + `.*\n.*>G1<.*✕ slow`: 1, box: 1, wire: 0}},
		"host link": {result.Finding{Part: result.ParsePart("C0-G1"), Kind: "corrupt"}, map[string]int{box: 1, wire + ` d="M168 60L168 `: 1, wire: 1}},
		"pair":      {result.Finding{Part: result.ParsePart("G2-G0"), Kind: "stuck"}, map[string]int{box: 0, wire + ` d="M81 .* 255 180"`: 1, `>✕ stuck<`: 1}},
		"busy":      {result.Finding{Part: result.ParsePart("G0"), Kind: "busy"}, map[string]int{box: 0, `>\? busy<`: 1}},
		"missing":   {result.Finding{Part: result.ParsePart("G1"), Kind: "missing"}, map[string]int{box + `.*\n.*>GPU<`: 1, box: 1}},
		"elsewhere": {result.Finding{Part: result.ParsePart("G1"), Kind: "slow", Details: result.Details{Host: "node3"}}, map[string]int{box: 0, `<h3>node3: G1 slow<`: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			doc := &result.Document{Verdict: result.Degraded, Machine: switchedMachine(3), Findings: []result.Finding{c.finding}}
			wantMatches(t, rendered(t, HTML, doc), c.want)
		})
	}
}

// largeDocument has 6401 tests, of which the last failed.
func largeDocument() *result.Document {
	var transfers []result.Transfer
	for i := range 40 * 40 * 4 {
		transfers = append(transfers, copied(fmt.Sprint("G", i/4%40), fmt.Sprint("G", i/160), 1<<20<<(i%4), 100))
	}
	doc := documentOf(append(transfers, notCopied("G38", "G39", result.Failed))...)
	doc.Machine = switchedMachine(40)
	return doc
}

func TestLargeResultsAreBoundedAndSaySo(t *testing.T) {
	doc := largeDocument()
	page := rendered(t, HTML, doc)
	if len(page) > 1<<20 {
		t.Errorf("the page has %d bytes", len(page))
	}
	wantMatches(t, page, map[string]int{
		`6400 ok, 1 failed`: 1, `<td>6401</td>`: 1, `first 500 are shown and 5900 left out`: 1,
		`first 24 are shown and 1576 left out`: 1, `first 32 rows and columns`: 2, `first 32 nodes and GPUs`: 1,
	})
	wantMatches(t, rendered(t, Prometheus, doc), map[string]int{
		`^transferbench_transfer_`: 5000, `^transferbench_omitted_results.* 1401$`: 1, `status="failed"\} 1$`: 1,
	})
}
