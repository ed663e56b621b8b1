package compare

import (
	"github.com/go-transferbench/transferbench/internal/diagnose"
	"github.com/go-transferbench/transferbench/internal/result"
)

// A comparison is how one measurement stands to its reference.
type comparison struct {
	metric
	nvlink           bool
	value, reference float64
	// margin is the loss from which it would be worse.
	margin  float64
	outcome result.Outcome
}

func (r comparison) lost() float64 { return r.loss(r.value, r.reference) }

// share returns what is left of the reference's speed.
func (r comparison) share() float64 {
	if r.unit.IsRate() {
		return 1 - r.lost()
	}
	return 1 / (1 + max(r.lost(), 0))
}

func (r comparison) change() result.Change {
	return result.Change{
		Name: r.name, Unit: r.unit, Reference: r.reference, Value: r.value,
		Change: result.Known(r.value/r.reference - 1), Outcome: r.outcome,
	}
}

// outcomeOf weighs a loss that is, or is not, clear of the noise.
func outcomeOf(loss, threshold float64, isClear func() bool) result.Outcome {
	switch {
	case -threshold <= loss && loss <= threshold:
		return result.Same
	case !isClear():
		return result.Noisy
	case loss > 0:
		return result.Worse
	}
	return result.Better
}

// state says how far a comparison speaks for or against its hardware.
func (r comparison) state() diagnose.State {
	switch {
	case r.outcome == result.Worse:
		return diagnose.Bad
	case r.outcome == result.Noisy && r.lost() > 0:
		return diagnose.Inconclusive
	case r.lost() > 0 && r.lost() >= r.margin/2:
		return diagnose.Marginal
	}
	return diagnose.Sound
}

func isWorse(r comparison) bool { return r.outcome == result.Worse }
