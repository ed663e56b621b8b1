package verify

import "golang.org/x/sys/cpu"

// generateVectors writes as many of the first words as fill whole vectors, and returns their number.
func generateVectors(out []uint32, s *stream) int {
	const vectorWords = 8
	count := len(out) - len(out)%vectorWords
	if count == 0 || !cpu.X86.HasAVX2 {
		return 0
	}
	generateAVX2(&out[0], count, s)
	return count
}

//go:noescape
func generateAVX2(out *uint32, count int, s *stream)
