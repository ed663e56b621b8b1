package result

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/internal/plural"
	"github.com/go-transferbench/transferbench/transfer"
)

// Load is the record of a workload that ran on one GPU beside a test's transfers.
type Load struct {
	Name   string   `json:"name"`
	Exe    Location `json:"exe"`
	Method string   `json:"method,omitempty"`
	// Rate is in Unit, over the Passes that ran beside the timed iterations. Duty is the
	// fraction of those passes' time for which transfers were running.
	Unit   Unit   `json:"unit"`
	Rate   Number `json:"rate"`
	Passes int    `json:"passes"`
	Duty   Number `json:"duty"`
	// It was seen running from StartSeconds to StopSeconds, and the timed iterations lay between 0 and
	// TimedStopSeconds. Overlap is the fraction of their time for which the GPU is known to have had it.
	StartSeconds     Number `json:"start_seconds"`
	StopSeconds      Number `json:"stop_seconds"`
	TimedStopSeconds Number `json:"timed_stop_seconds"`
	Overlap          Number `json:"overlap"`

	Validated bool      `json:"validated"`
	Mismatch  *Mismatch `json:"mismatch,omitempty"`
}

func newLoad(n transfer.Notation, result transfer.LoadResult) Load {
	load := Load{
		Name: result.Name, Exe: ExeLocation(n, result.Exe), Method: result.Method, Unit: Unit(result.Unit),
		Rate: positive(result.Rate), Passes: result.Passes, Validated: result.Validated,
	}
	if load.Rate.known {
		load.Duty = Known(result.Duty)
	}
	if result.TimedStop > 0 {
		load.StartSeconds, load.StopSeconds, load.TimedStopSeconds = Known(result.Start), Known(result.Stop), Known(result.TimedStop)
		load.Overlap = Known(result.Overlap)
	}
	if result.Mismatch != nil {
		load.Mismatch = newMismatch(n, result.Mismatch)
	}
	return load
}

// SetLoad marks the transfers of a test as run, or meant to run, under a load. That may be "".
func (t *Test) SetLoad(name string) {
	for i := range t.Transfers {
		t.Transfers[i].Load = name
	}
}

// UnderLoad labels a measurement, unless there was no load.
func UnderLoad(name string) string {
	if name == "" {
		return ""
	}
	return "under load " + name
}

// Percent formats a fraction. It rounds down, so that only the whole is 100.0%.
func Percent(share Number) string {
	return Number{float64(int(1000*share.value+1e-6)) / 10, share.known}.Text("%.1f%%")
}

// Summary says in one phrase how the computation went.
func (l Load) Summary() string {
	rate := l.Rate.Text("%.3f " + string(l.Unit))
	switch {
	case l.Mismatch != nil:
		rate = FailedCell + " with a wrong result"
	case l.Rate.known && !l.Validated:
		rate += ", not validated"
	}
	if !l.Overlap.known {
		return rate
	}
	return fmt.Sprintf("%s; ran from %.3f to %.3f ms, transfers from 0 to %.3f ms; overlap %s, duty %s",
		rate, 1e3*l.StartSeconds.value, 1e3*l.StopSeconds.value, 1e3*l.TimedStopSeconds.value, Percent(l.Overlap), Percent(l.Duty))
}

// A LoadTally sums up the loads of a run, whose preset may show no test by itself.
type LoadTally []loadRange

type loadRange struct {
	name  string
	unit  Unit
	tests int
	// least and most are rates, and overlap is the least.
	least, most, overlap Number
}

func (t *LoadTally) Add(test Test) {
	if len(test.Loads) == 0 {
		return
	}
	first := test.Loads[0]
	at := slices.IndexFunc(*t, func(r loadRange) bool { return r.name == first.Name })
	if at < 0 {
		at, *t = len(*t), append(*t, loadRange{name: first.Name, unit: first.Unit})
	}
	r := &(*t)[at]
	r.tests++
	for _, l := range test.Loads {
		rates := Summarise([]Number{r.least, r.most, l.Rate})
		r.least, r.most, r.overlap = rates.Min, rates.Max, Summarise([]Number{r.overlap, l.Overlap}).Min
	}
}

func (r loadRange) String() string {
	rates := strings.Join(slices.Compact([]string{r.least.Text("%.1f"), r.most.Text("%.1f")}), " to ")
	return fmt.Sprintf("%s ran beside %s, at %s %s on a GPU, with an overlap of at least %s",
		r.name, plural.Count(r.tests, "test"), rates, r.unit, Percent(r.overlap))
}

func (t LoadTally) String() (text string) {
	for _, r := range t {
		text += "Under load: " + r.String() + "\n"
	}
	return text
}
