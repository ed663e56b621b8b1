package workload

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/go-transferbench/transferbench/transfer"
)

// What a check may cost, in rough nanoseconds of one core. Costs are estimated from the shape and
// never timed, so that a shape is checked as thoroughly on a busy machine as on an idle one.
const (
	fullBudget      = 4e9
	simulatedBudget = 3e7
	briefBudget     = 5e6
)

// The output is read one piece at a time, and each read pays for a call to the driver and a wait for the GPU.
const (
	// readAheadBytes is the size of a read when it is not known which elements come next.
	readAheadBytes = 128 << 10
	// maxReadBytes is the largest read. It is enough for the copy to outweigh the call.
	maxReadBytes = 2 << 20
)

// An interval is the elements, rows or columns from one up to, but without, another.
type interval struct{ from, to int64 }

func (s interval) count() int64 { return s.to - s.from }

// A checker compares elements of one output with what they should be.
type checker struct {
	given CheckInput
	// size is 1 for int8, 2 for bfloat16 and 4 for float32.
	size     int64
	extents  []int
	elements int64
	// parts are the elements that exist, in order.
	parts  []interval
	budget float64

	// mu guards given.Read and total.
	mu    sync.Mutex
	total tally
}

// A tally counts elements, and keeps the first of the wrong ones.
type tally struct {
	checked, wrong  int64
	first           int64
	want, tolerance float64
	got             uint32
}

func (t *tally) add(other tally) {
	if other.wrong > 0 && (t.wrong == 0 || other.first < t.first) {
		t.first, t.want, t.tolerance, t.got = other.first, other.want, other.tolerance, other.got
	}
	t.checked += other.checked
	t.wrong += other.wrong
}

func newChecker(given CheckInput, size int, extents ...int) *checker {
	c := &checker{given: given, size: int64(size), extents: extents, elements: 1, budget: fullBudget}
	for _, extent := range extents {
		c.elements *= int64(extent)
	}
	for _, p := range given.Present {
		if part := (interval{(p.Offset + c.size - 1) / c.size, min((p.Offset+p.Bytes)/c.size, c.elements)}); part.count() > 0 {
			c.parts = append(c.parts, part)
		}
	}
	slices.SortFunc(c.parts, func(x, y interval) int { return cmp.Compare(x.from, y.from) })
	if given.Brief {
		c.budget = briefBudget
	} else if !c.complete() {
		c.budget = simulatedBudget
	}
	return c
}

// complete reports whether the whole output exists, in one piece.
func (c *checker) complete() bool { return len(c.parts) == 1 && c.parts[0].count() == c.elements }

// inParallel does so many jobs on all cores, until one fails or the context ends.
// Each core calls start once, for a function that may keep scratch space from job to job.
func (c *checker) inParallel(ctx context.Context, jobs int, start func(*checkWorker) func(job int)) error {
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range min(jobs, runtime.GOMAXPROCS(0)) {
		group.Go(func() error {
			w := &checkWorker{checker: c}
			do := start(w)
			for job := int(next.Add(1) - 1); job < jobs && w.err == nil; job = int(next.Add(1) - 1) {
				if err := context.Cause(ctx); err != nil {
					return err
				}
				do(job)
			}
			c.mu.Lock()
			defer c.mu.Unlock()
			c.total.add(w.own)
			return w.err
		})
	}
	return group.Wait()
}

// A checkWorker does one core's part of the work of a checker.
type checkWorker struct {
	*checker
	// own counts the elements that this core has compared.
	own tally
	// buffer holds the elements of held. After an error it holds anything.
	buffer []byte
	held   interval
	// upcoming is the elements that the current job is about to go through, if it has said so.
	upcoming interval
	err      error
}

// output returns the bytes of element i, which must exist, and of some that follow it.
func (w *checkWorker) output(i int64) []byte {
	if i < w.held.from || i >= w.held.to {
		w.readFrom(i)
	}
	return w.buffer[(i-w.held.from)*w.size:]
}

// readFrom fills the buffer with element i and some that follow it.
func (w *checkWorker) readFrom(i int64) {
	end := i + readAheadBytes/w.size
	if w.upcoming.from <= i && i < w.upcoming.to {
		end = min(i+maxReadBytes/w.size, w.upcoming.to)
	}
	part, _ := slices.BinarySearchFunc(w.parts, i, func(part interval, i int64) int { return cmp.Compare(part.to-1, i) })
	w.held = interval{i, min(end, w.parts[part].to)}
	size := int(w.held.count() * w.size)
	if size > cap(w.buffer) {
		// Writing to new memory now keeps its page faults outside the lock.
		w.buffer = bytes.Repeat([]byte{PoisonWord & 0xFF}, size)
	}
	w.buffer = w.buffer[:size]
	if w.err == nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.err = w.given.Read(w.buffer, i*w.size)
	}
}

// element returns the value and the bits of element i.
func (w *checkWorker) element(i int64) (value float64, bits uint32) {
	switch data := w.output(i); w.size {
	case 1:
		return float64(int8(data[0])), uint32(data[0])
	case 2:
		bits = uint32(binary.LittleEndian.Uint16(data))
		return float64(math.Float32frombits(bits << 16)), bits
	default:
		bits = binary.LittleEndian.Uint32(data)
		return float64(math.Float32frombits(bits)), bits
	}
}

// expect checks element i. The slack is for the arithmetic, and a bfloat16 is also allowed its rounding to the nearest.
func (w *checkWorker) expect(i int64, want, slack float64) {
	if w.size == 2 {
		slack += halfStep(math.Abs(want) + slack)
	}
	if got, bits := w.element(i); math.Abs(got-want) <= slack { // A NaN never passes.
		w.own.checked++
	} else {
		w.own.add(tally{checked: 1, wrong: 1, first: i, want: want, tolerance: slack, got: bits})
	}
}

// halfStep returns half the distance between the bfloat16 numbers around x.
func halfStep(x float64) float64 {
	const exponent = 0x7FF << 52
	return math.Float64frombits(math.Float64bits(x)&exponent) / 256
}

// verdict gives the outcome of a check that ended with an error, or with none.
func (c *checker) verdict(err error) (*transfer.Mismatch, error) {
	switch {
	case err != nil:
		return nil, err
	case c.total.checked == 0:
		return nil, errors.New("no part of the output exists")
	case c.total.wrong > 0:
		return c.mismatch(), nil
	}
	return c.checkPadding()
}

func (c *checker) mismatch() *transfer.Mismatch {
	m := &transfer.Mismatch{Damage: transfer.Miscomputed, Offset: c.total.first * c.size, Got: uint64(c.total.got)}
	want := uint64(math.Float32bits(float32(c.total.want)))
	var found any
	switch c.size {
	case 1:
		m.Want, found = uint64(c.total.want), int8(c.total.got)
	case 2:
		m.Want, found = (want+0x8000)>>16, math.Float32frombits(c.total.got<<16)
	default:
		m.Want, found = want, math.Float32frombits(c.total.got)
	}
	if c.total.got == PoisonWord>>(32-8*c.size) {
		found = "the poison that was there before"
	}
	wanted := fmt.Sprint(float32(c.total.want))
	if c.total.tolerance > 0 {
		wanted += fmt.Sprintf(" within %.2g", c.total.tolerance)
	}
	place := make([]string, len(c.extents))
	for axis, rest := len(place)-1, c.total.first; axis >= 0; axis-- {
		place[axis] = strconv.FormatInt(rest%int64(c.extents[axis]), 10)
		rest /= int64(c.extents[axis])
	}
	m.Origin = fmt.Sprintf("element [%s]: wanted %s, found %v (%d wrong of %d checked)", strings.Join(place, ", "), wanted, found, c.total.wrong, c.total.checked)
	return m
}

// checkPadding looks at the rest of the last word, which the engine's guards do not cover.
func (c *checker) checkPadding() (*transfer.Mismatch, error) {
	end := c.elements * c.size
	padding := make([]byte, wholeWords(end)-end)
	for _, p := range c.given.Present {
		if len(padding) == 0 || p.Offset > end || p.Offset+p.Bytes < wholeWords(end) {
			continue
		}
		if err := c.given.Read(padding, end); err != nil {
			return nil, err
		}
		const poison = PoisonWord & 0xFF
		if i := slices.IndexFunc(padding, func(b byte) bool { return b != poison }); i >= 0 {
			offset := end + int64(i)
			return &transfer.Mismatch{
				Damage: transfer.Miscomputed, Offset: offset, Want: poison, Got: uint64(padding[i]),
				Origin: fmt.Sprintf("byte %d was written, though the output has only %d", offset, end),
			}, nil
		}
	}
	return nil, nil
}
