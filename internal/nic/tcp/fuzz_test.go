package tcp

import (
	"bytes"
	"encoding/json"
	"io"
	"net"
	"net/netip"
	"testing"
)

// A stray connection gets no answer, and takes nothing from the partner who comes after it.
func FuzzStray(f *testing.F) {
	hello, welcome := tokens(nil, 0)
	for _, sent := range [][]byte{nil, []byte("GET / HTTP/1.1\r\n\r\n"), hello[:], welcome[:], make([]byte, 1<<10)} {
		f.Add(sent, len(sent)%2 == 0)
	}
	from, to := openAt(f, "127.0.0.1"), openAt(f, "127.0.0.2")
	f.Fuzz(func(t *testing.T, sent []byte, read bool) {
		p := shape{bytes: 1 << 10, streams: 2, read: read}.between(t, from, to)
		passive := p.dst
		if read {
			passive = p.src
		}
		stray := must(net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(passive.Traffic.(*traffic).ends[0].endpoint.Address)))
		defer func() { _ = stray.Close() }()
		_, _ = stray.Write(sent)
		_ = stray.CloseWrite()
		if answer, _ := io.ReadAll(stray); len(answer) > 0 {
			t.Errorf("the stray was told %x", answer)
		}
		p.connect(t).move(t)
	})
}

// An active end has finished only if its partner gave the welcome, and then all that a transfer takes.
func FuzzPartner(f *testing.F) {
	const size = 64
	key := []byte("key")
	_, welcome := tokens(key, 0)
	f.Add(append(welcome[:], confirmation), false)
	f.Add(append(welcome[:], request), false)
	f.Add(append(welcome[:], make([]byte, size)...), true)
	f.Add(append(welcome[:], make([]byte, size-1)...), true)
	f.Add(make([]byte, 2*size), true)
	own, listener := openAt(f, "127.0.0.1"), must(net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.MustParseAddrPort("127.0.0.1:0"))))
	f.Cleanup(func() { _ = listener.Close() })
	invitation := must(json.Marshal(endpoint{Address: listener.Addr().(*net.TCPAddr).AddrPort(), Key: key}))
	f.Fuzz(func(t *testing.T, said []byte, read bool) {
		said = said[:min(len(said), 1<<10)]
		go func() {
			conn := must(listener.AcceptTCP())
			defer func() { _ = conn.Close() }()
			_, _ = conn.Write(said)
			_ = conn.CloseWrite()
			_, _ = io.Copy(io.Discard, conn)
		}()
		s := shape{bytes: size, streams: 1, read: read}.side(t, own, !read)
		if err := s.Connect(t.Context(), [][]byte{invitation}); err != nil {
			t.Fatal(err)
		}
		s.Arm()
		s.Start()
		s.Wait(patience)
		rest, welcomed := bytes.CutPrefix(said, welcome[:])
		whole := welcomed && (read && bytes.HasPrefix(rest, s.data) || !read && bytes.HasPrefix(rest, []byte{confirmation}))
		if got := s.Outcome(0); !got.Done || (got.Err == nil) != whole {
			t.Errorf("got %+v", got)
		}
	})
}

// Only a passive end is given the endpoint address, since an active one would dial wherever it says.
func FuzzEndpointAddress(f *testing.F) {
	for _, encoded := range []string{`{"Address":"127.0.0.1:0"}`, `{"Address":"[fe80::1%eth0]:1","ZeroCopy":true}`, `{"Failure":"down"}`, `null`, `{`} {
		f.Add([]byte(encoded))
	}
	own := openAt(f, "127.0.0.1")
	f.Fuzz(func(t *testing.T, encoded []byte) {
		s := shape{bytes: 64, streams: 1}.side(t, own, false)
		if s.Connect(t.Context(), [][]byte{encoded}) != nil {
			return
		}
		s.Arm()
		s.Start()
		s.Wait(patience)
		if s.Outcome(0).Err == nil || s.Method(0) == "" {
			t.Errorf("with nobody connected, got %+v", s.Outcome(0))
		}
	})
}
