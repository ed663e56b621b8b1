package tcp

import (
	"bytes"
	"math/rand/v2"
	"net/netip"
	"sync"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/go-transferbench/transferbench/internal/nic"
	"github.com/go-transferbench/transferbench/internal/partition"
	"github.com/go-transferbench/transferbench/transfer"
)

// patience is how long a test waits for what must happen, on however busy a machine.
const patience = time.Minute

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func openAt(t testing.TB, local string, more ...string) nic.Transport {
	t.Helper()
	transport, err := Open(netip.MustParseAddr(local), more)
	if err != nil {
		t.Fatal(err)
	}
	return transport
}

// shape describes one transfer.
type shape struct {
	bytes, streams, repeats, adapter int
	read                             bool
}

// A side is a Traffic with one end.
type side struct {
	nic.Traffic
	data []byte
}

func buffer(t *testing.T, size int) []byte {
	data := must(unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON))
	t.Cleanup(func() { _ = unix.Munmap(data) })
	return data
}

func (s shape) end(data []byte, source bool) nic.End {
	return nic.End{
		Adapter: s.adapter, Source: source, Active: source != s.read,
		Address: uint64(uintptr(unsafe.Pointer(&data[0]))), Bytes: int64(s.bytes),
		Slices: partition.Split(int64(s.bytes), 256, s.streams),
	}
}

func (s shape) side(t *testing.T, transport nic.Transport, source bool) side {
	t.Helper()
	data := buffer(t, s.bytes)
	traffic, err := transport.Open([]nic.End{s.end(data, source)}, transfer.Options{SubIterations: s.repeats})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = traffic.Close() })
	return side{traffic, data}
}

type pair struct {
	src, dst side
	random   *rand.ChaCha8
}

func (s shape) between(t *testing.T, from, to nic.Transport) *pair {
	return &pair{s.side(t, from, true), s.side(t, to, false), rand.NewChaCha8([32]byte{})}
}

func (s shape) onLoopback(t *testing.T) *pair {
	return s.between(t, openAt(t, "127.0.0.1"), openAt(t, "127.0.0.2"))
}

func (p *pair) connect(t *testing.T) *pair {
	t.Helper()
	for _, sides := range [][2]side{{p.src, p.dst}, {p.dst, p.src}} {
		if err := sides[0].Connect(t.Context(), [][]byte{sides[1].Endpoint(0)}); err != nil {
			t.Fatal(err)
		}
	}
	return p
}

func (p *pair) start() {
	p.src.Arm()
	p.dst.Arm()
	p.src.Start()
	p.dst.Start()
}

func (p *pair) wait(t *testing.T) (src, dst nic.Outcome) {
	t.Helper()
	var both sync.WaitGroup
	both.Go(func() { p.src.Wait(patience) })
	both.Go(func() { p.dst.Wait(patience) })
	both.Wait()
	src, dst = p.src.Outcome(0), p.dst.Outcome(0)
	if !src.Done || !dst.Done {
		t.Fatalf("never done: source %+v, destination %+v", src, dst)
	}
	return src, dst
}

// move runs an iteration with new data, which must arrive.
func (p *pair) move(t *testing.T) (src, dst nic.Outcome) {
	t.Helper()
	_, _ = p.random.Read(p.src.data)
	p.start()
	return p.arrive(t)
}

func (p *pair) arrive(t *testing.T) (src, dst nic.Outcome) {
	t.Helper()
	src, dst = p.wait(t)
	if src.Err != nil || dst.Err != nil {
		t.Fatalf("source: %v; destination: %v", src.Err, dst.Err)
	}
	if !bytes.Equal(p.src.data, p.dst.data) {
		t.Fatal("the destination differs from the source")
	}
	return src, dst
}
