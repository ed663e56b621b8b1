// Package cpucache moves memory out of the CPUs' caches and into them.
//
// A GPU or a NIC that reads or writes a line which some CPU holds must wait for that CPU, and
// can lose four fifths of its rate. A CPU that copies a small buffer is slow for the opposite reason.
package cpucache

import "unsafe"

const (
	wordBytes = 4
	// lineWords is the line of x86 and of the arm64 servers that hold GPUs.
	lineWords = 16
)

// Flush writes the words back to memory and drops them from the caches of all CPUs.
// It does nothing on processors other than x86-64 and arm64.
func Flush(words []uint32) {
	if len(words) > 0 {
		first := uintptr(unsafe.Pointer(&words[0]))
		flush(first, first+uintptr(len(words))*wordBytes)
	}
}

// zero is a variable, so that the compiler keeps the accesses that depend on it.
var zero uint32

// Load brings the words into the calling CPU's caches, as reading them would.
// The result means nothing.
//
//go:noinline
func Load(words []uint32) (seen uint32) {
	for i := 0; i < len(words); i += lineWords {
		seen |= words[i]
	}
	return seen
}

// Own brings the words into the calling CPU's caches, as writing them would, and leaves their values alone.
func Own(words []uint32) {
	nothing := zero
	for i := 0; i < len(words); i += lineWords {
		words[i] ^= nothing
	}
}
