//go:build rigs

package workload

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/partition"
	"github.com/go-transferbench/transferbench/internal/verify"
)

// voltaShared is the shared memory that a block can have on Volta.
const voltaShared = 96 << 10

// A launcher is OnGPU, or another tuning of it.
type launcher func(gpu *GPU, inputs []cu.Ptr, output cu.Ptr) (Pass, error)

func mustRun(t *testing.T, work any, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%+v: %v", work, err)
	}
}

// exactBytes returns the sizes of the operands before they are rounded up to words.
func exactBytes(work Work) (inputs []int64, output int64) {
	switch w := work.(type) {
	case Relu:
		return []int64{w.Elements}, w.Elements
	case AvgPool:
		in, out := w.counts()
		return []int64{in * int64(w.Element.Bytes())}, out * int64(w.Element.Bytes())
	case Gemm:
		return []int64{int64(2 * w.M * w.K), int64(2 * w.N * w.K)}, int64(2 * w.M * w.N)
	}
	operands := work.Operands()
	return []int64{operands.Inputs[0].Bytes, operands.Inputs[1].Bytes}, operands.OutputBytes
}

// runEnds runs a pass over buffers without a byte to spare, of which it fills and checks only so much at the
// end. It returns the pass's method and that part of the output. A second input has the pattern under another key.
func runEnds(t *testing.T, gpu *GPU, work Work, launch launcher, pattern verify.Pattern, filled, checked int64) (string, []byte) {
	t.Helper()
	var (
		inputs   []cu.Ptr
		patterns []verify.Pattern
	)
	ins, out := exactBytes(work)
	for _, in := range ins {
		input, err := gpu.Alloc(cu.DeviceMemory, in)
		mustRun(t, work, err)
		inFrom := wholeWords(max(in-filled, 0))
		var data []byte
		for at := inFrom; at < in; at += wordBytes {
			data = binary.LittleEndian.AppendUint32(data, pattern.Word(uint64(at/wordBytes)))
		}
		mustRun(t, work, gpu.Upload(0, input+cu.Ptr(inFrom), data[:in-inFrom]))
		inputs, patterns, pattern.Key = append(inputs, input), append(patterns, pattern), ^pattern.Key
	}
	output, err := gpu.Alloc(cu.DeviceMemory, out)
	mustRun(t, work, err)
	outFrom := wholeWords(max(out-checked, 0))
	got := bytes.Repeat([]byte{0xFF}, int(wholeWords(out)-outFrom))
	mustRun(t, work, gpu.Upload(0, output+cu.Ptr(outFrom), got[:out-outFrom]))
	pass, err := launch(gpu, inputs, output)
	mustRun(t, work, err)
	mustRun(t, work, pass.Launch(0))
	mustRun(t, work, gpu.Download(0, got[:out-outFrom], output+cu.Ptr(outFrom)))
	if pass.Close != nil {
		mustRun(t, work, pass.Close())
	}
	for _, buffer := range append(inputs, output) {
		mustRun(t, work, gpu.Free(cu.DeviceMemory, buffer))
	}

	mismatch, err := work.Check(t.Context(), CheckInput{
		Inputs: patterns, Present: []partition.Slice{{Offset: outFrom, Bytes: int64(len(got))}},
		Read: func(into []byte, offset int64) error { copy(into, got[offset-outFrom:]); return nil },
	})
	mustRun(t, work, err)
	if mismatch != nil {
		t.Fatalf("%+v by %s: %s", work, pass.Method, mismatch.Origin)
	}
	return pass.Method, got
}

func randomInput(r *rand.Rand, work Work) verify.Pattern {
	return verify.Pattern{Key: r.Uint64(), Count: 1, Overlay: work.Operands().Inputs[0].Overlay}
}

const everything = 1 << 40

func TestEmulatedRelu(t *testing.T) {
	e, r := emulate(t, "relu.cu"), rand.New(rand.NewPCG(7, 2))
	gpu := e.gpu(7, 0, voltaShared)
	for i := range 300 {
		work := Relu{ThreadBytes: 4 << r.IntN(3), BlockThreads: 32 * (1 + r.IntN(32))}
		tile := int64(work.ThreadBytes * work.BlockThreads)
		work.Elements = []int64{1 + r.Int64N(40), 1 + r.Int64N(3*tile), tile*(1+r.Int64N(2)) - 17 + r.Int64N(35)}[i%3]
		runEnds(t, gpu, work, work.OnGPU, randomInput(r, work), everything, everything)
	}

	e.lastBlocks = 32
	huge := Relu{Elements: 1<<32 + 20001, ThreadBytes: 16, BlockThreads: 256}
	runEnds(t, gpu, huge, huge.OnGPU, randomInput(r, huge), 1<<16, 1<<16)
}

func TestEmulatedAvgPool(t *testing.T) {
	e, r := emulate(t, "avgpool.cu", "avgpool_strips.cu"), rand.New(rand.NewPCG(7, 3))
	gpu, upTo := e.gpu(7, 0, voltaShared), func(n int) int { return 1 + r.IntN(n) }
	const general = "general kernel"
	run := func(t *testing.T, a AvgPool, launch launcher) string {
		method, _ := runEnds(t, gpu, a, launch, randomInput(r, a), everything, everything)
		return method
	}

	t.Run("any shape", func(t *testing.T) {
		shapes := []AvgPool{
			square(1, 1, 1, 1, 1), square(3, 70, 70, 70, 1), square(2, 9, 9, 2, maxExtent), square(2, 9, 223, 3, 1),
			square(1, 3, 4104, 3, 1), square(700, 2, 3, 2, 2),
		}
		for i := range 150 {
			a := AvgPool{Batch: upTo(2), Channels: upTo(3), Height: upTo(20), Width: upTo(40), StrideH: upTo(6), StrideW: upTo(6)}
			a.WindowH, a.WindowW = upTo(min(a.Height, 7)), upTo(min(a.Width, 7))
			if i%5 == 0 {
				a.Height, a.Width = upTo(3), upTo(300)
				a.WindowH, a.WindowW = upTo(a.Height), upTo(a.Width)
			}
			shapes = append(shapes, a)
		}
		for _, shape := range shapes {
			eachKind(shape, func(a AvgPool) { run(t, a, a.OnGPU) })
		}
	})

	t.Run("strips", func(t *testing.T) {
		for _, shape := range []AvgPool{square(2, 224, 224, 2, 2), square(2, 224, 224, 3, 1), square(2, 11, 2048, 3, 1)} {
			eachKind(shape, func(a AvgPool) {
				if run(t, a, a.OnGPU) == general {
					t.Errorf("%+v has no strip kernel", a)
				}
			})
		}
		for i := range 200 {
			window, tuning := 2+i%2, stripTuning{rows: 4 << r.IntN(2), threads: 32 * upTo(16)}
			eachKind(square(upTo(9), window-1+upTo(26), 0, window, 4-window), func(a AvgPool) {
				a.Width = upTo([]int{3, 12, 80}[i%3]) * abi.AvgPoolChunk / a.Element.Bytes()
				method := run(t, a, func(gpu *GPU, inputs []cu.Ptr, output cu.Ptr) (Pass, error) {
					return a.tuned(gpu, inputs[0], output, tuning)
				})
				if method == general {
					t.Errorf("%+v has no strip kernel for %+v", a, tuning)
				}
			})
		}
	})

	t.Run("too little shared memory", func(t *testing.T) {
		a := square(1, 9, 4096, 3, 1)
		a.Element, a.Backward = BFloat16, true
		if run(t, a, a.OnGPU) == general {
			t.Error("it has no strip kernel with enough")
		}
		const turingShared = 64 << 10
		if method, _ := runEnds(t, e.gpu(7, 5, turingShared), a, a.OnGPU, randomInput(r, a), everything, everything); method != general {
			t.Errorf("it ran by %s", method)
		}
	})

	// The check would allow either neighbour of a tie.
	t.Run("ties go to even", func(t *testing.T) {
		ties := verify.Pattern{Count: 1, Overlay: []verify.Mask{{Set: 0x3F813F80}, {Set: 0x3F823F81}}}
		for _, width := range []int{4, 8} {
			a := square(1, 2, width, 2, 2)
			a.Element = BFloat16
			method, got := runEnds(t, gpu, a, a.OnGPU, ties, everything, everything)
			if word := binary.LittleEndian.Uint32(got); word != 0x3F823F80 {
				t.Errorf("%s gave %#x", method, word)
			}
		}
	})

	t.Run("past 2^32 elements", func(t *testing.T) {
		e.lastBlocks = 40
		for _, shape := range []AvgPool{square(88000, 224, 224, 3, 1), square(1, 1100000, 4095, 3, 1)} {
			for _, shape.Backward = range []bool{false, true} {
				shape.Element = BFloat16
				runEnds(t, gpu, shape, shape.OnGPU, randomInput(r, shape), 1<<20, 1<<16)
			}
		}
	})
}
