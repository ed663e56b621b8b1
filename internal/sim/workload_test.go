package sim_test

import (
	"bytes"
	"testing"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/cuda/ptx"
	"github.com/go-transferbench/transferbench/internal/verify"
)

func launchRelu(b bench, s cu.Stream, input, output cu.Ptr, elements int) {
	const threads, tile = 256, 256 * 16
	g, params := b.GPU(0), abi.ReluParams{Input: input, Output: output, Elements: uint64(elements)}
	kernel := g.Kernel(ptx.Variant{Entry: abi.ReluKernel + "_w4"})
	b.OK(g.Launch(s, kernel, cu.Grid{Blocks: (elements + tile - 1) / tile, Threads: threads}, abi.Bytes(&params)))
}

func TestARepeatedWorkloadSeesEveryChange(t *testing.T) {
	b := newBench(t, "gh200")
	g := b.GPU(0)
	input, output := g.Holding([]byte{1, 0x80, 0x7F, 0xFF}), g.Memory(cu.DeviceMemory, 4)
	for _, c := range []struct {
		change func() error
		want   []byte
	}{
		{func() error { return nil }, []byte{1, 0, 0x7F, 0}},
		{func() error { return g.Set(g.Stream, output, 9, 1) }, []byte{1, 0, 0x7F, 0}},
		{func() error { return g.Upload(g.Stream, input+1, []byte{2}) }, []byte{1, 2, 0x7F, 0}},
		{func() error { return g.Set(g.Stream, input, 0x90000003, 1) }, []byte{3, 0, 0, 0}},
	} {
		b.OK(c.change())
		launchRelu(b, g.Stream, input, output, 4)
		if got := g.Read(output, 4); !bytes.Equal(got, c.want) {
			t.Errorf("got %v, want %v", got, c.want)
		}
	}
}

func TestAFillWaitsOnlyForAWorkloadThatFillsTheSMs(t *testing.T) {
	b := newBench(t, "gh200", "slow-mem:G0=0.01")
	g, other := b.GPU(0), b.GPU(0).AddStream()
	data, word := g.Memory(cu.DeviceMemory, 1<<30), g.Memory(cu.DeviceMemory, 4)
	g.Kernel(ptx.Variant{Entry: abi.FillKernel})
	for elements, waits := range map[int]bool{1 << 20: false, 1 << 29: true} {
		launchRelu(b, other, data, data+1<<29, elements)
		ended := g.Mark(other)
		g.Fill(word, 4, verify.Pattern{})
		if waited, err := g.Reached(ended); waited != waits || err != nil {
			t.Errorf("beside a pass over %d bytes, the fill waited: %v (%v)", elements, waited, err)
		}
		b.OK(g.Await(ended))
	}
}
