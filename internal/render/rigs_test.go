//go:build rigs

package render

import (
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/result"
)

// awkwardDocuments are those most likely to trouble a reader.
func awkwardDocuments() map[string]*result.Document {
	twice := copied("G0", "G1", 1<<20, 100)
	twice.PeakGBps = result.Known(450)
	everyMetric := documentOf(twice, twice, result.Transfer{Status: result.OK, Pong: &result.Pong{}, MeanSeconds: result.Known(2e-6)})
	everyMetric.Tests[0].Executors = []result.Executor{{Exe: result.ParseLocation("G0"), Transfers: []int{0, 0}, GBps: result.Known(100)}}
	everyMetric.AddTest(result.Test{Status: result.OK, Probe: &result.Probe{Figures: []result.Series{{Unit: "ns", Mean: result.Known(1)}, {Unit: "count", Mean: result.Known(1)}}}})
	everyMetric.Checks = []result.Check{{Name: "a check", GBps: result.Known(1), ExpectedGBps: result.Known(2), ThresholdGBps: result.Known(1.5)}}
	everyMetric.Changes = []result.Change{{Name: "a figure", Unit: "GB/s", Change: result.Known(-0.1), Outcome: result.Worse}}
	return map[string]*result.Document{"hostile": hostileDocument(), "large": largeDocument(), "every metric": everyMetric}
}

func TestPromtoolAcceptsTheMetrics(t *testing.T) {
	for name, doc := range awkwardDocuments() {
		promtool := exec.CommandContext(t.Context(), "promtool", "check", "metrics")
		promtool.Stdin = strings.NewReader(rendered(t, Prometheus, doc))
		if output, err := promtool.CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", name, err, output)
		}
	}
}

// inspector puts the page in a frame as narrow as a phone, and writes down what the browser made of it.
const inspector = `<!DOCTYPE html><meta charset="utf-8"><pre id="seen"></pre>
<iframe src="page.html" style="width: 360px; height: 640px; border: 0"></iframe>
<script>
onload = () => {
  const page = frames[0].document, root = page.documentElement;
  page.querySelectorAll("details").forEach(each => each.open = true);
  seen.textContent = [
    "first: " + page.body.innerText.slice(0, 8),
    "overflow: " + (root.scrollWidth - root.clientWidth),
    "active: " + page.querySelectorAll("script, img, link, iframe, [src], [href], [onerror]").length,
    "styled: " + frames[0].getComputedStyle(page.querySelector("header")).borderLeftStyle,
    "host: " + page.querySelector("dd").textContent,
  ].join("; ");
};
</script>`

func TestChromiumShowsThePage(t *testing.T) {
	for name, doc := range awkwardDocuments() {
		dir := t.TempDir()
		for file, content := range map[string]string{"page.html": rendered(t, HTML, doc), "inspector.html": inspector} {
			if err := os.WriteFile(filepath.Join(dir, file), []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		args := strings.Fields("--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking " +
			"--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom")
		if os.Geteuid() == 0 {
			// Chromium will not start as root otherwise.
			args = append(args, "--no-sandbox")
		}
		args = append(args, "--user-data-dir="+filepath.Join(dir, "profile"), "file://"+filepath.Join(dir, "inspector.html"))
		dom, err := exec.CommandContext(t.Context(), "chromium", args...).Output()
		seen := regexp.MustCompile(`(?s)<pre id="seen">(.*?)</pre>`).FindSubmatch(dom)
		if err != nil || seen == nil {
			t.Fatalf("%s: %v\n%s", name, err, dom)
		}
		want := "first: Verdict:; overflow: 0; active: 0; styled: solid; host: " + strings.ToValidUTF8(doc.Host, "\uFFFD")
		if got := html.UnescapeString(string(seen[1])); got != want {
			t.Errorf("%s: the browser saw\n%q, want\n%q", name, got, want)
		}
	}
}
