package runner

import (
	"fmt"

	"github.com/go-transferbench/transferbench/internal/fabric"
	"github.com/go-transferbench/transferbench/internal/report"
	"github.com/go-transferbench/transferbench/internal/vitals"
	"github.com/go-transferbench/transferbench/transfer"
)

// Vitals is VitalsOf rank 0.
func (r *Runner) Vitals() []vitals.GPU { return r.VitalsOf(0) }

// ClocksOf returns a reading of [vitals.Clocks] for each GPU of a rank. It changes nothing, so it can be
// called while a test is paused. What is unknown is zero, and the next call of VitalsOf says why.
func (r *Runner) ClocksOf(rank int) []vitals.GPU {
	gpus, _ := r.readVitals(vitals.Query{Depth: vitals.Clocks, Rank: rank})
	return gpus
}

func (r *Runner) readVitals(query vitals.Query) ([]vitals.GPU, error) {
	gpus := make([]vitals.GPU, len(r.Machine.Rank(query.Rank).GPUs))
	source, ok := r.config.Engine.(vitals.Source)
	if !ok {
		return gpus, nil
	}
	read, err := Await(r.ctx, 0, func() ([]vitals.GPU, error) { return source.Vitals(query) })
	copy(gpus, read)
	return gpus, err
}

// VitalsOf returns a fresh reading with an entry for each GPU of a rank. What is unknown is zero, and a
// warning says why. It may be called for several ranks at once, while nothing else uses the Runner.
func (r *Runner) VitalsOf(rank int) []vitals.GPU {
	gpus, err := r.readVitals(vitals.Query{Depth: vitals.State, Rank: rank})
	r.reading.Lock()
	defer r.reading.Unlock()
	switch name := r.Machine.Notation().Rank(rank); {
	case err == nil || r.ctx.Err() != nil:
	case r.lose(err):
		r.failures++
		r.report.Fail(report.Stuck, err.Error())
	case name == "":
		r.report.Warn(fmt.Sprintf("the state of the GPUs is not fully known: %v", err))
	default:
		r.report.Warn(fmt.Sprintf("the state of the GPUs of %s is not fully known: %v", name, err))
	}
	return gpus
}

func (r *Runner) fabric() fabric.Machine {
	return fabric.Machine{Topology: r.Machine, Facts: r.config.Facts, RankFacts: r.config.RankFacts}
}

// addPeaks gives each transfer of a record its peak and its signature, and warns of a rate above it.
func (r *Runner) addPeaks(record *report.Test, result transfer.Result) {
	if len(result.Transfers) != len(record.Transfers) {
		return
	}
	signatures := r.fabric().Signatures(result)
	for i, peak := range r.fabric().Peaks(result) {
		t := &record.Transfers[i]
		t.Signature = signatures[i]
		t.SetPeak(peak)
		if t.AbovePeak {
			r.Warn(fmt.Sprintf("%s measured above its physical peak of %s (%s), so either a cache served part of it or the figure is wrong",
				t.Route(), t.PeakGBps.Text("%.1f GB/s"), t.PeakPath))
		}
	}
}
