// Package listener accepts TCP connections that must authenticate, for the control channel and for TCP transfers.
package listener

import (
	"container/list"
	"errors"
	"net"
	"sync"
	"time"
)

// A Listener runs a handshake on each connection that it accepts. When too many handshakes are
// pending the oldest is dropped, so that unrelated clients which hold connections keep no rank out.
type Listener struct {
	Socket     net.Listener
	MaxPending int
	// Handshake returns nil to reject a connection. Otherwise admit is called on the same
	// goroutine and owns the connection, unless that was dropped in the meantime.
	Handshake func(net.Conn) (admit func())
	// Retry makes an error in accepting drop the oldest pending connection, instead of closing the listener.
	Retry bool

	goroutines sync.WaitGroup
	mu         sync.Mutex
	// pending has the connections whose handshake is under way, the oldest first.
	pending list.List
	// err is why the listener closed.
	err error
}

// Start accepts connections in the background. The exported fields must not change afterwards.
func (l *Listener) Start() {
	l.goroutines.Go(func() {
		for {
			conn, err := l.Socket.Accept()
			switch {
			case err == nil:
				l.begin(conn)
			case l.Retry && !errors.Is(err, net.ErrClosed):
				// The usual error is a lack of descriptors.
				l.mu.Lock()
				l.keepAtMost(max(l.pending.Len()-1, 0))
				l.mu.Unlock()
				time.Sleep(time.Millisecond)
			default:
				l.close(err)
				return
			}
		}
	})
}

// begin starts the handshake of a new connection.
func (l *Listener) begin(conn net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		_ = conn.Close()
		return
	}
	entry := l.pending.PushBack(conn)
	l.keepAtMost(l.MaxPending)
	l.goroutines.Go(func() {
		admit := l.Handshake(conn)
		l.mu.Lock()
		dropped := l.pending.Remove(entry) == nil
		l.mu.Unlock()
		if admit == nil || dropped {
			_ = conn.Close()
			return
		}
		admit()
	})
}

// keepAtMost drops the oldest pending connections. The caller holds the lock.
func (l *Listener) keepAtMost(count int) {
	for l.pending.Len() > count {
		oldest := l.pending.Front()
		_ = l.pending.Remove(oldest).(net.Conn).Close()
		oldest.Value = nil
	}
}

// Close stops listening, and drops the pending connections.
func (l *Listener) Close() { l.close(net.ErrClosed) }

func (l *Listener) close(why error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		l.err = why
		_ = l.Socket.Close()
		l.keepAtMost(0)
	}
}

// Wait returns once the listener has closed and every admit has returned.
// The error is the one in accepting that closed it, or else [net.ErrClosed].
func (l *Listener) Wait() error {
	l.goroutines.Wait()
	return l.err
}
