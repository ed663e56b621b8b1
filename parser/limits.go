package parser

// Limits on a config, beside those of package limits. They lie far above what
// people write, and bound the time and memory that a wrong file can take.
const (
	maxFileBytes     = 32 << 20
	maxLines         = 1_000_000
	maxTestTransfers = 1 << 16
	// A line has room for the largest test written out in full, as a log of the tests has it.
	maxLineBytes   = 64 * maxTestTransfers
	maxLineWords   = 8 * maxTestTransfers
	maxWordBytes   = 4096
	maxFileBuffers = 1 << 21
	// maxRejectedBytes bounds the lines that are bad or prose, of which another kind of file has nothing but.
	maxRejectedBytes = 4 << 20
	maxReports       = 1000 // errors, and warnings
)

// What a config that is already refused may still cost, so that its other faults are reported too.
const (
	// bytesAfterLimit is how far it is read beyond a line that is past a limit.
	bytesAfterLimit = 1 << 20
	// refusedBuffers is the most sources, destinations and entries with which its good lines are returned.
	refusedBuffers = 1 << 17
)

// pastLimit is like [problemAt], for something too large.
func pastLimit(offset int, format string, args ...any) *problem {
	p := problemAt(offset, format, args...)
	p.limit = true
	return p
}
