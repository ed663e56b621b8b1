package cu

// minArenaBytes spares small users from growing an Arena several times.
const minArenaBytes = 64 << 10

// Arena is one allocation that grows to the largest size asked of it.
type Arena struct {
	Context Context
	// Mapped selects host memory that kernels can reach, instead of device memory.
	Mapped bool

	ptr   Ptr
	view  []byte
	bytes int
}

// Reserve returns at least so many bytes, whose contents are undefined, and ends the
// previous reservation. The view is nil unless the memory is Mapped.
func (a *Arena) Reserve(bytes int) (p Ptr, view []byte, err error) {
	if bytes > a.bytes || a.ptr == 0 {
		if err := a.Close(); err != nil {
			return 0, nil, err
		}
		size := max(bytes, minArenaBytes)
		if a.Mapped {
			p, view, err = a.Context.AllocMapped(size)
		} else {
			p, err = a.Context.Alloc(DeviceMemory, int64(size))
		}
		if err != nil {
			return 0, nil, err
		}
		a.ptr, a.view, a.bytes = p, view, size
	}
	return a.ptr, a.view, nil
}

// Close frees the memory. The Arena can be used again.
func (a *Arena) Close() error {
	if a.ptr == 0 {
		return nil
	}
	kind, p := DeviceMemory, a.ptr
	if a.Mapped {
		kind = PinnedMemory
	}
	a.ptr, a.view, a.bytes = 0, nil, 0
	return a.Context.Free(kind, p)
}
