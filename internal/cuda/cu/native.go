package cu

// Native is a [Context] of the real driver, which NVIDIA's libraries can use as well.
type Native interface {
	// MakeCurrent makes it the context of the calling thread. That lasts only while
	// the goroutine is locked to the thread and uses no other Context.
	MakeCurrent() error
	// UUID is that of its GPU.
	UUID() string
}
