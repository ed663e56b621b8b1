package fabric

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/transfer"
)

const (
	// minLoss is the fraction of its rate that a transfer must lose to count as slowed.
	minLoss = 0.10
	// errorsOfNoise is how many standard errors a loss must exceed.
	errorsOfNoise = 3
	// minSeconds is the time in seconds below which the cost of starting hides that of the data.
	minSeconds = 50e-6
	// nearlyFull is the fraction of its usual best at which a resource counts as full.
	nearlyFull = 0.9
	// nearlyEmpty is the fraction below which it is not suspected even of being faulty.
	nearlyEmpty = 0.1
	// capacityTolerance is the factor by which a resource's capacity varies with the kind of traffic.
	capacityTolerance = 1.25
)

// A Measurement is one transfer, measured with the others and alone.
type Measurement struct{ Together, Alone transfer.TransferResult }

// A Cause says why some transfers were slower together.
type Cause struct {
	// Transfers are positions among the measurements.
	Transfers []int
	// Resource is the limit. If it is zero, Reason says why that cannot be told.
	Resource Resource
	// CarriedGBps is what a link or memory carried, and PeakGBps its peak. Either may be 0.
	CarriedGBps, PeakGBps float64
	// Reason is the evidence in a few words.
	Reason string
	// Suspects lists the resources that it could be.
	Suspects []Resource
}

// Explain returns what slowed the transfers of a test, which is nothing if each kept its rate.
func (m Model) Explain(measurements []Measurement) (causes []Cause) {
	type key struct {
		Resource
		reason string
	}
	sharedResources, knowsAll, positions := m.sharedResources(measurements), m.knowsAllThatIsShared(measurements), map[key]int{}
	for i, measurement := range measurements {
		cause, slowed := m.blame(measurement, i, sharedResources[i], knowsAll)
		if !slowed {
			continue
		}
		// The reason names the suspects.
		k := key{cause.Resource, cause.Reason}
		if _, seen := positions[k]; !seen {
			positions[k], causes = len(causes), append(causes, cause)
		}
		at := positions[k]
		causes[at].Transfers = append(causes[at].Transfers, i)
		causes[at].CarriedGBps = max(causes[at].CarriedGBps, cause.CarriedGBps)
	}
	return causes
}

func (m Model) blame(t Measurement, position int, shared []*sharedResource, knowsAll bool) (cause Cause, slowed bool) {
	loss := 1 - t.Together.GBps()/t.Alone.GBps()
	switch {
	case t.Together.GBps() > capacityTolerance*t.Alone.GBps():
		return Cause{Reason: "it was much slower alone, so something else changed between the runs"}, true
	case loss < minLoss:
		return Cause{}, false
	case loss < errorsOfNoise*math.Hypot(relativeError(t.Together.Timing), relativeError(t.Alone.Timing))*(1-loss):
		return Cause{Reason: "the loss is within the noise of the samples"}, true
	case t.Alone.Mean < minSeconds:
		return Cause{Reason: "the size is too small to show more than the cost of starting"}, true
	case t.Alone.Cached:
		return Cause{Reason: "the data fits in cache when alone"}, true
	case m.trace(t.Together).unsure:
		return Cause{Reason: "the path is unknown"}, true
	}
	name := func(l *sharedResource, reason string) (Cause, bool) {
		cause := Cause{Resource: l.Resource, PeakGBps: l.peak, Reason: reason}
		if !l.isWorkers() {
			cause.CarriedGBps = l.carried[position]
		}
		return cause, true
	}
	// An adapter's limit is exact, while a link may carry well over what is usual.
	adapter := fullest(slices.DeleteFunc(slices.Clone(shared), func(l *sharedResource) bool { return l.Kind != Adapter }), position)
	if adapter != nil && adapter.fullness(position) >= 1 {
		return name(adapter, "it is full")
	}
	fullest := fullest(shared, position)
	if fullest != nil && fullest.fullness(position) >= nearlyFull {
		return name(fullest, "it is full")
	}
	if t.Together.Queued {
		for _, kind := range []Kind{SMs, CPUs, Queues} {
			if at := slices.IndexFunc(shared, func(l *sharedResource) bool { return l.Kind == kind }); at >= 0 {
				return name(shared[at], "too few, so transfers wait their turn")
			}
		}
	}
	if !knowsAll {
		return Cause{Reason: "nothing that is known to be shared is full, and not all that they share across ranks or with a NIC is known"}, true
	}
	suspects := suspects(shared, fullest, position)
	switch len(suspects) {
	case 0:
		return Cause{Reason: "nothing that is known to be shared is near its limit"}, true
	case 1:
		return name(suspects[0], "all else that they share is ruled out")
	}
	var names []string
	for _, l := range suspects {
		cause.Suspects, names = append(cause.Suspects, l.Resource), append(names, l.String())
	}
	cause.Reason = "it could be " + strings.Join(names, " or ")
	return cause, true
}

// fullest returns nil if no resource has a known peak.
func fullest(shared []*sharedResource, position int) *sharedResource {
	rated := slices.DeleteFunc(slices.Clone(shared), func(l *sharedResource) bool { return l.peak == 0 })
	if len(rated) == 0 {
		return nil
	}
	return slices.MaxFunc(rated, func(a, b *sharedResource) int { return cmp.Compare(a.fullness(position), b.fullness(position)) })
}

// suspects returns what cannot be ruled out when nothing is seen to be full.
func suspects(shared []*sharedResource, fullest *sharedResource, position int) []*sharedResource {
	left := slices.DeleteFunc(slices.Clone(shared), func(l *sharedResource) bool {
		carried := l.carried[position]
		switch {
		case l.Kind == Queues:
			return true
		case l.isWorkers():
			return false
		case l.bestAlone > capacityTolerance*carried:
			// It has been seen to carry more.
			return true
		case l.peak == 0:
			return false
		}
		// A part far below its peak is the limit only if it is faulty, and then it gives two no more than one.
		return l != fullest || carried > capacityTolerance*l.bestAlone || l.fullness(position) < nearlyEmpty
	})
	// One direction of a link is no second suspect beside the whole of it.
	return slices.DeleteFunc(slices.Clone(left), func(l *sharedResource) bool {
		return l.Direction != bothWays && slices.ContainsFunc(left, func(other *sharedResource) bool {
			return other.Resource == Resource{l.Kind, l.Part, bothWays}
		})
	})
}

// relativeError is the standard error of the mean time, as a fraction of it.
func relativeError(t transfer.Timing) float64 {
	n, squares := float64(len(t.Seconds)), 0.0
	if n < 2 {
		return 0
	}
	for _, seconds := range t.Seconds {
		squares += (seconds - t.Mean) * (seconds - t.Mean)
	}
	return math.Sqrt(squares/(n-1)/n) / t.Mean
}
