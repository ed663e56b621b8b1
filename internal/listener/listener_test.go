package listener

import (
	"errors"
	"io"
	"net"
	"syscall"
	"testing"
)

// scriptedSocket accepts what a test sends it. A nil connection stands for a lack of descriptors.
type scriptedSocket struct {
	net.Listener
	next chan net.Conn
}

func (s scriptedSocket) Accept() (net.Conn, error) {
	conn, open := <-s.next
	switch {
	case !open:
		return nil, net.ErrClosed
	case conn == nil:
		return nil, syscall.EMFILE
	}
	return conn, nil
}

func (scriptedSocket) Close() error { return nil }

func TestAnErrorInAcceptingDropsAPendingConnection(t *testing.T) {
	for retry, want := range map[bool]error{false: syscall.EMFILE, true: net.ErrClosed} {
		socket := scriptedSocket{next: make(chan net.Conn)}
		l := &Listener{Socket: socket, MaxPending: 2, Retry: retry, Handshake: func(conn net.Conn) func() {
			_, _ = io.ReadAll(conn)
			return func() { t.Error("a dropped connection was admitted") }
		}}
		l.Start()
		client, server := net.Pipe()
		socket.next <- server
		socket.next <- nil
		if _, err := client.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Errorf("with retry %v, the pending connection read %v", retry, err)
		}
		close(socket.next)
		if err := l.Wait(); !errors.Is(err, want) {
			t.Errorf("with retry %v, the listener ended with %v, want %v", retry, err, want)
		}
	}
}
