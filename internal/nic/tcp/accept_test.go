package tcp

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"testing"
	"time"
)

func endpointOf(s side) (c endpoint) {
	_ = json.Unmarshal(s.Endpoint(0), &c)
	return c
}

func dialAndSend(t *testing.T, at netip.AddrPort, says []byte) net.Conn {
	conn := must(net.Dial("tcp", at.String()))
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	_, _ = conn.Write(says)
	return conn
}

func wantDropped(t *testing.T, what string, conn net.Conn) {
	t.Helper()
	if n, err := conn.Read(make([]byte, 1)); n > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("%s was not dropped: read %d bytes, %v", what, n, err)
	}
}

func TestStraysDisturbNothing(t *testing.T) {
	p := shape{bytes: 1 << 16, streams: 3}.onLoopback(t)
	c := endpointOf(p.dst)
	spare, _ := tokens(c.Key, 3)
	wantDropped(t, "a token for no connection", dialAndSend(t, c.Address, spare[:]))
	wantDropped(t, "a long message", dialAndSend(t, c.Address, make([]byte, 1<<16)))
	var silent []net.Conn
	for i := range 2 * maxStrays {
		silent = append(silent, dialAndSend(t, c.Address, spare[:i%2]))
	}
	wantDropped(t, "the oldest of too many", silent[0])
	p.connect(t)
	for _, conn := range silent {
		wantDropped(t, "a silent connection", conn)
	}
	if p.dst.Traffic.(*traffic).acceptors[0].listener.Socket.Close() == nil {
		t.Error("still listening with every connection made")
	}
	p.move(t)
}

func TestATokenWorksOnce(t *testing.T) {
	c := endpointOf(shape{bytes: 1 << 16, streams: 2}.onLoopback(t).dst)
	if c.Address.Addr().String() != "127.0.0.2" {
		t.Errorf("listens at %v", c.Address)
	}
	hello, welcome := tokens(c.Key, 0)
	var answer token
	if _, err := io.ReadFull(dialAndSend(t, c.Address, hello[:]), answer[:]); err != nil || answer != welcome {
		t.Fatalf("the first use got %x, %v", answer, err)
	}
	wantDropped(t, "the second use", dialAndSend(t, c.Address, hello[:]))
}

func TestAnotherServerIsNotTakenForThePartner(t *testing.T) {
	for _, echoes := range []bool{true, false} {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			conn := must(listener.Accept())
			if echoes {
				_, _ = io.Copy(conn, conn)
			} else {
				cancel()
				_, _ = io.Copy(io.Discard, conn)
			}
			_ = errors.Join(conn.Close(), listener.Close())
		}()
		p := shape{bytes: 4, streams: 1}.onLoopback(t)
		c := endpointOf(p.dst)
		c.Address = listener.Addr().(*net.TCPAddr).AddrPort()
		err := p.src.Connect(ctx, [][]byte{must(json.Marshal(c))})
		if echoes {
			wantError(t, p.src.Outcome(0).Err, "something other than the partner")
		} else if !errors.Is(err, context.Canceled) {
			t.Errorf("waiting for a mute server ended with %v", err)
		}
		cancel()
	}
}
