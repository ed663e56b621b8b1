package sim

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
)

const (
	wordBytes = 4
	pageBytes = 4 * kib
	// windowBytes is how much is kept at each end of a large allocation. From hugeBytes on, that
	// is too small a part to span a buffer's slices, so a smaller window shows as much at less cost.
	windowBytes     = 64 * kib
	hugeBytes       = 32 * mib
	hugeWindowBytes = 16 * kib
	// firstAddress is no valid address of the real process, so using one by mistake fails at once.
	firstAddress = 0x5A << 56
)

// memoryKind is how memory was allocated.
type memoryKind int

const (
	pageable memoryKind = iota // by the host, though it may be registered since
	pinned                     // by the driver, on the host
	device
	managed
)

func (k memoryKind) String() string {
	return [...]string{pageable: "host", pinned: "pinned", device: "device", managed: "managed"}[k]
}

func (k memoryKind) onHost() bool { return k == pageable || k == pinned }

// An allocation is a range of one machine's addresses.
type allocation struct {
	base uint64
	size int64
	kind memoryKind
	home *place
	// owner is nil for memory from the host.
	owner         *primary
	registrations []*registration
	freed         bool
	// ends counts the open ends of networked transfers that use it.
	ends int
	// exported is set if other ranks may import it, and imported if it is another's.
	exported, imported *export
	contents           *contents
}

// contents are an allocation's bytes but for a hole in the middle, which nothing reads or writes.
type contents struct {
	// kept is what comes before holeStart, and then what comes from holeEnd on.
	kept               []byte
	holeStart, holeEnd int64
	// corruptedBy is the latest transfer iteration that flipped a bit here.
	corruptedBy uint64
	history     history
}

// A registration is a range of an allocation that has been pinned.
type registration struct {
	start, end int64
	owner      *primary
}

// addressSpace never uses an address twice, so that a stale one is always caught.
type addressSpace struct {
	live []*allocation // by address
	used uint64
}

// allocate returns nil if the memory does not fit.
func (m *Machine) allocate(kind memoryKind, home *place, owner *primary, size int64) *allocation {
	if home.bank == nil || size > home.bank.free() {
		return nil
	}
	home.bank.used += size
	a := &allocation{size: size, kind: kind, home: home, owner: owner, contents: &contents{holeStart: size, holeEnd: size}}
	window := int64(windowBytes)
	if size >= hugeBytes {
		window = hugeWindowBytes
	}
	if tail := (size - window) &^ (pageBytes - 1); tail > window {
		a.contents.holeStart, a.contents.holeEnd = window, tail
	}
	a.contents.kept = uninitialized(size - (a.contents.holeEnd - a.contents.holeStart))
	m.memory.insert(a)
	m.held[a] = heldResource{fmt.Sprintf("%d bytes of %s memory on %s", size, kind, home.name), owner}
	return a
}

// free gives memory back, unless an adapter may still use it.
func (m *Machine) free(a *allocation) error {
	if a.ends > 0 {
		return fmt.Errorf("the memory at %#x is still in use by an open networked transfer", a.base)
	}
	m.memory.unmap(a)
	delete(m.held, a)
	return nil
}

// insert gives an allocation its address.
func (s *addressSpace) insert(a *allocation) {
	a.base = firstAddress + s.used
	s.used += uint64(a.size)&^(pageBytes-1) + 2*pageBytes
	s.live = append(s.live, a)
}

// unmap takes an allocation out of the address space.
func (s *addressSpace) unmap(a *allocation) {
	at, _ := s.search(a.base)
	s.live = slices.Delete(s.live, at, at+1)
	if a.imported == nil {
		a.home.bank.used -= a.size
	}
	a.freed = true
}

func (s *addressSpace) search(addr uint64) (int, bool) {
	return slices.BinarySearchFunc(s.live, addr, func(a *allocation, addr uint64) int { return cmp.Compare(a.base, addr) })
}

// find returns the memory at an address, if so many bytes from there lie within one allocation.
func (s *addressSpace) find(addr uint64, bytes int64) (view, bool) {
	at, exact := s.search(addr)
	if !exact {
		at--
	}
	if at < 0 {
		return view{}, false
	}
	v := view{s.live[at], int64(addr - s.live[at].base)}
	return v, v.holds(bytes)
}

var randomWindow = sync.OnceValue(func() []byte {
	window := make([]byte, windowBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(window) // It never fails.
	return window
})

// uninitialized returns fresh memory, aligned for any type.
func uninitialized(size int64) []byte {
	data := abi.Cast[byte](make([]uint64, (size+7)/8))[:size]
	for at := 0; at < len(data); {
		at += copy(data[at:], randomWindow())
	}
	return data
}

// A view is a position in an allocation.
type view struct {
	*allocation
	offset int64
}

func (v view) plus(bytes int64) view { return view{v.allocation, v.offset + bytes} }

func (v view) address() uint64 { return v.base + uint64(v.offset) }

func (v view) isFreed() bool { return v.freed }

func (v view) holds(bytes int64) bool {
	return v.offset >= 0 && bytes >= 0 && v.offset <= v.size && bytes <= v.size-v.offset
}

// pinnedFor returns how many bytes of host memory from here on are pinned.
func (v view) pinnedFor() int64 {
	if v.kind == pinned {
		return v.size - v.offset
	}
	for _, r := range v.registrations {
		if r.start <= v.offset && v.offset < r.end {
			return r.end - v.offset
		}
	}
	return 0
}

func (v view) pageable() bool { return v.kind == pageable && v.pinnedFor() == 0 }

// next returns the bytes that are kept from here on, or else the length of the hole.
func (v view) next() (kept []byte, hole int64) {
	switch {
	case v.offset < v.contents.holeStart:
		return v.contents.kept[v.offset:v.contents.holeStart], 0
	case v.offset < v.contents.holeEnd:
		return nil, v.contents.holeEnd - v.offset
	default:
		return v.contents.kept[v.offset-v.contents.holeEnd+v.contents.holeStart:], 0
	}
}

// eachKept visits the parts of a range that are kept, with their positions in the range.
func (v view) eachKept(bytes int64, visit func(at int64, data []byte)) {
	for at := int64(0); at < bytes; {
		kept, hole := v.plus(at).next()
		if hole == 0 {
			visit(at, kept[:min(int64(len(kept)), bytes-at)])
		}
		at += hole + int64(len(kept))
	}
}

// whole returns a range in one piece. If that reaches into the hole, the allocation keeps everything from now on.
func (v view) whole(bytes int64) []byte {
	if v.contents.holeStart < v.contents.holeEnd && v.offset < v.contents.holeEnd && v.offset+bytes > v.contents.holeStart {
		all := uninitialized(v.size)
		copy(all, v.contents.kept[:v.contents.holeStart])
		copy(all[v.contents.holeEnd:], v.contents.kept[v.contents.holeStart:])
		v.contents.kept, v.contents.holeStart, v.contents.holeEnd = all, v.size, v.size
	}
	kept, _ := v.next()
	return kept[:min(bytes, int64(len(kept)))]
}
