package cpucache

import (
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
)

// The words lie between two pages that fault when touched, as a flush touches them.
func TestDataIsKeptAndNothingBeyondItIsTouched(t *testing.T) {
	page := os.Getpagesize()
	mapping, err := unix.Mmap(-1, 0, 3*page, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err == nil {
		err = unix.Mprotect(mapping[page:2*page], unix.PROT_READ|unix.PROT_WRITE)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Munmap(mapping) })
	words := abi.Cast[uint32](mapping[page : 2*page])
	for i := range words {
		words[i] = uint32(i) * 0x9E3779B9
	}
	want := slices.Clone(words)
	for _, part := range [][]uint32{words, words[:1], words[len(words)-1:], words[3:], words[5:22], words[:0]} {
		Own(part)
		Flush(part)
		Load(part)
		if !slices.Equal(words, want) {
			t.Fatalf("a part of %d words changed the data", len(part))
		}
	}
}
