//go:build gpu

package workload

import (
	"cmp"
	"math"
	"testing"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/cuda/schedule"
)

// A sweep holds a workload's buffers on the first GPU.
type sweep struct {
	*GPU
	*fixture
	in          []cu.Ptr
	out         cu.Ptr
	stream      cu.Stream
	start, stop cu.Event
}

func newSweep(b testing.TB, work Work) *sweep {
	ok := func(err error) {
		b.Helper()
		if err != nil {
			b.Fatal(err)
		}
	}
	driver, err := cu.Load()
	ok(err)
	system, err := schedule.Open(driver, schedule.Config{})
	ok(err)
	s := &sweep{GPU: &GPU{GPU: system.GPUs()[0], Driver: driver.Version()}, fixture: newFixture(work, 7)}
	ok(system.Close())
	s.Context, err = driver.Open(0)
	ok(err)
	s.stream, err = s.NewStream()
	ok(err)
	for _, event := range []*cu.Event{&s.start, &s.stop} {
		*event, err = s.NewEvent()
		ok(err)
	}
	b.Cleanup(func() {
		ok(cmp.Or(s.Release(), s.DestroyEvent(s.start), s.DestroyEvent(s.stop), s.DestroyStream(s.stream), s.Close()))
	})
	for _, input := range s.inputs {
		in, err := s.Alloc(cu.DeviceMemory, int64(len(input)))
		ok(err)
		b.Cleanup(func() { ok(s.Free(cu.DeviceMemory, in)) })
		ok(s.Upload(s.stream, in, input))
		s.in = append(s.in, in)
	}
	s.out, err = s.Alloc(cu.DeviceMemory, int64(len(s.output)))
	ok(err)
	b.Cleanup(func() { ok(s.Free(cu.DeviceMemory, s.out)) })
	return s
}

// batch returns the seconds of a pass, among so many in a row.
func (s *sweep) batch(pass Pass, passes int) (float64, error) {
	// The first keeps the GPU busy while the others are queued.
	err := cmp.Or(pass.Launch(s.stream), s.Record(s.stream, s.start))
	for i := 0; i < passes && err == nil; i++ {
		err = pass.Launch(s.stream)
	}
	err = cmp.Or(err, s.Record(s.stream, s.stop))
	for done := false; !done && err == nil; {
		done, err = s.Reached(s.stop)
	}
	if err != nil {
		return 0, err
	}
	seconds, err := s.Elapsed(s.start, s.stop)
	return seconds / float64(passes), err
}

// begin prepares a pass for the rest of a test, and poisons the output.
func (s *sweep) begin(b testing.TB, prepare func() (Pass, error)) Pass {
	pass, err := prepare()
	if err = cmp.Or(err, s.Set(s.stream, s.out, PoisonWord, int64(len(s.output)/wordBytes))); err != nil {
		b.Fatal(err)
	}
	if pass.Close != nil {
		b.Cleanup(func() {
			if err := pass.Close(); err != nil {
				b.Error(err)
			}
		})
	}
	return pass
}

func (s *sweep) mustAgree(b testing.TB, brief bool) {
	given := s.given()
	given.Brief = brief
	given.Read = func(into []byte, offset int64) error { return s.Download(s.stream, into, s.out+cu.Ptr(offset)) }
	if mismatch, err := s.work.Check(b.Context(), given); mismatch != nil || err != nil {
		b.Fatalf("%+v: %+v, %v", s.work, mismatch, err)
	}
}

// try reports the best batch of one candidate, if a sample of its output is right.
func (s *sweep) try(b *testing.B, name string, passes int, prepare func() (Pass, error)) {
	b.Run(name, func(b *testing.B) {
		pass := s.begin(b, prepare)
		best := math.Inf(1)
		for b.Loop() {
			seconds, err := s.batch(pass, passes)
			if err != nil {
				b.Fatal(err)
			}
			best = min(best, seconds)
		}
		s.mustAgree(b, true)
		b.ReportMetric(best*1e9, "ns/op")
		b.ReportMetric(s.work.Describe().Amount/best, s.work.Describe().Unit+"/s")
	})
}
