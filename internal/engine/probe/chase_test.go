package probe

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/transfer"
)

var (
	hostMemory  = transfer.Mem{Kind: transfer.Pinned}
	localMemory = transfer.Mem{Kind: transfer.Device}
	peerMemory  = transfer.Mem{Kind: transfer.Device, Index: 1}
)

// Every simulated load from one place costs the same, so any chain must give the figure of one.
func TestChaseGivesTheTimeOfOneLoad(t *testing.T) {
	w := open(t)
	for mem, nanoseconds := range map[transfer.Mem]int{hostMemory: 1197, localMemory: 150, peerMemory: 750} {
		for _, bytes := range []int64{MinChainBytes, 100004, 2 << 20} {
			result, err := w.run(t.Context(), Chase{Mem: mem, Bytes: bytes})
			if want := fmt.Sprint([][]int{{nanoseconds, nanoseconds}, {testSMs, testSMs}}); err != nil || fmt.Sprint(result.Samples) != want {
				t.Errorf("%d bytes of %s: got %v, %v; want %s", bytes, mem, result.Samples, err, want)
			}
		}
	}
	w.wantNoLeaks(t)
}

func TestChaseFaults(t *testing.T) {
	for _, c := range []struct {
		fault string
		mem   transfer.Mem
		want  error
	}{
		{"corrupt:G1-G0", peerMemory, transfer.ErrMismatch},
		{"corrupt:G0-G1", peerMemory, nil},
		{"drop:C0-G0", hostMemory, transfer.ErrMismatch},
		{"hang:G1-G0", peerMemory, errStillBusy},
		{"oom:G1", peerMemory, transfer.ErrNoMemory},
	} {
		w := open(t, c.fault)
		result, err := w.run(t.Context(), Chase{Mem: c.mem, Bytes: 1 << 20})
		if !errors.Is(err, c.want) || (result.Samples[0] == nil) != (err != nil) {
			t.Errorf("%s: got %v, %v", c.fault, result.Samples, err)
		}
		if !errors.Is(err, errStillBusy) {
			w.wantNoLeaks(t)
		}
	}
}

func TestJudgeWalks(t *testing.T) {
	ring := chain{links: 200, key: 5}
	walk := func(along chain, first, bursts uint32, took uint64) abi.ChaseWalk {
		end, checksum := along.walk(first, (1+bursts)*abi.ChaseBurst)
		return abi.ChaseWalk{Took: took, Checksum: checksum, Bursts: bursts, End: end}
	}
	astray := walk(ring, walkSteps, walkBursts, 1)
	astray.End++
	for _, c := range []struct {
		second abi.ChaseWalk
		want   string
	}{
		{walk(ring, walkSteps, walkBursts, 3600), "[20 1] <nil>"},
		{walk(ring, 0, walkBursts, 1), "wrong data"},
		{walk(chain{links: 200, key: 6}, walkSteps, walkBursts, 1), "wrong data"},
		{astray, "wrong data"},
		{abi.ChaseWalk{}, "wrong data"},
		{walk(ring, walkSteps, 3, 1), "within 20ms"},
		{walk(ring, walkSteps, walkBursts, 0), "stands still"},
	} {
		samples, err := Chase{}.judge(ring, 0, []abi.ChaseWalk{walk(ring, 0, walkBursts, 1200), c.second})
		if got := fmt.Sprint(samples, err); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s, want %s", c.second, got, c.want)
		}
	}
}

func TestChaseRefusals(t *testing.T) {
	machine := transfer.Topology{
		Nodes: []transfer.Node{{MemoryBytes: 1 << 30}, {ID: 8}},
		GPUs:  []transfer.GPU{{Peers: []bool{true, false}}, {}},
	}
	for c, want := range map[Chase]string{
		{Mem: hostMemory, Bytes: MinChainBytes}:                                     "",
		{Mem: localMemory, Bytes: MaxChainBytes}:                                    "",
		{Mem: localMemory, Bytes: MinChainBytes - 1}:                                "a chain has",
		{Mem: localMemory, Bytes: MaxChainBytes + 1}:                                "a chain has",
		{Mem: peerMemory, Bytes: 1 << 20}:                                           "no peer access",
		{Mem: transfer.Mem{Kind: transfer.Pinned, Index: 1}, Bytes: 1 << 20}:        "node 8 has no memory",
		{Mem: transfer.Mem{Kind: transfer.PinnedNearGPU, Index: 2}, Bytes: 1 << 20}: "there is no P2",
		{Mem: transfer.Mem{Kind: transfer.Managed}, Bytes: 1 << 20}:                 "not in M0",
	} {
		if got := c.refusal(&machine); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%s: got %q, want %q", c.Describe(), got, want)
		}
	}
}
