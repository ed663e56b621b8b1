package cu

// Reach is how far GPU memory is shared.
type Reach int

// The reaches.
const (
	// Machine is other processes under the same kernel, by IPC handles.
	Machine Reach = iota + 1
	// Fabric is other machines of an NVLink domain, by fabric handles.
	Fabric
)

// Sharer is a [Context] whose device memory other processes and NICs can use. Where a
// prerequisite is missing, such as an IMEX channel, the error names it.
type Sharer interface {
	// AllocShared returns device memory and a handle for it. FreeShared must wait until every import is released.
	AllocShared(reach Reach, bytes int64) (p Ptr, handle []byte, err error)
	FreeShared(p Ptr) error
	// Import maps another process's memory, of that size, for this context's kernels and copies.
	Import(reach Reach, handle []byte, bytes int64) (Ptr, error)
	Release(p Ptr) error
	// DMABuf returns a descriptor that covers a range of DeviceMemory, and the offset of p in it.
	DMABuf(p Ptr, bytes int64) (fd int, offset uint64, err error)
}
