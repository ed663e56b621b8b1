package workload

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/verify"
	"github.com/go-transferbench/transferbench/transfer"
)

func TestResultsWorkedOutOnPaper(t *testing.T) {
	type example struct {
		work   Work
		inputs [][]uint32
		want   []uint32
	}
	examples := []example{
		{Relu{Elements: 6}, [][]uint32{{0xFF7F8001, 0x11224081}}, []uint32{0x007F0001, 0xFFFF4000}},
		// With 35 bits the second word has three that count. B's columns are all +1, all -1, and A's second row.
		{BGemm{M: 2, K: 3, Bits: 35}, [][]uint32{
			{0xFFFFFFFF, 0xABCD0007, 0x0000000F, 0x12345671},
			{0xFFFFFFFF, 0, 0x0000000F, 0x00000007, 0xFFFFFFF8, 0x99999999},
		}, float32s(35, -35, -25, -25, 25, 35)},
		{Gemm{M: 2, N: 3, K: 2}, [][]uint32{bfloat16s(1, 2, 3, 4), bfloat16s(1, 1, 1, -1, 0.5, 2)}, bfloat16s(3, -1, 4.5, 7, -1, 9.5)},
	}
	for element, pack := range map[Element]func(...float32) []uint32{Float32: float32s, BFloat16: bfloat16s} {
		examples = append(examples,
			example{plane(3, 3, 2, 1, element, false), [][]uint32{pack(1, 2, 3, 4, 5, 6, 7, 8, -9)}, pack(3, 4, 6, 2.5)},
			example{plane(3, 3, 2, 1, element, true), [][]uint32{pack(4, 8, 12, -16)}, pack(1, 3, 2, 4, 2, -2, 3, -1, -4)},
			example{AvgPool{1, 2, 1, 6, 1, 2, 1, 3, element, false}, [][]uint32{pack(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12)}, pack(1.5, 4.5, 7.5, 10.5)},
			example{AvgPool{1, 1, 2, 6, 1, 2, 2, 3, element, true}, [][]uint32{pack(2, -6)}, pack(1, 1, 0, -3, -3, 0, 0, 0, 0, 0, 0, 0)},
		)
	}
	for _, e := range examples {
		s := newFixture(e.work, 0, e.inputs...).compute(1)
		if got := abi.Cast[uint32](s.output); !slices.Equal(got, e.want) {
			t.Errorf("%+v computed %08x, want %08x", e.work, got, e.want)
		}
		s.output = abi.Cast[byte](e.want)
		if m := s.check(t); m != nil {
			t.Errorf("%+v: %s", e.work, m.Origin)
		}
	}
}

func TestImpossibleShapesAreRefusedByName(t *testing.T) {
	const huge = math.MaxInt32
	hopper := &transfer.GPU{Major: 9}
	for _, c := range []struct {
		work Work
		gpu  *transfer.GPU
		want string
	}{
		{Relu{}, nil, "the number of elements must be at least 1, not 0"},
		{Relu{Elements: math.MaxInt64}, nil, "the number of elements must be at most"},
		{Relu{1, 5, 64}, hopper, "4, 8 or 16 bytes, not 5"},
		{Relu{1, 4, 48}, hopper, "multiple of 32 threads, from 32 to 1024, not 48"},
		{Relu{1, 4, 0}, hopper, "not 0"},
		{Relu{1, 4, 2048}, hopper, "not 2048"},
		{AvgPool{0, 1, 4, 4, 2, 2, 1, 1, Float32, false}, nil, "the batch must"},
		{AvgPool{1, -1, 4, 4, 2, 2, 1, 1, Float32, false}, nil, "channels must be at least 1, not -1"},
		{plane(0, 4, 2, 1, Float32, false), nil, "the height must"},
		{plane(4, huge+1, 2, 1, Float32, false), nil, "the width must be at most"},
		{plane(4, 4, 0, 1, Float32, false), nil, "the window's height must"},
		{AvgPool{1, 1, 4, 4, 2, 0, 1, 1, Float32, false}, nil, "the window's width must"},
		{plane(4, 4, 2, 0, Float32, true), hopper, "the vertical stride must"},
		{AvgPool{1, 1, 4, 4, 2, 2, 1, 0, Float32, false}, nil, "the horizontal stride must"},
		{plane(4, 9, 5, 1, Float32, false), nil, "the window of 5 x 5 is larger than the input of 4 x 9"},
		{plane(9, 4, 5, 1, Float32, true), nil, "larger than the input"},
		{plane(4, 4, 2, 1, "float16", false), nil, `float32 or bfloat16, not "float16"`},
		{AvgPool{1 << 16, 1 << 16, 1 << 16, 1 << 16, 1, 1, 1, 1, Float32, false}, hopper, "the tensor would take"},
		{BGemm{0, 1, 1}, nil, "M must"},
		{BGemm{1, -4, 1}, nil, "K must"},
		{BGemm{1, 1, 0}, nil, "bits must be at least"},
		{BGemm{1, 1, 1<<24 + 1}, hopper, "for float32 to hold the results exactly"},
		{BGemm{huge, 1, 1 << 24}, nil, "A would take"},
		{BGemm{1, huge, 1 << 24}, nil, "B would take"},
		{BGemm{huge, huge, 1}, nil, "C would take"},
		{Gemm{M: 0, N: 1, K: 1}, hopper, "M must"},
		{Gemm{M: 1, N: huge + 1, K: 1}, hopper, "N must"},
		{Gemm{M: 1, N: 1, K: -1}, hopper, "K must be at least"},
		{Gemm{M: 1, N: 1, K: 1<<18 + 1}, hopper, "close enough to check"},
		{Gemm{M: huge, N: huge, K: 1}, hopper, "the output would take"},
		{Gemm{M: 1, N: 1, K: 1}, nil, "does not run on a CPU"},
	} {
		if got := c.work.Refusal(c.gpu); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %q, want %q", c.work, got, c.want)
		}
		if d := c.work.Describe(); d.Name == "" || d.Bytes < 0 || d.Amount < 0 {
			t.Errorf("%+v is described as %+v", c.work, d)
		}
	}
}

func TestDescriptionsCountTheWork(t *testing.T) {
	for _, c := range []struct {
		work   Work
		bytes  int64
		amount float64
		unit   string
	}{
		{Relu{Elements: 1001}, 2002, 2002e-9, "GB"},
		{AvgPool{2, 3, 8, 6, 3, 3, 1, 1, Float32, false}, 6 * (48 + 24) * 4, 1728e-9, "GB"},
		// Forward, the windows reach 4 of the 7 rows and columns. Backward, the rest is written too.
		{plane(7, 7, 2, 3, BFloat16, false), (16 + 4) * 2, 40e-9, "GB"},
		{plane(7, 7, 2, 3, BFloat16, true), (49 + 4) * 2, 106e-9, "GB"},
		{BGemm{M: 3, K: 5, Bits: 33}, (6 + 10 + 15) * 4, 990e-12, "TOP"},
		{Gemm{M: 3, N: 5, K: 7}, (21 + 35 + 15) * 2, 210e-12, "TFLOP"},
	} {
		if d := c.work.Describe(); d.Bytes != c.bytes || math.Abs(d.Amount/c.amount-1) > 1e-12 || d.Unit != c.unit {
			t.Errorf("%+v is described as %+v", c.work, d)
		}
	}
}

func TestFloatInputsHaveBothSignsAndFourExponents(t *testing.T) {
	for _, element := range []Element{Float32, BFloat16} {
		pattern := verify.Pattern{Key: 9, Count: 1, Overlay: element.input(1).Overlay}
		kinds, squares := map[uint64]bool{}, 0.0
		numbers := make([]float64, 10000)
		element.generate(numbers, &pattern, 0)
		for i, x := range numbers {
			kinds[math.Float64bits(x)>>52], squares = true, squares+x*x
			if !(math.Abs(x) >= 0.125 && math.Abs(x) < 2) {
				t.Fatalf("%s %d is %v", element, i, x)
			}
		}
		// The tolerance of gemm rests on the mean square.
		if len(kinds) != 8 || math.Abs(squares/10000-0.78) > 0.04 {
			t.Errorf("%s has %d signs and exponents, and a mean square of %v", element, len(kinds), squares/10000)
		}
	}
}

func TestOnCPUAllocatesNothing(t *testing.T) {
	for _, work := range []Work{Relu{Elements: 99}, plane(9, 9, 3, 2, Float32, false), plane(9, 9, 3, 2, BFloat16, true), BGemm{3, 5, 130}} {
		s := newFixture(work, 1)
		if n := testing.AllocsPerRun(10, func() { s.compute(2) }); n > 0 {
			t.Errorf("%+v allocates %v times", work, n)
		}
	}
}
