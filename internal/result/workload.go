package result

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/internal/workload"
	"github.com/go-transferbench/transferbench/transfer"
)

// Workload is the record of a computation on one GPU or NUMA node.
type Workload struct {
	Name string   `json:"name"`
	Exe  Location `json:"exe"`
	// Shape is the parameters in their order, such as "m=64 k=64 bits=100".
	Shape      string         `json:"shape"`
	Parameters map[string]any `json:"parameters"`
	Status     Status         `json:"status"`
	Reason     string         `json:"reason,omitempty"`
	Method     Method         `json:"method,omitzero"`

	// Bytes is what one pass reads and writes, and Amount its work: a rate in Unit times its seconds.
	Bytes  int64   `json:"bytes"`
	Amount float64 `json:"amount"`
	// Seconds has the time of one pass in each iteration. PassSeconds, from which Rate follows,
	// is their mean, or the least of them if Best is set.
	Seconds     Times  `json:"seconds"`
	Best        bool   `json:"best"`
	PassSeconds Number `json:"pass_seconds"`
	// Rate and Peak are in Unit: "GB/s", "TOP/s" or "TFLOP/s".
	Unit      Unit   `json:"unit"`
	Rate      Number `json:"rate"`
	Peak      Number `json:"peak"`
	PeakShare Number `json:"peak_share"`
	AbovePeak bool   `json:"above_peak,omitempty"`

	Cached    bool      `json:"cached"`
	Validated bool      `json:"validated"`
	Stuck     bool      `json:"stuck,omitempty"`
	Mismatch  *Mismatch `json:"mismatch,omitempty"`
}

// String returns a line such as "bgemm G0 m=64 k=64 bits=100".
func (w Workload) String() string { return JoinNonEmpty(" ", w.Name, w.Exe.String(), w.Shape) }

// Rates returns the rate of each iteration.
func (w Workload) Rates() []Number {
	rates := make([]Number, len(w.Seconds))
	for i, seconds := range w.Seconds {
		rates[i] = Known(w.Amount / seconds)
	}
	return rates
}

// SetPeak records the most that the hardware allows, which is unknown for 0, and how the rate compares.
func (w *Workload) SetPeak(peak float64) {
	if peak > 0 {
		w.Peak, w.PeakShare = Known(peak), w.Rate.Times(1/peak)
		w.AbovePeak = w.PeakShare.value > 1 && !w.fromCache()
	}
}

// fromCache reports whether a cache may have set the rate.
func (w Workload) fromCache() bool { return w.Cached && w.Unit == GBPerSecond }

// NotComputed returns the record of workloads with no results.
func NotComputed(machine transfer.Topology, tasks []workload.Task, status Status, reason string) Test {
	record := Test{Status: status, Reason: reason, Transfers: []Transfer{}}
	var lines, executors []string
	for i, task := range tasks {
		w := newWorkload(machine.Notation(), task)
		w.Status, w.Reason = status, reason
		record.Workloads, executors = append(record.Workloads, w), append(executors, w.Exe.String())
		if i == len(tasks)-1 || tasks[i+1].Work != task.Work {
			lines, executors = append(lines, JoinNonEmpty(" ", w.Name, strings.Join(executors, " "), w.Shape)), nil
		}
	}
	record.Line = strings.Join(lines, "; ")
	return record
}

func newWorkload(n transfer.Notation, task workload.Task) Workload {
	d := task.Work.Describe()
	w := Workload{
		Name: d.Name, Exe: ExeLocation(n, task.Exe), Parameters: map[string]any{},
		Bytes: d.Bytes, Amount: d.Amount, Unit: Unit(d.Unit + "/s"), Seconds: Times{},
	}
	for _, p := range d.Parameters {
		w.Parameters[p.Name], w.Shape = p.Value, JoinNonEmpty(" ", w.Shape, fmt.Sprintf("%s=%v", p.Name, p.Value))
	}
	return w
}

// PlannedCompute returns the record of workloads in a dry run.
func PlannedCompute(machine transfer.Topology, tasks []workload.Task, plan transfer.Plan, reason string) Test {
	record := NotComputed(machine, tasks, Skipped, reason)
	record.Memory = needs(plan)
	return record
}

// Computed returns the record of workloads that ran. Failure is why they failed, or "". With best,
// each one's measurement is that of its fastest iteration.
func Computed(machine transfer.Topology, tasks []workload.Task, result transfer.Result, best bool, failure string) Test {
	record := NotComputed(machine, tasks, OK, failure)
	record.Iterations = result.Iterations
	if failure != "" {
		record.Status = Failed
	}
	for i, each := range result.Transfers {
		w := &record.Workloads[i]
		w.Method, w.Cached, w.Stuck, w.Best = Method{each.Implementation, each.Method}, each.Cached, each.Stuck, best
		w.Status, w.Reason, w.Mismatch = outcomeOf(machine.Notation(), each)
		if w.Status != OK {
			continue
		}
		seconds := each.Mean
		if best {
			seconds = slices.Min(each.Seconds)
		}
		w.Seconds, w.PassSeconds, w.Rate, w.Validated = newTimes(each.Seconds), Known(seconds), Known(w.Amount/seconds), each.Validated
	}
	return record
}

// Caveats lists what may keep the measurement from meaning what it seems to.
func (w Workload) Caveats() []string {
	return Caveats(Transfer{AbovePeak: w.AbovePeak, Cached: w.fromCache(), Validated: w.Validated})
}

// Remarks says why there is no measurement, or what to know of it.
func (w Workload) Remarks() string {
	if w.Status != OK {
		return string(w.Status) + ": " + w.Reason
	}
	return strings.Join(w.Caveats(), "; ")
}

// Statistic says which iterations the measurement is of.
func (w Workload) Statistic() string {
	if w.Best {
		return "best"
	}
	return "mean"
}

// Summary says in one phrase how the computation went.
func (w Workload) Summary() string {
	if w.Status != OK {
		return w.Remarks()
	}
	figures := fmt.Sprintf("%s %s, %s a pass (%s)", w.Rate.Text("%.3f"), w.Unit, w.PassSeconds.Times(1e6).Text("%.3f us"), w.Statistic())
	var share string
	if w.Peak.known {
		share = fmt.Sprintf("%.0f%% of peak %.1f", 100*w.PeakShare.value, w.Peak.value)
	}
	return JoinNonEmpty(", ", figures, share, w.Method.String(), w.Remarks())
}

// A Method says how a workload was computed. Its text form begins with the name of its implementation.
type Method struct {
	Implementation transfer.Implementation
	text           string
}

// ParseMethod is the inverse of [Method.String]. A saved result has only the text form.
func ParseMethod(text string) Method {
	switch {
	case strings.HasPrefix(text, "cuBLASLt"):
		return Method{transfer.CuBLASLt, text}
	case strings.HasPrefix(text, workload.PlainGemm):
		return Method{transfer.PlainKernel, text}
	}
	return Method{transfer.OwnKernel, text}
}

func (m Method) String() string { return m.text }

func (m Method) MarshalText() ([]byte, error) { return []byte(m.text), nil }

func (m *Method) UnmarshalText(text []byte) error {
	*m = ParseMethod(string(text))
	return nil
}
