package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// linger is how long the last message on a connection may take.
const linger = 5 * time.Second

// A connection joins rank 0 and another rank, which have both proved that they hold the secret.
type connection struct {
	// raw lies under secure. Closing it cannot block, as closing secure can.
	raw, secure net.Conn

	sending sync.Mutex
	encoder *encoder
	decoder *decoder
	// heard is set by whatever arrives, so that a long message stands in for the heartbeats behind it.
	heard atomic.Bool

	// alive ends with the reason why the connection is given up.
	alive  context.Context
	giveUp context.CancelCauseFunc
}

func newConnection(raw, secure net.Conn) *connection {
	c := &connection{raw: raw, secure: secure, encoder: newEncoder()}
	c.decoder = newDecoder(c)
	c.alive, c.giveUp = context.WithCancelCause(context.Background())
	return c
}

func (c *connection) Read(into []byte) (int, error) {
	n, err := c.secure.Read(into)
	if n > 0 {
		c.heard.Store(true)
	}
	return n, err
}

// send leaves a broken connection for the reader to find, who may first have messages to read.
func (c *connection) send(m message) {
	c.sending.Lock()
	defer c.sending.Unlock()
	frame, err := c.encoder.encode(m)
	if err != nil {
		c.giveUp(err)
		return
	}
	_, _ = c.secure.Write(frame)
}

// run hands over each message, until the connection breaks, falls silent, is given up or handle
// returns an error. It returns which, and leaves the connection open for a last message.
func (c *connection) run(silenceLimit time.Duration, handle func(message) error) error {
	period := heartbeatPeriod(silenceLimit)
	go c.sendHeartbeats(period)
	go c.watchSilence(period, silenceLimit)
	for c.alive.Err() == nil {
		m, err := c.decoder.decode(maxMessage)
		if err == nil {
			err = handle(m)
		}
		if err != nil {
			c.giveUp(plainError(err))
		}
	}
	_ = c.raw.SetWriteDeadline(time.Now().Add(linger))
	return context.Cause(c.alive)
}

// heartbeatPeriod leaves room for many heartbeats to come late.
func heartbeatPeriod(silenceLimit time.Duration) time.Duration {
	return max(min(silenceLimit/10, time.Second), time.Millisecond)
}

// every calls do at each period, for as long as the connection is alive.
func (c *connection) every(period time.Duration, do func()) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			do()
		case <-c.alive.Done():
			return
		}
	}
}

func (c *connection) sendHeartbeats(period time.Duration) {
	heartbeat := []byte{byte(heartbeatKind), 0, 0, 0, 0}
	c.every(period, func() {
		c.sending.Lock()
		defer c.sending.Unlock()
		_, _ = c.secure.Write(heartbeat)
	})
}

// watchSilence counts ticks instead of reading the clock. A process gets none while it is suspended
// or starved, and so does not blame the other end for the time in which it was not listening.
func (c *connection) watchSilence(period, limit time.Duration) {
	var silence time.Duration
	c.every(period, func() {
		silence += period
		if c.heard.Swap(false) {
			silence = 0
		} else if silence >= limit {
			c.giveUp(fmt.Errorf("it was silent for %s", limit))
		}
	})
	_ = c.raw.SetReadDeadline(time.Now())
}

func (c *connection) close() {
	c.giveUp(net.ErrClosed)
	_ = c.raw.Close()
}

// plainError drops the addresses and the name of the system call from a network error.
func plainError(err error) error {
	var errno syscall.Errno
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET):
		return errors.New("its connection closed")
	case errors.As(err, &errno):
		return errno
	}
	return err
}

// ip returns the address of one end of a TCP connection.
func ip(address net.Addr) netip.Addr {
	tcp, _ := address.(*net.TCPAddr)
	return tcp.AddrPort().Addr().Unmap()
}
