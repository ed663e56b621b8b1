// Package partition slices a transfer among its sub-executors, as upstream TransferBench does,
// the pairs of a set among rounds, and a list by a key.
package partition

// Slice is one sub-executor's part of a buffer.
type Slice struct{ Offset, Bytes int64 }

// Split cuts bytes into as many contiguous slices as there are parts, in whole units.
// Spare units go to the later slices. With fewer units than parts, the last slices are empty.
func Split(bytes, unit int64, parts int) []Slice {
	units := func(n int64) int64 { return (n + unit - 1) / unit }
	working := min(units(bytes), int64(parts))
	slices := make([]Slice, parts)
	var offset int64
	for i := range slices {
		slices[i].Offset = offset
		if left := working - int64(i); left > 0 {
			slices[i].Bytes = min(bytes-offset, unit*(units(bytes-offset)/left))
			offset += slices[i].Bytes
		}
	}
	return slices
}
