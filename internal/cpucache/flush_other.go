//go:build !amd64 && !arm64

package cpucache

func flush(_, _ uintptr) {}
