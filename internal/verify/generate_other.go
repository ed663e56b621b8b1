//go:build !amd64

package verify

func generateVectors([]uint32, *stream) int { return 0 }
