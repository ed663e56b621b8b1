package workload

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"testing"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/partition"
	"github.com/go-transferbench/transferbench/internal/verify"
	"github.com/go-transferbench/transferbench/transfer"
)

// A fixture is a workload's buffers in host memory.
type fixture struct {
	work     Work
	patterns []verify.Pattern
	inputs   [][]byte
	output   []byte
}

// newFixture fills the inputs, with the given words if any, and poisons the output.
func newFixture(work Work, key uint64, given ...[]uint32) *fixture {
	operands := work.Operands()
	s := &fixture{work: work, output: bytes.Repeat([]byte{0xFF}, int(operands.OutputBytes))}
	for i, input := range operands.Inputs {
		pattern := verify.Pattern{Key: key, First: uint32(i), Count: 1, Overlay: input.Overlay}
		if given != nil {
			pattern.Overlay = nil
			for _, word := range given[i] {
				pattern.Overlay = append(pattern.Overlay, verify.Mask{Set: word})
			}
		}
		data := make([]byte, 0, input.Bytes)
		for w := range uint64(input.Bytes / 4) {
			data = binary.LittleEndian.AppendUint32(data, pattern.Word(w))
		}
		s.patterns, s.inputs = append(s.patterns, pattern), append(s.inputs, data)
	}
	return s
}

func (s *fixture) compute(parts int) *fixture {
	if g, ok := s.work.(Gemm); ok {
		return s.multiply(g, sumInOrder)
	}
	for part := range parts {
		s.work.OnCPU(s.inputs, s.output, part, parts)
	}
	return s
}

// multiply stands in for a GPU, with one way of adding up the terms of an element.
func (s *fixture) multiply(g Gemm, sum func(terms []float32) float32) *fixture {
	numbers := func(data []byte) (all []float32) {
		for ; len(data) > 0; data = data[2:] {
			all = append(all, widen(binary.LittleEndian.Uint16(data)))
		}
		return all
	}
	a, b, terms := numbers(s.inputs[0]), numbers(s.inputs[1]), make([]float32, g.K)
	for i := range g.M {
		for j := range g.N {
			for k := range terms {
				terms[k] = a[i*g.K+k] * b[j*g.K+k]
			}
			binary.LittleEndian.PutUint16(s.output[2*(i*g.N+j):], narrow[uint16](sum(terms)))
		}
	}
	return s
}

func sumInOrder(terms []float32) (sum float32) {
	for _, term := range terms {
		sum += term
	}
	return sum
}

// given offers the given parts of the output, or else all of it, and refuses to read any other.
func (s *fixture) given(present ...partition.Slice) CheckInput {
	if present == nil {
		present = []partition.Slice{{Bytes: int64(len(s.output))}}
	}
	return CheckInput{Inputs: s.patterns, Present: present, Read: func(into []byte, offset int64) error {
		for _, p := range present {
			if p.Offset <= offset && offset+int64(len(into)) <= p.Offset+p.Bytes {
				copy(into, s.output[offset:])
				return nil
			}
		}
		return fmt.Errorf("%d bytes at %d are not within one of %v", len(into), offset, present)
	}}
}

func (s *fixture) checkWith(t *testing.T, given CheckInput) *transfer.Mismatch {
	t.Helper()
	mismatch, err := s.work.Check(t.Context(), given)
	if err != nil {
		t.Fatalf("%+v: %v", s.work, err)
	}
	return mismatch
}

func (s *fixture) check(t *testing.T) *transfer.Mismatch {
	t.Helper()
	return s.checkWith(t, s.given())
}

// layout returns the size of an element of the output, and how many there are.
func (s *fixture) layout() (size, elements int) {
	switch w := s.work.(type) {
	case Relu:
		return 1, int(w.Elements)
	case AvgPool:
		_, out := w.counts()
		return w.Element.Bytes(), int(out)
	case Gemm:
		return 2, w.M * w.N
	}
	return 4, len(s.output) / 4
}

// change replaces element i by a function of it, and returns what undoes that.
func (s *fixture) change(i int, to func(float32) float32) (undo func()) {
	size, _ := s.layout()
	data := s.output[i*size:][:size]
	before := bytes.Clone(data)
	switch size {
	case 1:
		data[0] = byte(int(to(float32(data[0]))))
	case 2:
		binary.LittleEndian.PutUint16(data, narrow[uint16](to(widen(binary.LittleEndian.Uint16(data)))))
	default:
		binary.LittleEndian.PutUint32(data, math.Float32bits(to(widen(binary.LittleEndian.Uint32(data)))))
	}
	return func() { copy(data, before) }
}

func plus(amount float32) func(float32) float32 { return func(x float32) float32 { return x + amount } }

func float32s(numbers ...float32) []uint32 { return abi.Cast[uint32](numbers) }

// bfloat16s packs numbers that the type holds exactly, and pads them with poison.
func bfloat16s(numbers ...float32) []uint32 {
	var halves []uint16
	for _, word := range float32s(numbers...) {
		halves = append(halves, uint16(word>>16))
	}
	return abi.Cast[uint32](append(halves, 0xFFFF))
}

// plane pools one plane with a square window.
func plane(height, width, window, stride int, element Element, backward bool) AvgPool {
	return AvgPool{1, 1, height, width, window, window, stride, stride, element, backward}
}
