package tcp

import (
	"cmp"
	"errors"

	"golang.org/x/sys/unix"
)

const (
	// writeBytes is the most that one call copies. More is slower.
	writeBytes = 1 << 20
	// pipeBytes is the most that one call lends. A slice below minZeroCopyBytes is quicker to copy.
	pipeBytes, minZeroCopyBytes = 256 << 10, 64 << 10
	// maxPipes keeps a test to a quarter of what the kernel by default allows all of a user's pipes.
	maxPipes = 64
)

// A sender hands a stream's data to the kernel. With a pipe it lends the pages instead of having
// them copied, which is safe because an iteration lasts until the receiver has confirmed all.
type sender struct {
	// pipe is nil, or the descriptors to read and to write.
	pipe []int
	// rest is what the socket has yet to take, and the pipe holds the first piped bytes of it.
	rest  []byte
	piped int
	// write is writeTo, bound once. It leaves its outcome in taken and err.
	write func(fd uintptr) (done bool)
	taken int
	err   error
}

// openPipe reports whether data can be lent. A sandbox may forbid it, the user's
// pipes may be used up, and the pages of a driver's mapping cannot be pinned.
func (s *sender) openPipe(data []byte) bool {
	pipe := make([]int, 2)
	if len(data) < minZeroCopyBytes || unix.Pipe2(pipe, unix.O_NONBLOCK|unix.O_CLOEXEC) != nil {
		return false
	}
	s.pipe = pipe
	_, resizing := unix.FcntlInt(uintptr(pipe[0]), unix.F_SETPIPE_SZ, pipeBytes)
	_, lending := s.vmsplice(data[:1])
	_, emptying := unix.Read(pipe[0], make([]byte, 1))
	return cmp.Or(resizing, lending, emptying) == nil
}

func (s *sender) closePipe() {
	for _, fd := range s.pipe {
		_ = unix.Close(fd)
	}
	s.pipe = nil
}

func (s *sender) vmsplice(data []byte) (int, error) {
	pages := [1]unix.Iovec{{Base: &data[0]}}
	pages[0].SetLen(min(len(data), pipeBytes))
	return unix.Vmsplice(s.pipe[1], pages[:], unix.SPLICE_F_NONBLOCK)
}

// writeTo is not done if the socket has no room.
func (s *sender) writeTo(fd uintptr) (done bool) {
	n, err := s.pass(int(fd))
	switch {
	case errors.Is(err, unix.EAGAIN):
		return false
	case errors.Is(err, unix.EINTR):
		err = nil
	}
	s.taken, s.err = max(n, 0), err
	return true
}

func (s *sender) pass(socket int) (int, error) {
	if s.pipe == nil {
		return unix.Write(socket, s.rest[:min(len(s.rest), writeBytes)])
	}
	if s.piped == 0 {
		n, err := s.vmsplice(s.rest)
		if err != nil {
			return 0, err
		}
		s.piped = n
	}
	n, err := unix.Splice(s.pipe[0], nil, socket, nil, s.piped, unix.SPLICE_F_NONBLOCK)
	if err == nil {
		s.piped -= int(n)
	}
	return int(n), err
}
