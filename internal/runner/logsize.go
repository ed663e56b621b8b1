package runner

import (
	"strings"

	"github.com/go-transferbench/transferbench/transfer"
)

// A configSize is the size of a config, in each measure that the parser limits.
type configSize struct{ bytes, lines, buffers int64 }

// These are the parser's limits, to which a test holds them.
const (
	maxConfigBytes   = 32 << 20
	maxConfigLines   = 1_000_000
	maxConfigBuffers = 1 << 21
	maxLineBytes     = 4 << 20
	maxLineTransfers = 1 << 16
)

// sizeOf measures some whole lines, which spell out these transfers.
func sizeOf(text string, transfers []transfer.Transfer) configSize {
	size := configSize{bytes: int64(len(text)), lines: int64(strings.Count(text, "\n"))}
	for _, t := range transfers {
		// An end without memory is written as N, which counts too.
		size.buffers += int64(max(len(t.Src), 1) + max(len(t.Dst), 1))
		if t.Pong != nil {
			size.buffers += int64(max(len(t.Pong.Src), 1) + max(len(t.Pong.Dst), 1))
		}
	}
	return size
}

func (s configSize) plus(more configSize) configSize {
	return configSize{s.bytes + more.bytes, s.lines + more.lines, s.buffers + more.buffers}
}

func (s configSize) readable() bool {
	return s.bytes <= maxConfigBytes && s.lines <= maxConfigLines && s.buffers <= maxConfigBuffers
}
