package workload

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/transfer"
)

// truncated adds as a tensor core might at its worst, with every sum cut towards zero.
func truncated(terms []float32) (sum float32) {
	for _, term := range terms {
		exact := float64(sum) + float64(term)
		sum = float32(math.Float64frombits(math.Float64bits(exact) &^ (1<<29 - 1)))
	}
	return sum
}

// split adds each of eight parts by itself, and keeps their sums in some type.
func split(keep func(float32) float32) func([]float32) float32 {
	return func(terms []float32) (sum float32) {
		for part := range slices.Chunk(terms, (len(terms)+7)/8) {
			sum += keep(truncated(part))
		}
		return sum
	}
}

func TestGemmToleratesOnlyRounding(t *testing.T) {
	for name, c := range map[string]struct {
		sum    func([]float32) float32
		passes bool
		depths []int
	}{
		"truncated":         {truncated, true, []int{1, 33, 1024, 16384, maxDepth}},
		"split":             {split(plus(0)), true, []int{33, 16384}},
		"split in bfloat16": {split(func(x float32) float32 { return widen(narrow[uint16](x)) }), false, []int{33, 1024}},
		"last term dropped": {func(terms []float32) float32 { return sumInOrder(terms[:len(terms)-1]) }, false, []int{1, 33, 1024, 16384}},
		"result cut, not rounded": {func(terms []float32) float32 {
			return math.Float32frombits(math.Float32bits(sumInOrder(terms)) &^ 0xFFFF)
		}, false, []int{33, 1024}},
	} {
		for _, k := range c.depths {
			side := min(24, 1+maxDepth*2/k)
			g := Gemm{M: side, N: side, K: k}
			if m := newFixture(g, 11).multiply(g, c.sum).check(t); (m == nil) != c.passes {
				t.Errorf("%s, K = %d: got %+v", name, k, m)
			}
		}
	}
}

func TestAvgPoolToleratesOnlyRounding(t *testing.T) {
	for _, element := range []Element{Float32, BFloat16} {
		for _, p := range []AvgPool{
			plane(20, 20, 3, 1, element, false), plane(20, 20, 3, 1, element, true), plane(20, 20, 7, 2, element, true),
			{4, 8, 100, 100, 100, 100, 1, 1, element, false},
			{4, 2, 2, 3000, 2, 1500, 1, 700, element, false}, {1, 2, 1, 2500, 1, 200, 1, 1, element, true},
		} {
			s := newFixture(p, 12).compute(1)
			if m := s.check(t); m != nil {
				t.Fatalf("%+v: %s", p, m.Origin)
			}
			size, elements := s.layout()
			if area := float32(p.WindowH * p.WindowW); area < 100 {
				for i := range elements {
					s.change(i, func(x float32) float32 { return x * area / (area + 1) })
				}
				if s.check(t) == nil {
					t.Errorf("%+v passed with a wrong divisor", p)
				}
			}
			for from := 0; from < len(s.inputs[0]); from += len(s.inputs[0]) / (p.Batch * p.Channels) {
				clear(s.inputs[0][from:][:size])
			}
			if s.compute(1).check(t) == nil {
				t.Errorf("%+v passed without the first term of each plane", p)
			}
		}
	}
}

func TestWhatNoWindowReachesIsExactlyZero(t *testing.T) {
	for _, element := range []Element{Float32, BFloat16} {
		s := newFixture(plane(5, 5, 2, 3, element, true), 13).compute(1)
		s.change(2, plus(1e-30))
		if s.check(t) == nil {
			t.Errorf("%s passed", element)
		}
	}
}

func TestUnusedBitsMustNotCount(t *testing.T) {
	s := newFixture(BGemm{M: 4, K: 4, Bits: 45}, 14)
	BGemm{M: 4, K: 4, Bits: 64}.OnCPU(s.inputs, s.output, 0, 1)
	for i := range 16 {
		s.change(i, plus(45-64)) // This would be right if they were all 0.
	}
	if s.check(t) == nil {
		t.Error("it passed")
	}
}

// screened runs a GEMM's full check with a budget for only a few elements, as a large one has.
func screened(t *testing.T, s *fixture) *transfer.Mismatch {
	t.Helper()
	var (
		m   *transfer.Mismatch
		err error
	)
	switch w := s.work.(type) {
	case BGemm:
		p := w.reference(s.given())
		p.budget = 0
		m, err = p.verdict(p.check(t.Context(), w.screen))
	case Gemm:
		p := w.reference(s.given())
		p.budget = 0
		m, err = p.verdict(p.check(t.Context(), w.screen))
	}
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestScreensFindOneWrongElementAnywhere(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 4))
	for work, changes := range map[Work][]float32{
		BGemm{M: 70, K: 131, Bits: 301}: {2, -1, 0.25, 1e30, float32(math.NaN())},
		// A typical element is 12, and the tiles of this shape have a side of 8.
		Gemm{M: 70, N: 131, K: 250}: {4, -4, float32(math.Inf(1)), float32(math.NaN())},
	} {
		s := newFixture(work, 15).compute(1)
		if m := screened(t, s); m != nil {
			t.Fatalf("%+v: %s", work, m.Origin)
		}
		size, elements := s.layout()
		for _, change := range changes {
			for _, i := range []int{r.IntN(elements), r.IntN(elements), r.IntN(elements), elements - 133} {
				undo := s.change(i, plus(change))
				if m := screened(t, s); m == nil || m.Offset != int64(i*size) || !strings.Contains(m.Origin, "(1 wrong of") {
					t.Errorf("%+v with element %d off by %v gave %+v", work, i, change, m)
				}
				undo()
			}
		}
	}
}

func TestASampleShowsSwappedTiles(t *testing.T) {
	const side, tile = 512, 64
	for _, work := range []Work{BGemm{M: side, K: side, Bits: 2000}, Gemm{M: side, N: side, K: 128}} {
		s := newFixture(work, 16).compute(1)
		size, _ := s.layout()
		for row := 3 * tile; row < 4*tile; row++ {
			pair := s.output[(row*side+2*tile)*size:][:2*tile*size]
			copy(pair, slices.Concat(pair[tile*size:], pair[:tile*size]))
		}
		brief := s.given()
		brief.Brief = true
		if s.checkWith(t, brief) == nil {
			t.Errorf("%+v passed", work)
		}
	}
}
