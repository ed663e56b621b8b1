package tcp

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"

	"github.com/go-transferbench/transferbench/internal/listener"
)

// maxStrays is how many connections beyond those expected may be pending on an adapter.
const maxStrays = 64

// A token authenticates one side of one connection.
type token [sha256.Size / 2]byte

// tokens returns what the dialer of one connection sends, and what it is answered.
// Both travel unencrypted, but neither tells anything of the key or of another connection's tokens.
func tokens(key []byte, connection int) (hello, welcome token) {
	sum := sha256.Sum256(binary.BigEndian.AppendUint32(slices.Clip(key), uint32(connection)))
	return token(sum[:len(hello)]), token(sum[len(hello):])
}

// An acceptor attaches the connections of the passive ends on one adapter, each by its token.
// It stops listening when the last has arrived.
type acceptor struct {
	listener listener.Listener
	mu       sync.Mutex
	expected map[token]expectedStream
}

type expectedStream struct {
	stream  *stream
	welcome token
}

// accept starts to listen for the partners of some passive ends, and puts the port in their endpoint addresses.
func accept(a *adapter, ends []*end) (*acceptor, error) {
	socket, err := a.listen()
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", a, cause(err))
	}
	ac := &acceptor{expected: map[token]expectedStream{}}
	// An end dials one connection at a time.
	ac.listener = listener.Listener{Socket: socket, MaxPending: len(ends) + maxStrays, Handshake: ac.handshake}
	for _, e := range ends {
		e.acceptor = ac
		e.endpoint.Address = netip.AddrPortFrom(e.endpoint.Address.Addr(), socket.Addr().(*net.TCPAddr).AddrPort().Port())
		for i, s := range e.streams {
			hello, welcome := tokens(e.endpoint.Key, i)
			ac.expected[hello] = expectedStream{s, welcome}
		}
	}
	ac.listener.Start()
	return ac, nil
}

// handshake sets no deadline, which a partner that is short of CPU might miss.
func (ac *acceptor) handshake(conn net.Conn) (admit func()) {
	var hello token
	if _, err := io.ReadFull(conn, hello[:]); err != nil {
		return nil
	}
	return func() {
		if !ac.attach(conn.(*net.TCPConn), hello) {
			_ = conn.Close()
		}
	}
}

// attach gives a connection to the stream that its token is for, and reports whether it did.
func (ac *acceptor) attach(conn *net.TCPConn, hello token) bool {
	ac.mu.Lock()
	defer ac.mu.Unlock()
	expected, known := ac.expected[hello]
	if !known {
		return false
	}
	delete(ac.expected, hello)
	if len(ac.expected) == 0 {
		ac.listener.Close()
	}
	// A new connection has room for this, so the write does not wait.
	if _, err := conn.Write(expected.welcome[:]); err != nil {
		return false
	}
	expected.stream.attach(conn)
	return true
}

// close returns when no more connections can be attached, with the reason why listening ended.
func (ac *acceptor) close() error {
	ac.listener.Close()
	return ac.listener.Wait()
}
