package health

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-transferbench/transferbench/internal/machine/telemetry"
	"github.com/go-transferbench/transferbench/internal/sol"
	"github.com/go-transferbench/transferbench/internal/thresholds"
	"github.com/go-transferbench/transferbench/internal/workload"
	"github.com/go-transferbench/transferbench/transfer"
)

// The GPUs multiply for GemmWarmup to get hot, and are then timed for GemmTime. An iteration
// has enough passes that they hardly rest between two.
const (
	GemmWarmup = 10 * time.Second
	GemmTime   = 5 * time.Second
	GemmPasses = 32
)

// gemm fits a MIG slice, and comes as near the rated rate as a larger product.
var gemm = workload.Gemm{M: 8192, N: 8192, K: 8192}

// What computes a product.
const (
	library     = "cuBLASLt"
	ownKernel   = "kernel"
	plainKernel = "plain kernel"
)

// product is how a GPU went about its gemm.
type product struct {
	by string
	// loaded is its latest reading from the end of the load.
	loaded telemetry.GPU
	// braked reports that its hardware had cut the clocks to protect it, at the end of every attempt.
	braked bool
}

// A Product is the task of a [Gemm] check. It has no transfers, and its rates are in TFLOP/s.
type Product struct{ nodeTask }

// Transfers returns none.
func (Product) Transfers(Level) []transfer.Transfer { return nil }

// Work returns what it runs.
func (p Product) Work() workload.Task {
	return workload.Task{Exe: transfer.Exe{Rank: p.exam.rank, Kind: transfer.Kernel, Index: p.check.GPU}, Work: gemm}
}

// Ran records what computed an attempt, and what the GPU said of its clocks as that ended.
func (p Product) Ran(method string, loaded telemetry.GPU) {
	by := ownKernel
	switch {
	case strings.HasPrefix(method, library):
		by = library
	case strings.HasPrefix(method, workload.PlainGemm):
		by = plainKernel
	}
	braked := slices.Contains(loaded.Throttles, telemetry.HardwareThermal) || slices.Contains(loaded.Throttles, telemetry.PowerBrake)
	earlier, again := p.exam.products[p.check.GPU]
	p.exam.products[p.check.GPU] = product{by, loaded, braked && (earlier.braked || !again)}
}

// Wrong records that its result was wrong, or never came.
func (p Product) Wrong(stuck bool, detail string) {
	own := []transfer.Mem{p.exam.device(p.check.GPU)}
	p.Failed(transfer.Transfer{Src: own, Dst: own}, stuck, detail)
}

// powerShare returns what part of its default power a GPU is allowed.
func (p product) powerShare() float64 {
	if v := p.loaded; v.PowerLimitWatts > 0 && v.PowerLimitWatts < v.DefaultPowerWatts {
		return float64(v.PowerLimitWatts) / float64(v.DefaultPowerWatts)
	}
	return 1
}

// troubles lists what held the clocks down but the power cap, which any GPU meets under such a load.
func (p product) troubles() []string {
	return slices.DeleteFunc(slices.Clone(p.loaded.Throttles), func(reason string) bool { return reason == telemetry.PowerCap })
}

func (e *Exam) byRating(gpu int) Rule {
	p := e.products[gpu]
	rated, _ := sol.Rated(e.machine.GPUs[gpu], "bf16")
	b := thresholds.GemmCuBLASLt
	switch {
	case p.by == plainKernel:
		return Rule{}
	case p.by == ownKernel:
		b = thresholds.GemmOwnKernel
	case len(p.troubles()) > 0:
		b = thresholds.GemmThrottled
	}
	rule := ofPeak(b, rated, p.by+" on tensor cores")
	if share := p.powerShare(); share < 1 {
		rule.Expected, rule.Floor = share*rule.Expected, share*rule.Floor
		rule.Basis += fmt.Sprintf(", at %.0f%% of its default power", 100*share)
	}
	return rule
}

// slowProduct is the finding of a gemm that stayed slow. That of a braked GPU may have cleared its floor.
func (e *Exam) slowProduct(c Check) Finding {
	f := e.slowFinding(e.ofGPU(c.GPU, Slow, Compute, ""), []Check{c})
	if j := e.Judge(c); j.Rate >= j.Floor {
		f.Message = fmt.Sprintf("%s: %s reached %.1f %s, and every attempt ended in %s",
			Compute, e.name(c), j.Rate, c.Unit(), strings.Join(e.products[c.GPU].troubles(), ", "))
	}
	return f
}

// clockEvidence says how a GPU ran as its gemm ended.
func (e *Exam) clockEvidence(gpu int) (lines []string) {
	p, name := e.products[gpu], e.gpuName(gpu)
	v := p.loaded
	if v.SMMHz > 0 && v.MaxSMMHz > 0 {
		lines = append(lines, fmt.Sprintf("%s ran at %d MHz, of at most %d", name, v.SMMHz, v.MaxSMMHz))
	}
	if len(v.Throttles) > 0 {
		lines = append(lines, fmt.Sprintf("%s was throttled under load: %s", name, strings.Join(v.Throttles, ", ")))
	}
	if p.powerShare() < 1 {
		lines = append(lines, e.lowered(gpu))
	}
	return lines
}

func (e *Exam) lowered(gpu int) string {
	v := e.products[gpu].loaded
	return fmt.Sprintf("%s is limited to %d W of its default %d W", e.gpuName(gpu), v.PowerLimitWatts, v.DefaultPowerWatts)
}

// gemmWarnings say what the gemm did not cover, and what it passed despite.
func (e *Exam) gemmWarnings() (warnings []string) {
	for gpu := range e.machine.GPUs {
		c, p, model := Check{Kind: Gemm, By: transfer.Kernel, GPU: gpu}, e.products[gpu], e.machine.GPUs[gpu].Name
		j := e.Judge(c)
		if j.Rate == 0 || j.Slow || e.exemption(c) != "" {
			continue
		}
		if e.onSiblingsAlone(c) {
			warnings = append(warnings, fmt.Sprintf("the %s has no rated rate for a gemm by %s, so it is held only to siblings, if it has any; declare a limit with --limit-gemm", model, p.by))
		}
		if e.site.Baseline != nil && e.site.Baseline[e.name(c)] == 0 {
			warnings = append(warnings, "the baseline has no gemm by "+p.by+" to compare with")
		}
		if p.powerShare() < 1 {
			warnings = append(warnings, e.lowered(gpu)+", and less is expected of its gemm")
		}
		if troubles := p.troubles(); len(troubles) > 0 {
			warnings = append(warnings, fmt.Sprintf("%s was throttled under load: %s", e.gpuName(gpu), strings.Join(troubles, ", ")))
		}
	}
	return warnings
}

// productName tells a library's rate from our kernel's, so that neither is the other's baseline.
func (e *Exam) productName(gpu int) string {
	if by := e.products[gpu].by; by != "" {
		return fmt.Sprintf("%s %s by %s", e.gpuName(gpu), Gemm, by)
	}
	return fmt.Sprintf("%s %s", e.gpuName(gpu), Gemm)
}
