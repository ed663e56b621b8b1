package compare

import (
	"math"
	"slices"

	"github.com/aclements/go-moremath/stats"
	"golang.org/x/perf/benchmath"
)

const (
	// mostFalseAlarms takes the place of falseAlarms where the rank test has too few samples for that.
	mostFalseAlarms = 0.01
	// leastDeviation is the least noise that is assumed of a sample. A coarse clock can make a few samples agree exactly.
	leastDeviation = 0.001
)

// A significanceTest returns the chance that noise alone sets two sets of samples so far apart,
// and whether that is small enough to call the difference a change.
type significanceTest func(a, b []float64) (p float64, significant bool)

// significance tests the measurements of one comparison. They share the chance of a false alarm equally (Bonferroni's correction).
type significance struct {
	measurements float64
	// leastRankP caches the p-value of two sets that do not overlap, by their sizes.
	leastRankP map[[2]int]float64
	// largestVariance is that of the noisiest measurement that needs the t-test, and freedom the degrees of freedom of all such measurements.
	largestVariance, freedom float64
}

func newSignificance(before, after []measurement) *significance {
	s := &significance{measurements: float64(len(before)), leastRankP: map[[2]int]float64{}}
	for i := range before {
		if a, b := before[i].samples, after[i].samples; !s.canRank(a, b) && hasLogVariance(a, b) {
			_, variance, freedom := logMoments(a, b)
			s.largestVariance = max(s.largestVariance, variance)
			s.freedom += freedom
		}
	}
	return s
}

// choose returns the test for two sets of samples, or nil if there is none. The rank test comes
// first, because it assumes nothing of the noise and a stray sample does not blunt it.
func (s *significance) choose(a, b []float64) significanceTest {
	switch {
	case s.canRank(a, b):
		return s.rankTest
	case hasLogVariance(a, b):
		return s.tTest
	}
	return nil
}

// canRank reports whether there are enough samples for the rank test to find any change.
func (s *significance) canRank(a, b []float64) bool {
	return s.leastP(len(a), len(b)) <= mostFalseAlarms/s.measurements
}

// rankTest is Mann and Whitney's. Sets that do not overlap always differ by it.
func (s *significance) rankTest(a, b []float64) (p float64, significant bool) {
	p = rankP(a, b)
	// With ties, the same chance is computed another way and may be rounded up.
	return p, p <= max(falseAlarms/s.measurements, s.leastP(len(a), len(b))*(1+1e-6))
}

func (s *significance) leastP(n, m int) float64 {
	p, known := s.leastRankP[[2]int{n, m}]
	if !known {
		ranks := make([]float64, n+m)
		for i := range ranks {
			ranks[i] = float64(i)
		}
		p = rankP(ranks[:n], ranks[n:])
		s.leastRankP[[2]int{n, m}] = p
	}
	return p
}

func rankP(a, b []float64) float64 {
	sample := func(values []float64) *benchmath.Sample {
		return benchmath.NewSample(slices.Clone(values), &benchmath.DefaultThresholds)
	}
	return benchmath.AssumeNothing.Compare(sample(a), sample(b)).P
}

// tTest is Student's, on the logarithms of the samples. Two or three samples say little of their own
// noise, so it is made a second time with the noise of the noisiest measurement, which rests on all the
// measurements' samples. Either may show the change, and each has half the chance of a false alarm.
func (s *significance) tTest(a, b []float64) (p float64, significant bool) {
	difference, variance, freedom := logMoments(a, b)
	chance := func(variance, freedom float64) float64 {
		t := math.Abs(difference) / math.Sqrt(variance*(1/float64(len(a))+1/float64(len(b))))
		return 2 * stats.TDist{V: freedom}.CDF(-t)
	}
	p = min(2*chance(variance, freedom), 2*chance(s.largestVariance, s.freedom), 1)
	return p, p <= falseAlarms/s.measurements
}

func hasLogVariance(a, b []float64) bool {
	return len(a)+len(b) > 2 && slices.Min(a) > 0 && slices.Min(b) > 0
}

// logMoments returns the difference between the means of the logarithms of two sets, with their pooled variance and its degrees of freedom.
func logMoments(a, b []float64) (difference, variance, freedom float64) {
	var means [2]float64
	var squares float64
	for i, samples := range [][]float64{a, b} {
		for _, x := range samples {
			means[i] += math.Log(x) / float64(len(samples))
		}
		for _, x := range samples {
			squares += math.Pow(math.Log(x)-means[i], 2)
		}
	}
	freedom = float64(len(a) + len(b) - 2)
	return means[1] - means[0], max(squares/freedom, leastDeviation*leastDeviation), freedom
}
