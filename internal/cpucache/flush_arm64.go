package cpucache

// flush flushes each line that has a byte from the address from up to the address to.
func flush(from, to uintptr)
