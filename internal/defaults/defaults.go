// Package defaults has the values that the zero fields of transfer.Options stand for.
package defaults

// Each constant is named after its field.
const (
	Bytes      = 256 << 20
	Iterations = 10
	Warmups    = 3
	BlockBytes = 256
)
