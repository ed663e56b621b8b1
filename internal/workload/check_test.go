package workload

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/partition"
	"github.com/go-transferbench/transferbench/internal/verify"
	"github.com/go-transferbench/transferbench/transfer"
)

// randomWorks returns a small shape of each workload.
func randomWorks(r *rand.Rand) []Work {
	upTo := func(n int) int { return 1 + r.IntN(n) }
	p := AvgPool{
		Batch: upTo(3), Channels: upTo(3), Height: upTo(24), Width: upTo(40), StrideH: upTo(6), StrideW: upTo(6),
		Element: []Element{Float32, BFloat16}[r.IntN(2)], Backward: r.IntN(2) == 0,
	}
	p.WindowH, p.WindowW = upTo(min(p.Height, 7)), upTo(min(p.Width, 7))
	return []Work{
		Relu{Elements: int64(upTo(3000)), ThreadBytes: 16, BlockThreads: 64}, p, BGemm{M: upTo(12), K: upTo(600), Bits: upTo(200)}, Gemm{M: upTo(20), N: upTo(20), K: upTo(100)},
	}
}

func TestRandomShapesPassUntilOneElementIsWrong(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 1))
	for range 300 {
		for _, work := range randomWorks(r) {
			s := newFixture(work, r.Uint64()).compute(1 + r.IntN(9))
			if m := s.check(t); m != nil {
				t.Fatalf("%+v: %s", work, m.Origin)
			}
			size, elements := s.layout()
			for _, i := range []int{0, r.IntN(elements), elements - 1} {
				undo := s.change(i, plus(1))
				if m := s.check(t); m == nil || m.Offset != int64(i*size) || m.Damage != transfer.Miscomputed || m.Want == m.Got {
					t.Fatalf("%+v with element %d wrong gave %+v", work, i, m)
				}
				undo()
			}
		}
	}
}

func TestReluAcceptsOneOutputForEachInput(t *testing.T) {
	for x := range 256 {
		input, output := make([]byte, 16), make([]byte, 16)
		for y := range 256 {
			at := (x + y) % len(input)
			input[at], output[at] = byte(x), byte(y)
			if got, want := rectifiedPrefix(input, output) == len(input), y == int(max(int8(x), 0)); got != want {
				t.Fatalf("whether %d passes for max(%d, 0) is %t", int8(y), int8(x), got)
			}
			input[at], output[at] = 0, 0
		}
	}
}

func TestALargeOutputIsReadOnceInLargePieces(t *testing.T) {
	const elements = 3*maxReadBytes + 21
	s := newFixture(Relu{Elements: elements}, 6).compute(1)
	given, reads, total := s.given(), 0, 0
	read := given.Read
	given.Read = func(into []byte, offset int64) error {
		reads, total = reads+1, total+len(into)
		return read(into, offset)
	}
	// The last read is of the padding.
	if m := s.checkWith(t, given); m != nil || reads != 5 || total != len(s.output) {
		t.Errorf("%d reads of %d bytes in all gave %+v", reads, total, m)
	}
	for _, i := range []int{8191, 8192, maxReadBytes - 1, maxReadBytes, 3*maxReadBytes + 15, elements - 1} {
		undo := s.change(i, plus(1))
		if m := s.check(t); m == nil || m.Offset != int64(i) || !strings.HasSuffix(m.Origin, fmt.Sprintf("(1 wrong of %d checked)", elements)) {
			t.Errorf("element %d wrong gave %+v", i, m)
		}
		undo()
	}
}

func TestPoisonNeverPasses(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 2))
	for range 50 {
		for _, work := range randomWorks(r) {
			s := newFixture(work, r.Uint64())
			_, elements := s.layout()
			want := fmt.Sprintf("found the poison that was there before (%d wrong of %[1]d checked)", elements)
			if m := s.check(t); m == nil || m.Offset != 0 || !strings.HasSuffix(m.Origin, want) {
				t.Fatalf("%+v gave %+v, want %q", work, m, want)
			}
		}
	}
}

func TestMismatchNamesTheElement(t *testing.T) {
	s := newFixture(Gemm{M: 2, N: 3, K: 2}, 0, bfloat16s(1, 2, 3, 4), bfloat16s(1, 1, 1, -1, 0.5, 2)).compute(1)
	s.change(4, plus(3))
	s.change(5, plus(float32(math.Inf(1))))
	want := transfer.Mismatch{
		Damage: transfer.Miscomputed, Offset: 8, Want: 0xBF80, Got: 0x4000,
		Origin: "element [1, 1]: wanted -1 within 0.0039, found 2 (2 wrong of 6 checked)",
	}
	if got := s.check(t); got == nil || *got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestTheRestOfTheLastWordMustStay(t *testing.T) {
	for _, work := range []Work{Relu{Elements: 5}, Relu{Elements: 7}, Gemm{M: 3, N: 1, K: 4}, plane(1, 3, 1, 1, BFloat16, false)} {
		size, elements := newFixture(work, 1).layout()
		for offset := size * elements; offset%4 != 0; offset++ {
			s := newFixture(work, 1).compute(1)
			s.output[offset] = 0
			if m := s.check(t); m == nil || m.Offset != int64(offset) || !strings.Contains(m.Origin, "was written") {
				t.Errorf("%+v with byte %d written gave %+v", work, offset, m)
			}
		}
	}
}

// sampled are shapes too large for a brief check to cover, with the height and width of the output's last two axes.
var sampled = []struct {
	work          Work
	height, width int
}{
	{Relu{Elements: 6_000_001}, 1, 6_000_001},
	{AvgPool{2, 3, 12, 20001, 3, 3, 1, 1, BFloat16, false}, 10, 19999},
	{AvgPool{2, 3, 12, 20001, 3, 2, 2, 3, Float32, true}, 12, 20001},
	{BGemm{M: 517, K: 771, Bits: 1001}, 517, 771},
	{Gemm{M: 261, N: 387, K: 200}, 261, 387},
}

func TestASampleHasTheCornersAndSomeOfEveryRegion(t *testing.T) {
	for _, c := range sampled {
		s := newFixture(c.work, 3).compute(2)
		brief := s.given()
		brief.Brief = true
		if m := s.checkWith(t, brief); m != nil {
			t.Fatalf("%+v: %s", c.work, m.Origin)
		}
		size, elements := s.layout()
		for _, first := range []int{0, elements - c.height*c.width} {
			for _, corner := range []int{0, c.width - 1, (c.height - 1) * c.width, c.height*c.width - 1} {
				undo := s.change(first+corner, plus(1))
				var checked int
				if m := s.checkWith(t, brief); m == nil {
					t.Errorf("%+v passed with element %d wrong", c.work, first+corner)
				} else if _, err := fmt.Sscanf(m.Origin[strings.Index(m.Origin, "(")+1:], "1 wrong of %d", &checked); err != nil || checked >= elements {
					t.Errorf("%+v: %q is no sample of %d elements", c.work, m.Origin, elements)
				}
				undo()
			}
		}
		good := bytes.Clone(s.output)
		for region := 1; region < 11; region++ {
			from, to := elements*region/12*size, elements*(region+1)/12*size
			copy(s.output[from:to], bytes.Repeat([]byte{0xFF}, to-from))
			if s.checkWith(t, brief) == nil {
				t.Errorf("%+v passed with bytes %d to %d unwritten", c.work, from, to)
			}
			copy(s.output, good)
		}
	}
}

func TestScatterVisitsEachStrideAtAnyPlace(t *testing.T) {
	seen := map[int64]bool{}
	for range 500 {
		places, strides := scatter(interval{10, 45}, 8), map[int64]bool{}
		for i, place := range places {
			seen[place], strides[(place-10)/8] = true, true
			if i > 0 && place <= places[i-1] {
				t.Fatalf("%v does not rise", places)
			}
		}
		if places[0] != 10 || places[len(places)-1] != 44 || len(strides) != 5 || len(places) > 7 {
			t.Fatalf("got %v", places)
		}
	}
	if len(seen) != 35 {
		t.Errorf("only %d of 35 places were ever chosen", len(seen))
	}
}

func TestOnlyWhatExistsIsChecked(t *testing.T) {
	for _, c := range sampled {
		s := newFixture(c.work, 4).compute(1)
		size, elements := s.layout()
		total := int64(len(s.output))
		for _, kept := range []int64{40, 5000} {
			given := s.given(partition.Slice{Bytes: kept}, partition.Slice{Offset: total - kept, Bytes: kept})
			if m := s.checkWith(t, given); m != nil {
				t.Fatalf("%+v: %s", c.work, m.Origin)
			}
			for _, i := range []int{0, 7, int(kept)/size - 1, int(total-kept) / size, elements - 3} {
				undo := s.change(i, plus(1))
				if m := s.checkWith(t, given); m == nil || m.Offset != int64(i*size) {
					t.Errorf("%+v with element %d wrong gave %+v", c.work, i, m)
				}
				undo()
			}
		}
	}
}

func TestACheckThatCannotBeMadeIsAnError(t *testing.T) {
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for _, work := range randomWorks(rand.New(rand.NewPCG(7, 3))) {
		s := newFixture(work, 5).compute(1)
		if m, err := work.Check(cancelled, s.given()); m != nil || !errors.Is(err, context.Canceled) {
			t.Errorf("%+v, cancelled, gave %+v and %v", work, m, err)
		}
		unreadable := s.given()
		unreadable.Read = func([]byte, int64) error { return io.ErrNoProgress }
		if m, err := work.Check(t.Context(), unreadable); m != nil || !errors.Is(err, io.ErrNoProgress) {
			t.Errorf("%+v, unreadable, gave %+v and %v", work, m, err)
		}
		if m, err := work.Check(t.Context(), s.given(partition.Slice{})); m != nil || err == nil {
			t.Errorf("%+v, absent, gave %+v and %v", work, m, err)
		}
	}
}

// BenchmarkCheck shows what the checks of the loads and of the largest default cost. Their outputs are right
// by having an input of zeros, which takes as long as any other.
func BenchmarkCheck(b *testing.B) {
	works := []Work{
		Relu{Elements: 1 << 30}, AvgPool{32, 64, 224, 224, 3, 3, 1, 1, Float32, false}, AvgPool{32, 64, 224, 224, 3, 3, 1, 1, BFloat16, true},
		BGemm{M: 8192, K: 8192, Bits: 8192}, Gemm{M: 8192, N: 8192, K: 8192}, Gemm{M: 16384, N: 16384, K: 16384},
	}
	for _, work := range works {
		operands, result := work.Operands(), make([]byte, maxReadBytes)
		if gemm, ok := work.(BGemm); ok {
			result = abi.Cast[byte](slices.Repeat([]float32{float32(gemm.Bits)}, maxReadBytes/4))
		}
		for _, brief := range []bool{false, true} {
			given := CheckInput{
				Inputs:  slices.Repeat([]verify.Pattern{{Count: 1, Overlay: []verify.Mask{{}}}}, len(operands.Inputs)),
				Present: []partition.Slice{{Bytes: operands.OutputBytes}}, Brief: brief,
				Read: func(into []byte, _ int64) error { copy(into, result); return nil },
			}
			b.Run(fmt.Sprintf("%T%v/brief=%t", work, work, brief), func(b *testing.B) {
				for b.Loop() {
					if m, err := work.Check(b.Context(), given); m != nil || err != nil {
						b.Fatal(m, err)
					}
				}
			})
		}
	}
}
