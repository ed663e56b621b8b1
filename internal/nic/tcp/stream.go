package tcp

import (
	"cmp"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The signals that a destination sends.
const (
	request      = '?'
	confirmation = '!'
)

var errOutOfStep = errors.New("the two ends are out of step")

// A stream is one connection, and the slice that it carries.
type stream struct {
	end         *end
	data        []byte
	conn        *net.TCPConn
	socketStats socketStats
	out         sender
	wake        chan struct{}

	// passed counts this iteration's bytes that went to or came from the kernel.
	passed atomic.Int64
	// began and ended may be read once the end has no stream running.
	began, ended time.Time
	signal       [1]byte
}

func (s *stream) attach(conn *net.TCPConn) {
	s.conn = conn
	// Only a nil connection has none.
	raw, _ := conn.SyscallConn()
	s.socketStats.init(raw)
	s.out.write = s.out.writeTo
}

// run is one iteration.
func (s *stream) run(repeats int) error {
	s.began = time.Now()
	if s.end.source {
		return s.send(repeats)
	}
	return s.receive(repeats)
}

func (s *stream) send(repeats int) error {
	if !s.end.active {
		if err := s.awaitSignal(request); err != nil {
			return err
		}
	}
	for range repeats {
		for s.out.rest = s.data; len(s.out.rest) > 0; s.out.rest = s.out.rest[s.out.taken:] {
			if err := s.socketStats.raw.Write(s.out.write); err != nil || s.out.err != nil {
				return cmp.Or(err, s.out.err)
			}
			s.passed.Add(int64(s.out.taken))
		}
	}
	err := s.awaitSignal(confirmation)
	s.ended = time.Now()
	return err
}

func (s *stream) receive(repeats int) error {
	if s.end.active {
		if err := s.sendSignal(request); err != nil {
			return err
		}
	}
	for range repeats {
		for rest := s.data; len(rest) > 0; {
			n, err := s.conn.Read(rest)
			if err != nil {
				return err
			}
			rest = rest[n:]
			s.passed.Add(int64(n))
		}
	}
	s.ended = time.Now()
	return s.sendSignal(confirmation)
}

func (s *stream) sendSignal(signal byte) error {
	s.signal[0] = signal
	_, err := s.conn.Write(s.signal[:])
	return err
}

func (s *stream) awaitSignal(signal byte) error {
	_, err := io.ReadFull(s.conn, s.signal[:])
	if err == nil && s.signal[0] != signal {
		return errOutOfStep
	}
	return err
}

// progress leaves out what a source's kernel still holds, which a slow link takes long to drain.
func (s *stream) progress() int64 {
	passed := s.passed.Load()
	if s.end.source {
		passed -= s.socketStats.unacknowledged()
	}
	return max(passed, 0)
}

// A socketStats asks the kernel about a connection, without allocating. It reads zero where there is no answer.
type socketStats struct {
	raw                 syscall.RawConn
	readInfo, readQueue func(fd uintptr)
	info                unix.TCPInfo
	queued              int
}

func (g *socketStats) init(raw syscall.RawConn) {
	g.raw = raw
	g.readQueue = func(fd uintptr) { g.queued, _ = unix.IoctlGetInt(int(fd), unix.SIOCOUTQ) }
	g.readInfo = func(fd uintptr) {
		size := uint32(unix.SizeofTCPInfo)
		_, _, _ = unix.Syscall6(unix.SYS_GETSOCKOPT, fd, unix.IPPROTO_TCP, unix.TCP_INFO,
			uintptr(unsafe.Pointer(&g.info)), uintptr(unsafe.Pointer(&size)), 0)
	}
}

func (g *socketStats) unacknowledged() int64 {
	g.queued = 0
	_ = g.raw.Control(g.readQueue)
	return int64(g.queued)
}

// silence returns how long ago the partner was heard, and how many probes or repeats it has left unanswered.
func (g *socketStats) silence() (quiet time.Duration, unanswered int) {
	g.info = unix.TCPInfo{}
	_ = g.raw.Control(g.readInfo)
	quiet = time.Duration(min(g.info.Last_ack_recv, g.info.Last_data_recv)) * time.Millisecond
	return quiet, int(max(g.info.Retransmits, g.info.Probes))
}
