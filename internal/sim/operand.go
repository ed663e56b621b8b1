package sim

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/go-transferbench/transferbench/internal/partition"
	"github.com/go-transferbench/transferbench/internal/verify"
)

const (
	// halfBytes is the size of a bfloat16.
	halfBytes = 2
	// An output that is kept whole is computed whole if its sums have no more than wholeTerms
	// in all. Any other has endTerms at each end, in whole groups of endElements and at least one.
	wholeTerms  = 1 << 23
	endTerms    = 1 << 17
	endElements = 8
)

// history is what workloads need to know of how an allocation came by its contents.
type history struct {
	// writes counts the fills, copies and launches that have changed it.
	writes uint64
	// pattern, if not nil, was written over the range filled, which reaches into the hole.
	pattern *verify.Pattern
	filled  partition.Slice
	// madeBy is the latest kernel of a workload to write it, and skipped what that left out to save time.
	madeBy  computation
	skipped partition.Slice
	// corrupted means that a fault struck that kernel.
	corrupted bool
	// results are the elements that the computation resultsOf gives, in the order of their computing. They outlast poison.
	resultsOf computation
	results   []byte
}

// A computation is a kernel's parameter, and the total writes of the buffers that go with it.
// No address is used twice, so equal computations mean equal data.
type computation struct {
	params any
	writes uint64
}

func computationOf(params any, operands ...operand) computation {
	r := computation{params: params}
	for _, o := range operands {
		r.writes += o.view.contents.history.writes
	}
	return r
}

// wrote notes that a range has been written, with a pattern unless that is nil.
func (v view) wrote(bytes int64, pattern *verify.Pattern) {
	v.contents.history.writes++
	if v.offset >= v.contents.holeEnd || v.offset+bytes <= v.contents.holeStart {
		return
	}
	v.contents.history.pattern, v.contents.history.filled = pattern, (partition.Slice{Offset: v.offset, Bytes: bytes})
	if pattern != nil {
		pattern.Overlay = slices.Clone(pattern.Overlay) // It lies in memory that the next scan uses.
	}
}

// word returns the word at an offset. One in the hole is computed from the fill, and is 0 without one.
func (c *contents) word(at int64) uint32 {
	switch {
	case at >= c.holeEnd:
		at -= c.holeEnd - c.holeStart
	case at >= c.holeStart:
		if at -= c.history.filled.Offset; c.history.pattern == nil || at < 0 || at >= c.history.filled.Bytes {
			return 0
		}
		return c.history.pattern.Word(uint64(at / wordBytes))
	}
	return binary.LittleEndian.Uint32(c.kept[at : at+wordBytes])
}

// An operand is an array that a workload's kernel reads or writes.
type operand struct {
	view                   view
	elements, elementBytes int64
}

func (o operand) bytes() int64 { return o.elements * o.elementBytes }

// bits returns an element at the top of a word, where a bfloat16 is a float32 and an int8 has its sign.
func (o *operand) bits(i int64) uint32 {
	at := o.view.offset + i*o.elementBytes
	return o.view.contents.word(at&^(wordBytes-1)) >> (8 * uint(at%wordBytes)) << (8 * uint(wordBytes-o.elementBytes))
}

func (o *operand) float(i int64) float32 { return math.Float32frombits(o.bits(i)) }

// round returns the bits of a sum as an element, rounded to the nearest and ties to even.
func (o *operand) round(sum float32) uint32 {
	bits := math.Float32bits(sum)
	if o.elementBytes < wordBytes {
		bits += 0x7FFF + bits>>16&1
	}
	return bits
}

// compute writes as much of an output as is cheap, for elements that are sums of so many terms.
// It takes each element as [operand.bits] would give it, unless the history has the result already.
func (o operand) compute(terms int64, element func(i int64) uint32) {
	head, tail := o.elements, o.elements
	if o.view.contents.holeStart < o.view.contents.holeEnd || o.elements > wholeTerms/terms {
		head = min(max(endTerms/terms&^(endElements-1), endElements), o.elements)
		tail = max((o.elements-head)&^(endElements-1), head)
	}
	h, next := &o.view.contents.history, 0
	for _, part := range [...][2]int64{{0, head}, {tail, o.elements}} {
		o.view.plus(part[0]*o.elementBytes).eachKept((part[1]-part[0])*o.elementBytes, func(at int64, kept []byte) {
			var word [wordBytes]byte
			for i := part[0] + (at+int64(len(h.results)-next))/o.elementBytes; len(h.results) < next+len(kept); i++ {
				binary.LittleEndian.PutUint32(word[:], element(i))
				h.results = append(h.results, word[wordBytes-o.elementBytes:]...)
			}
			next += copy(kept, h.results[next:])
		})
	}
	h.skipped = partition.Slice{Offset: o.view.offset + head*o.elementBytes, Bytes: (tail - head) * o.elementBytes}
	o.view.wrote(o.bytes(), nil)
}

// corruptFirst makes the first element wrong, and as a float wrong by far more than any tolerance.
func (o operand) corruptFirst() {
	const huge = 0x7E
	if top := &o.view.plus(o.elementBytes - 1).whole(1)[0]; *top == huge {
		*top--
	} else {
		*top = huge
	}
}

// Computed lists the parts of a workload's output that can be checked. That is all that is kept, less
// what the simulator chose to skip, so what a kernel was never asked to compute still shows as missing.
func (m *Machine) Computed(address uint64, bytes int64) (parts []partition.Slice) {
	m.mu.Lock()
	defer m.mu.Unlock()
	v, ok := m.memory.find(address, bytes)
	if !ok {
		panic("sim: a workload's output lies in no allocation") // To return nothing would let a check pass unseen.
	}
	head := min(max(v.contents.history.skipped.Offset-v.offset, 0), bytes)
	tail := min(max(v.contents.history.skipped.Offset+v.contents.history.skipped.Bytes-v.offset, 0), bytes)
	if head == tail {
		head, tail = bytes, bytes
	}
	for _, part := range [...][2]int64{{0, head}, {tail, bytes}} {
		v.plus(part[0]).eachKept(part[1]-part[0], func(at int64, kept []byte) {
			parts = append(parts, partition.Slice{Offset: part[0] + at, Bytes: int64(len(kept))})
		})
	}
	return parts
}
