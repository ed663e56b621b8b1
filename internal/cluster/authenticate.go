package cluster

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"math"
	"net"
	"time"
)

const (
	// handshakeLimit and handshakeBytes are what a peer may take to prove itself. A rank sends about 2 KB.
	handshakeLimit = 10 * time.Second
	handshakeBytes = 8 << 10

	// A secret shorter than longSecret is stretched, to make each guess at it costly.
	longSecret    = 32
	stretchRounds = 600_000
)

// Key is what a rank proves that it holds. The zero Key is that of a job with no secret.
type Key struct{ bytes []byte }

// NewKey derives a key from a secret, which may be empty.
func NewKey(secret string) (Key, error) {
	if secret == "" {
		return Key{}, nil
	}
	rounds := 1
	if len(secret) < longSecret {
		rounds = stretchRounds
	}
	key, err := pbkdf2.Key(sha256.New, secret, []byte("transferbench job secret"), rounds, sha256.Size)
	return Key{key}, err
}

// proofs returns what each end says to show that it holds the key. They are bound to one TLS
// session, so they are worth nothing to somebody who relays or records them.
func (c Key) proofs(conn *tls.Conn) (follower, leader []byte, err error) {
	if err := conn.Handshake(); err != nil {
		return nil, nil, err
	}
	state := conn.ConnectionState()
	session, err := state.ExportKeyingMaterial("EXPORTER-transferbench-proof", nil, sha256.Size)
	sign := func(role string) []byte {
		mac := hmac.New(sha256.New, c.bytes)
		mac.Write([]byte(role))
		mac.Write(session)
		return mac.Sum(nil)
	}
	return sign("follower"), sign("leader"), err
}

var errWrongSecret = errors.New("it does not hold the same secret")

// leaderTLS has a certificate that says nothing, made for one job. The proofs are what ranks trust.
func leaderTLS() (*tls.Config, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	blank := &x509.Certificate{}
	certificate, err := x509.CreateCertificate(rand.Reader, blank, blank, public, private)
	return &tls.Config{
		MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
	}, err
}

// proveToLeader secures a connection that was dialled. It leaves a deadline on it.
func proveToLeader(raw net.Conn, key Key) (*connection, error) {
	limited := newLimitedConn(raw)
	conn := tls.Client(limited, &tls.Config{MinVersion: tls.VersionTLS13, InsecureSkipVerify: true})
	ours, theirs, err := key.proofs(conn)
	if err == nil {
		_, err = conn.Write(ours)
	}
	if err == nil {
		err = expect(conn, theirs)
	}
	if err != nil {
		return nil, err
	}
	limited.left = math.MaxInt64
	return newConnection(raw, conn), nil
}

// proveToFollower secures a connection that was accepted. It leaves a deadline on it. The follower
// goes first, so a client without the secret gets nothing that depends on it, and one guess a connection.
func proveToFollower(raw net.Conn, config *tls.Config, key Key) (*connection, error) {
	limited := newLimitedConn(raw)
	conn := tls.Server(limited, config)
	theirs, ours, err := key.proofs(conn)
	if err == nil {
		err = expect(conn, theirs)
	}
	if errors.Is(err, errWrongSecret) {
		// Unlike a closed connection, this tells a rank that trying again will not help.
		_, _ = conn.Write(make([]byte, len(ours)))
	}
	if err == nil {
		_, err = conn.Write(ours)
	}
	if err != nil {
		return nil, err
	}
	limited.left = math.MaxInt64
	return newConnection(raw, conn), nil
}

func expect(from io.Reader, proof []byte) error {
	got := make([]byte, len(proof))
	if _, err := io.ReadFull(from, got); err != nil {
		return err
	}
	if !hmac.Equal(got, proof) {
		return errWrongSecret
	}
	return nil
}

// A limitedConn bounds what a peer can send before it has proved itself.
type limitedConn struct {
	net.Conn
	left int64
}

func newLimitedConn(raw net.Conn) *limitedConn {
	_ = raw.SetDeadline(time.Now().Add(handshakeLimit)) // on a closed connection, the read fails too
	return &limitedConn{raw, handshakeBytes}
}

func (m *limitedConn) Read(into []byte) (int, error) {
	if m.left == 0 {
		return 0, errors.New("it sent more than a handshake takes")
	}
	n, err := m.Conn.Read(into[:min(int64(len(into)), m.left)])
	m.left -= int64(n)
	return n, err
}
