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
	// mostReadBytes is the largest read. It is enough for the copy to outweigh the call.
	mostReadBytes = 2 << 20
)

// A stretch is the elements, rows or columns from one up to, but without, another.
type stretch struct{ from, to int64 }

func (s stretch) count() int64 { return s.to - s.from }

// An audit compares elements of one output with what they should be.
type audit struct {
	CheckInput
	// size is 1 for int8, 2 for bfloat16 and 4 for float32.
	size     int64
	extents  []int
	elements int64
	// parts are the elements that exist, in order.
	parts  []stretch
	budget float64

	// mu guards Read and the tally.
	mu sync.Mutex
	tally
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

func newAudit(given CheckInput, size int, extents ...int) *audit {
	a := &audit{CheckInput: given, size: int64(size), extents: extents, elements: 1, budget: fullBudget}
	for _, extent := range extents {
		a.elements *= int64(extent)
	}
	for _, p := range given.Present {
		if part := (stretch{(p.Offset + a.size - 1) / a.size, min((p.Offset+p.Bytes)/a.size, a.elements)}); part.count() > 0 {
			a.parts = append(a.parts, part)
		}
	}
	slices.SortFunc(a.parts, func(x, y stretch) int { return cmp.Compare(x.from, y.from) })
	if given.Brief {
		a.budget = briefBudget
	} else if !a.complete() {
		a.budget = simulatedBudget
	}
	return a
}

// complete reports whether the whole output exists, in one piece.
func (a *audit) complete() bool { return len(a.parts) == 1 && a.parts[0].count() == a.elements }

// inParallel does so many jobs on all cores, until one fails or the context ends.
// Each core calls start once, for a function that may keep scratch space from job to job.
func (a *audit) inParallel(ctx context.Context, jobs int, start func(*auditor) func(job int)) error {
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range min(jobs, runtime.GOMAXPROCS(0)) {
		group.Go(func() error {
			u := &auditor{audit: a}
			do := start(u)
			for job := int(next.Add(1) - 1); job < jobs && u.err == nil; job = int(next.Add(1) - 1) {
				if err := context.Cause(ctx); err != nil {
					return err
				}
				do(job)
			}
			a.mu.Lock()
			defer a.mu.Unlock()
			a.add(u.own)
			return u.err
		})
	}
	return group.Wait()
}

// An auditor is one core's share of an audit.
type auditor struct {
	*audit
	own tally
	// buffer holds the elements of held. After an error it holds anything.
	buffer []byte
	held   stretch
	// upcoming is the elements that the current job is about to go through, if it has said so.
	upcoming stretch
	err      error
}

// output returns the bytes of element i, which must exist, and of some that follow it.
func (u *auditor) output(i int64) []byte {
	if i < u.held.from || i >= u.held.to {
		u.readFrom(i)
	}
	return u.buffer[(i-u.held.from)*u.size:]
}

// readFrom fills the buffer with element i and some that follow it.
func (u *auditor) readFrom(i int64) {
	end := i + readAheadBytes/u.size
	if u.upcoming.from <= i && i < u.upcoming.to {
		end = min(i+mostReadBytes/u.size, u.upcoming.to)
	}
	part, _ := slices.BinarySearchFunc(u.parts, i, func(part stretch, i int64) int { return cmp.Compare(part.to-1, i) })
	u.held = stretch{i, min(end, u.parts[part].to)}
	size := int(u.held.count() * u.size)
	if size > cap(u.buffer) {
		// Writing to new memory now keeps its page faults outside the lock.
		u.buffer = bytes.Repeat([]byte{PoisonWord & 0xFF}, size)
	}
	u.buffer = u.buffer[:size]
	if u.err == nil {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.err = u.Read(u.buffer, i*u.size)
	}
}

// element returns the value and the bits of element i.
func (u *auditor) element(i int64) (value float64, bits uint32) {
	switch data := u.output(i); u.size {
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
func (u *auditor) expect(i int64, want, slack float64) {
	if u.size == 2 {
		slack += halfStep(math.Abs(want) + slack)
	}
	if got, bits := u.element(i); math.Abs(got-want) <= slack { // No NaN is.
		u.own.checked++
	} else {
		u.own.add(tally{checked: 1, wrong: 1, first: i, want: want, tolerance: slack, got: bits})
	}
}

// halfStep returns half the distance between the bfloat16 numbers around x.
func halfStep(x float64) float64 {
	const exponent = 0x7FF << 52
	return math.Float64frombits(math.Float64bits(x)&exponent) / 256
}

// verdict ends an audit that has met the given error, or none.
func (a *audit) verdict(err error) (*transfer.Mismatch, error) {
	switch {
	case err != nil:
		return nil, err
	case a.checked == 0:
		return nil, errors.New("no part of the output exists")
	case a.wrong > 0:
		return a.mismatch(), nil
	}
	return a.checkPadding()
}

func (a *audit) mismatch() *transfer.Mismatch {
	m := &transfer.Mismatch{Damage: transfer.Miscomputed, Offset: a.first * a.size, Got: uint64(a.got)}
	want := uint64(math.Float32bits(float32(a.want)))
	var found any
	switch a.size {
	case 1:
		m.Want, found = uint64(a.want), int8(a.got)
	case 2:
		m.Want, found = (want+0x8000)>>16, math.Float32frombits(a.got<<16)
	default:
		m.Want, found = want, math.Float32frombits(a.got)
	}
	if a.got == PoisonWord>>(32-8*a.size) {
		found = "the poison that was there before"
	}
	wanted := fmt.Sprint(float32(a.want))
	if a.tolerance > 0 {
		wanted += fmt.Sprintf(" within %.2g", a.tolerance)
	}
	place := make([]string, len(a.extents))
	for axis, rest := len(place)-1, a.first; axis >= 0; axis-- {
		place[axis] = strconv.FormatInt(rest%int64(a.extents[axis]), 10)
		rest /= int64(a.extents[axis])
	}
	m.Origin = fmt.Sprintf("element [%s]: wanted %s, found %v (%d wrong of %d checked)", strings.Join(place, ", "), wanted, found, a.wrong, a.checked)
	return m
}

// checkPadding looks at the rest of the last word, which the engine's guards do not cover.
func (a *audit) checkPadding() (*transfer.Mismatch, error) {
	end := a.elements * a.size
	padding := make([]byte, wholeWords(end)-end)
	for _, p := range a.Present {
		if len(padding) == 0 || p.Offset > end || p.Offset+p.Bytes < wholeWords(end) {
			continue
		}
		if err := a.Read(padding, end); err != nil {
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
