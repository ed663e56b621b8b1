package compare

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"unique"

	"github.com/go-transferbench/transferbench/internal/health"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/transfer"
)

const rateUnit = "GB/s"

// A slot is one thing that is measured. It is the same in every run of the same tests.
type slot struct {
	// name is for people, and detail is what else it takes to tell one slot from another.
	name, detail string
	// line is that of its test, which may be as long as that has transfers.
	line  unique.Handle[string]
	unit  string
	place place
	// memory is the source and the destination, where its place is in the network.
	memory [2]string
	// shared reports that other parts were at work too, so that it may suffer for their faults.
	shared bool
	// multiHop reports a transfer that crosses several links, any of which may hold it back.
	multiHop bool
	// check is the kind of health check that it comes from, if any.
	check health.Kind
}

// isRate reports whether more is better. The rest are times.
func (s slot) isRate() bool { return strings.HasSuffix(s.unit, "/s") }

// loss returns by what share of the reference a value is worse. It is negative for a gain.
func (s slot) loss(value, reference float64) float64 {
	switch {
	case value == reference:
		return 0
	case s.isRate():
		return (reference - value) / reference
	}
	return (value - reference) / math.Abs(reference)
}

// best returns the fastest of some values, and worst the slowest.
func (s slot) best(values []float64) float64 {
	if s.isRate() {
		return slices.Max(values)
	}
	return slices.Min(values)
}

func (s slot) worst(values []float64) float64 {
	if s.isRate() {
		return slices.Min(values)
	}
	return slices.Max(values)
}

// A figure is what one run measured in a slot.
type figure struct {
	slot
	samples []float64
	// rounds has the median of each round, for a health check that was measured in rounds. The samples are then those of them all.
	rounds []float64
	// nvlink reports that it went over NVLink, which is the machine's state and no part of the slot.
	nvlink bool
}

// value is the median of the samples, or the best round.
func (f figure) value() float64 {
	if len(f.rounds) > 0 {
		return f.best(f.rounds)
	}
	return median(f.samples)
}

// roundSpread is the mean distance of the rounds from the best one. It is 0 without rounds.
func (f figure) roundSpread() (spread float64) {
	for _, round := range f.rounds {
		spread += math.Abs(f.value()-round) / float64(len(f.rounds))
	}
	return spread
}

// figuresOf returns the figures of a result that were measured, in its order.
func figuresOf(doc *result.Document) (figures []figure) {
	at := map[slot]int{}
	for _, f := range attemptsOf(doc) {
		if i, again := at[f.slot]; !again {
			at[f.slot], figures = len(figures), append(figures, f)
		} else if f.value() > figures[i].value() {
			// As in the health check, the best attempt counts.
			figures[i] = f
		}
	}
	return figures
}

// attemptsOf returns each measurement of a result, with the rounds of an attempt at a health check joined into one.
func attemptsOf(doc *result.Document) (attempts []figure) {
	type attempt struct {
		slot
		number string
	}
	at, repeats := map[attempt]int{}, map[slot]int{}
	for _, test := range doc.Tests {
		_, isCheck := test.Labels["check"]
		_, isRound := test.Labels["round"]
		for _, f := range testFigures(test) {
			// A config may have one line twice, while a check that comes again is another attempt.
			repeats[f.slot]++
			if repeats[f.slot] > 1 && !isCheck {
				f.name += fmt.Sprintf(" #%d", repeats[f.slot])
			}
			if len(f.samples) == 0 {
				continue
			}
			if !isCheck || !isRound {
				attempts = append(attempts, f)
				continue
			}
			key := attempt{f.slot, test.Labels["attempt"]}
			if _, begun := at[key]; !begun {
				at[key] = len(attempts)
				attempts = append(attempts, figure{slot: f.slot, nvlink: f.nvlink})
			}
			whole := &attempts[at[key]]
			whole.samples, whole.rounds = append(whole.samples, f.samples...), append(whole.rounds, median(f.samples))
		}
	}
	return attempts
}

// testFigures has a figure for all that a test set out to measure, without samples where it did not.
func testFigures(test result.Test) (figures []figure) {
	check := health.Kind(test.Labels["check"])
	switch {
	case test.Probe != nil:
		return probeFigures(test)
	case len(test.Workloads) > 0:
		return workloadFigures(test)
	case check == health.Loaded:
		return executorFigures(test)
	}
	line := unique.Make(strings.Join(strings.Fields(test.Line), " "))
	for _, t := range withLaunchTimes(test) {
		f := figure{slot: slot{name: t.Route(), unit: rateUnit, place: placeOf(t), check: check}, nvlink: overNVLink(t)}
		f.multiHop = f.place.area == health.WholeGPU
		if f.place.inNetwork() {
			f.memory = [2]string{t.Src, t.Dst}
		}
		if check != "" {
			// Which checks share a test differs from run to run, and does not matter.
			f.name, f.detail = f.name+" ["+string(check)+"]", fmt.Sprint(t.Bytes, t.SubExecutors)
		} else {
			f.name, f.line = f.name+circumstances(test, t.Bytes), line
		}
		if t.Load != "" {
			f.name, f.shared = f.name+" under "+t.Load, true
		}
		samples := t.Rates()
		if t.Pong != nil {
			f.unit = "us"
			_, samples = t.RoundTrips()
		}
		if t.Status == result.OK {
			f.samples = known(samples)
		}
		figures = append(figures, f)
	}
	if check == "" && slices.ContainsFunc(figures, func(f figure) bool { return f.place != figures[0].place }) {
		for i := range figures {
			figures[i].shared = true
		}
	}
	return figures
}

// withLaunchTimes returns the transfers of a test, with each that had a kernel launch to itself timed as that launch was. The
// first release timed such a transfer by the kernel's own clock, which leaves out some microseconds that now count.
func withLaunchTimes(test result.Test) []result.Transfer {
	transfers := slices.Clone(test.Transfers)
	for _, exe := range test.Executors {
		if kind := kindOf(exe.Exe); len(exe.Transfers) != 1 || kind != transfer.Kernel && kind != transfer.Bulk {
			continue
		}
		t := &transfers[exe.Transfers[0]]
		launch, _ := exe.MeanSeconds.Value()
		if own, known := t.MeanSeconds.Value(); known && launch > own && t.Pong == nil {
			t.Seconds = slices.Clone(t.Seconds)
			for i := range t.Seconds {
				t.Seconds[i] += launch - own
			}
		}
	}
	return transfers
}

// executorFigures adds up the transfers of each executor, which one by one are too noisy under load.
func executorFigures(test result.Test) (figures []figure) {
	transfers := withLaunchTimes(test)
	for _, exe := range test.Executors {
		var bytes int64
		var longest []float64
		for _, i := range exe.Transfers {
			t := transfers[i]
			if longest == nil {
				longest = make([]float64, len(t.Seconds))
			}
			if t.Status != result.OK || len(t.Seconds) != len(longest) {
				longest = nil
				break
			}
			bytes += t.Bytes
			for j, seconds := range t.Seconds {
				longest[j] = max(longest[j], seconds)
			}
		}
		where := locate(exe.Exe)
		if !where.inNetwork() {
			where.area = health.UnderLoad
		}
		figures = append(figures, figure{
			slot:    slot{name: fmt.Sprintf("%s [%s]", exe.Exe, health.Loaded), unit: rateUnit, place: where, shared: true},
			samples: known(result.Transfer{Bytes: bytes, Seconds: longest}.Rates()),
		})
	}
	return figures
}

func probeFigures(test result.Test) (figures []figure) {
	for _, series := range test.Probe.Figures {
		// A count describes the machine, and is neither better nor worse.
		if series.Unit == "count" {
			continue
		}
		f := figure{slot: slot{name: series.Name + " of " + test.Line, detail: circumstances(test, 0), unit: series.Unit, place: locate(test.Probe.Locations...)}}
		if f.place.area == health.GPUMemory {
			f.place.area = health.WholeGPU
		}
		if test.Status == result.OK {
			f.samples = known(series.Samples)
		}
		figures = append(figures, f)
	}
	return figures
}

func workloadFigures(test result.Test) (figures []figure) {
	for _, w := range test.Workloads {
		f := figure{slot: slot{name: w.String(), unit: w.Unit, place: locate(w.Exe)}}
		if check, ok := test.Labels["check"]; ok {
			f.name += " [" + check + "]"
		} else {
			f.detail = circumstances(test, 0)
		}
		// A host that lacks the library has no slow GPU for that.
		if library := "cuBLASLt"; strings.HasPrefix(w.Method, library) {
			f.name += " by " + library
		}
		if f.place.area == health.GPUMemory && (w.Unit != rateUnit || w.Cached) {
			f.place.area = health.WholeGPU
		}
		if w.Status == result.OK {
			f.samples = known(w.Rates())
		}
		figures = append(figures, f)
	}
	return figures
}

// circumstances returns a size and a test's labels, such as " [4096 bytes, table=unidirectional]".
func circumstances(test result.Test, bytes int64) string {
	var words []string
	if bytes > 0 {
		words = append(words, fmt.Sprint(bytes, " bytes"))
	}
	for _, name := range slices.Sorted(maps.Keys(test.Labels)) {
		words = append(words, name+"="+test.Labels[name])
	}
	if words == nil {
		return ""
	}
	return " [" + strings.Join(words, ", ") + "]"
}

func known(figures []result.Figure) []float64 {
	values := make([]float64, 0, len(figures))
	for _, f := range figures {
		if value, ok := f.Value(); ok {
			values = append(values, value)
		}
	}
	return values
}

func overNVLink(t result.Transfer) bool {
	return !t.Staged && (strings.HasPrefix(t.SrcLink, "NV") || strings.HasPrefix(t.DstLink, "NV"))
}
