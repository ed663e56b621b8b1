package telemetry

// A Query says how much to read.
type Query struct {
	Depth Depth
	// Rank is whose GPUs to read.
	Rank int
}

// Depth is how much of a GPU is read.
type Depth int

const (
	// Attributes is what the GPU is and how it is connected, which is quick to read.
	Attributes Depth = iota
	// State adds its counters, throttling, ACS and IOMMU state, and other users.
	State
	// Clocks is little but its clocks and what limits them, which change soon after a load has ended.
	Clocks
)

// A Source reads the GPUs of one machine.
type Source interface {
	// Telemetry returns a fresh reading with an entry for each GPU, even with an error,
	// which says why some of it is unknown.
	Telemetry(Query) ([]GPU, error)
}
