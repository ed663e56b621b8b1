package cluster

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/go-transferbench/transferbench/transfer"
)

// wantDropped fails unless rank 0 hangs up well before its own deadline would make it.
func wantDropped(t *testing.T, conn net.Conn) (received []byte) {
	t.Helper()
	check(t, conn.SetReadDeadline(time.Now().Add(handshakeLimit/2)))
	received, err := io.ReadAll(conn)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the connection is still open")
	}
	return received
}

func wantUndisturbed(t *testing.T, j *job) {
	t.Helper()
	check(t, j.Gather(j.ctx))
	if lost := j.Settle(j.ctx); lost != nil {
		t.Errorf("lost %v", lost)
	}
}

func TestSilentStrangersKeepNoRankOut(t *testing.T) {
	j := newJob(t, 2, nil)
	var unauthenticated []net.Conn
	for range j.listener.MaxPending + 10 {
		unauthenticated = append(unauthenticated, connect(t, j.address))
	}
	wantDropped(t, unauthenticated[0])
	j.follow(j.configOf(1), stand{})
	wantUndisturbed(t, j)
	wantDropped(t, unauthenticated[len(unauthenticated)-1])
	if j.listener.Socket.(*net.TCPListener).SetDeadline(time.Time{}) == nil {
		t.Error("rank 0 still listens")
	}
}

func TestStrangersAreDropped(t *testing.T) {
	j := newJob(t, 2, nil)
	// The second claims the longest record that TLS allows, and is cut off before its end.
	for _, noise := range [][]byte{[]byte("GET / HTTP/1.0\r\n\r\n"), append([]byte{22, 3, 1, 0x40, 0}, make([]byte, handshakeBytes)...)} {
		conn := connect(t, j.address)
		_, _ = conn.Write(noise)
		wantDropped(t, conn)
	}

	guesser := tls.Client(connect(t, j.address), &tls.Config{InsecureSkipVerify: true})
	_, err := guesser.Write(bytes.Repeat([]byte{1}, 32))
	check(t, err)
	if got := wantDropped(t, guesser); !bytes.Equal(got, make([]byte, 32)) {
		t.Errorf("a wrong proof is answered with %x", got)
	}

	for _, first := range [][]byte{{byte(helloKind), 0, 2, 0, 1}, {byte(helloKind), 0, 0, 0, 1, 0xff}, {99, 0, 0, 0, 0}} {
		c, err := proveToLeader(connect(t, j.address), j.config.Key)
		check(t, err)
		_, err = c.secure.Write(first)
		check(t, err)
		wantDropped(t, c.secure)
	}
	j.follow(j.configOf(1), stand{})
	wantUndisturbed(t, j)
}

func TestWhoIsTurnedAwayIsToldWhy(t *testing.T) {
	j := newJob(t, 2, nil)
	j.follow(j.configOf(1), stand{})
	for _, c := range []struct {
		want string
		edit func(*Config)
	}{
		{"does not hold this rank's secret", func(c *Config) { c.Key = keyOf(t, secret+"!") }},
		{"does not hold this rank's secret", func(c *Config) { c.Key = Key{} }},
		{"another process has already joined the job as rank R1", func(*Config) {}},
		{`the number of ranks: it is "2" on R0, but "3" on R2`, func(c *Config) { c.Rank, c.Size = 2, 3 }},
		{"the number of ranks", func(c *Config) { c.Rank = -1 }},
	} {
		config := j.configOf(1)
		c.edit(&config)
		_, err := Join(t.Context(), []string{j.address}, config)
		wantError(t, err, c.want)
		if errors.Is(err, transfer.ErrStuck) {
			t.Errorf("%v counts as a lost rank", err)
		}
	}
	wantUndisturbed(t, j)
}

// impostor listens as rank 0 would, and hands over each TLS connection.
func impostor(t *testing.T, serve func(*tls.Conn)) string {
	config, err := leaderTLS()
	check(t, err)
	listener := listen(t)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serve(tls.Server(conn, config))
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

func TestAProofCannotBeRelayedOrEchoed(t *testing.T) {
	j := newJob(t, 2, nil)
	onward := tls.Client(connect(t, j.address), &tls.Config{InsecureSkipVerify: true})
	for _, serve := range []func(*tls.Conn){
		func(conn *tls.Conn) { _, _ = io.Copy(conn, conn) },
		func(conn *tls.Conn) {
			_, _ = io.CopyN(onward, conn, 32)
			_, _ = io.Copy(conn, onward)
		},
	} {
		_, err := Join(t.Context(), []string{impostor(t, serve)}, j.configOf(1))
		wantError(t, err, "does not hold this rank's secret")
	}
	if len(j.present()) > 0 {
		t.Error("the relay was admitted")
	}
}

func TestAFollowerTriesEveryAddress(t *testing.T) {
	t.Parallel()
	j, another := newJob(t, 2, nil), newJob(t, 2, func(c *Config) { c.Key = Key{} })
	silent, rude := listen(t).Addr().String(), impostor(t, func(*tls.Conn) {})
	j.follow(j.configOf(1), stand{}, silent, another.address, rude, j.address)
	wantUndisturbed(t, j)

	config := j.configOf(1)
	config.JoinLimit = 100 * time.Millisecond
	_, err := Join(t.Context(), []string{silent}, config)
	wantError(t, err, "rank R0 was lost: it did not answer within 100ms at "+silent+" (no answer)")
	if !errors.Is(err, transfer.ErrStuck) {
		t.Errorf("%v is no lost rank", err)
	}
}

// Nothing here listens or dials.
func TestWhereRankZeroListens(t *testing.T) {
	const everywhere, refused = "invalid IP", "refused"
	for rendezvous, want := range map[Rendezvous]string{
		{}:                                       everywhere,
		{Host: "192.0.2.1"}:                      everywhere,
		{Host: "node1"}:                          everywhere,
		{Host: "127.0.0.2"}:                      "127.0.0.2",
		{Host: "::1"}:                            "::1",
		{Host: "node1", Interface: "lo"}:         "127.0.0.1",
		{Confined: true}:                         "127.0.0.1",
		{Confined: true, Interface: "lo"}:        "127.0.0.1",
		{Confined: true, Host: "127.0.0.2"}:      "127.0.0.2",
		{Confined: true, Host: "::ffff:1.2.3.4"}: refused,
		{Confined: true, Host: "0.0.0.0"}:        refused,
	} {
		only, err := rendezvous.binding(t.Context())
		if errors.Is(err, ErrBeyondLoopback) != (want == refused) || want != refused && (err != nil || only.String() != want) {
			t.Errorf("%+v binds %v (%v), want %s", rendezvous, only, err, want)
		}
		if rendezvous.Host != "" {
			if _, err := rendezvous.Addresses(t.Context()); errors.Is(err, ErrBeyondLoopback) != (want == refused) {
				t.Errorf("a follower at %+v gets %v", rendezvous, err)
			}
		}
	}
	_, err := Rendezvous{Interface: "absent0"}.binding(t.Context())
	wantError(t, err, `"absent0": it has no such interface`)
	if own := ownAddresses(); slices.IndexFunc(own, netip.Addr.IsLoopback) != len(own)-1 {
		t.Errorf("rank 0 offers %v", own)
	}
}
