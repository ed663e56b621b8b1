//go:build gpu

package workload

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"testing"
)

// TestPyTorchAgrees holds PyTorch to our reference, and every element of our kernels' output to PyTorch's. It needs
// a python3 with torch. With -short it takes only small shapes and leaves our kernels out, and so needs no GPU.
func TestPyTorchAgrees(t *testing.T) {
	var works []Work
	r := rand.New(rand.NewPCG(7, 5))
	for range 50 {
		works = append(works, randomWorks(r)...)
	}
	if !testing.Short() {
		works = append(works, Benchmarked()...)
	}

	python := exec.CommandContext(t.Context(), "python3", "testdata/pytorch.py")
	python.Stderr = os.Stderr
	requests, err := python.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	replies, err := python.StdoutPipe()
	if err = cmp.Or(err, python.Start()); err != nil {
		t.Fatal(err)
	}
	defer func() {
		if err := cmp.Or(requests.Close(), replies.Close(), python.Wait()); err != nil {
			t.Errorf("python3: %v", err)
		}
	}()
	if !testing.Short() {
		newSweep(t, works[0]) // keeps the context, and so spares starting it for each shape
		works = append(works, Gemm{M: 16384, N: 16384, K: 16384, Own: true})
	}
	for _, work := range works {
		t.Run(fmt.Sprintf("%+v", work), func(t *testing.T) {
			var (
				ours   *sweep
				theirs *fixture
			)
			if testing.Short() {
				theirs = newFixture(work, r.Uint64())
			} else {
				ours = newSweep(t, work)
				theirs = ours.fixture
			}
			if err := theirs.delegate(requests, replies); err != nil {
				t.Fatal(err)
			}
			if m := theirs.check(t); m != nil {
				t.Error(m.Origin)
			}
			if ours != nil {
				ours.mustEqual(t, theirs.output)
			}
		})
	}
}

// mustEqual runs our kernel, and allows its output to differ from another by the rounding of both.
func (s *sweep) mustEqual(t *testing.T, other []byte) {
	_, err := s.batch(s.begin(t, func() (Pass, error) { return s.work.OnGPU(s.GPU, s.in, s.out) }), 1)
	output := make([]byte, len(other))
	if err = cmp.Or(err, s.Download(s.stream, output, s.out)); err != nil {
		t.Fatal(err)
	}
	var absolute, relative float64
	switch w := s.work.(type) {
	case AvgPool:
		absolute = 0x1p-18
	case Gemm:
		absolute = 2 * math.Pow(float64(w.K), 1.5) * 0x1p-22
	}
	size, elements := s.layout()
	element := func(data []byte, i int) float64 { return float64(data[i]) }
	switch size {
	case 2:
		element = func(data []byte, i int) float64 { return float64(widen(binary.LittleEndian.Uint16(data[2*i:]))) }
		relative = 0x1p-7
	case 4:
		element = func(data []byte, i int) float64 { return float64(widen(binary.LittleEndian.Uint32(data[4*i:]))) }
	}
	if bytes.Equal(output[:size*elements], other[:size*elements]) {
		return
	}
	for i := range elements {
		// So written, a NaN fails.
		if got, want := element(output, i), element(other, i); !(math.Abs(got-want) <= absolute+relative*math.Abs(want)) {
			t.Fatalf("element %d is %g, and PyTorch has %g", i, got, want)
		}
	}
}

// delegate has the script compute the output.
func (s *fixture) delegate(requests io.Writer, replies io.Reader) error {
	d := s.work.Describe()
	var sizes []int
	for _, input := range s.inputs {
		sizes = append(sizes, len(input))
	}
	shape := map[string]any{"name": d.Name, "input_bytes": sizes}
	for _, p := range d.Parameters {
		shape[p.Name] = p.Value
	}
	if err := json.NewEncoder(requests).Encode(shape); err != nil {
		return err
	}
	for _, input := range s.inputs {
		if _, err := requests.Write(input); err != nil {
			return err
		}
	}
	size, elements := s.layout()
	_, err := io.ReadFull(replies, s.output[:size*elements])
	return err
}
