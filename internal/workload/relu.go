package workload

import (
	"fmt"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/cuda/ptx"
	"github.com/go-transferbench/transferbench/transfer"
)

// Relu is out[i] = max(in[i], 0) on int8.
type Relu struct {
	Elements int64
	// ThreadBytes is 4, 8 or 16, and BlockThreads a multiple of 32. A CPU ignores both.
	ThreadBytes, BlockThreads int
}

func (r Relu) Describe() Description {
	d := Description{Name: "relu", Unit: "GB", Parameters: []Parameter{{"elements", r.Elements}}}
	if r.ThreadBytes != 0 || r.BlockThreads != 0 {
		d.Parameters = append(d.Parameters, Parameter{"thread_bytes", r.ThreadBytes}, Parameter{"block_threads", r.BlockThreads})
	}
	if r.Refusal(nil) == "" {
		d.Bytes = 2 * r.Elements
		d.Amount = float64(d.Bytes) / 1e9
	}
	return d
}

func (r Relu) Refusal(gpu *transfer.GPU) string {
	switch refusal := outside("the number of elements", r.Elements, maxOperandBytes); {
	case refusal != "" || gpu == nil:
		return refusal
	case r.ThreadBytes != 4 && r.ThreadBytes != 8 && r.ThreadBytes != 16:
		return fmt.Sprintf("a thread takes 4, 8 or 16 bytes, not %d", r.ThreadBytes)
	case r.BlockThreads < 32 || r.BlockThreads > 1024 || r.BlockThreads%32 != 0:
		return fmt.Sprintf("a block has a multiple of 32 threads, from 32 to 1024, not %d", r.BlockThreads)
	}
	return ""
}

func (r Relu) Operands() Operands {
	bytes := wholeWords(r.Elements)
	return Operands{Inputs: []Input{{Bytes: bytes}}, OutputBytes: bytes}
}

func (r Relu) OnGPU(gpu *GPU, inputs []cu.Ptr, output cu.Ptr) (Pass, error) {
	loads := ptx.Streaming
	if 2*r.Elements <= gpu.CacheBytes {
		// The next pass finds the input in the cache.
		loads = ptx.Plain
	}
	return r.tuned(gpu, inputs[0], output, loads, ptx.Streaming)
}

func (r Relu) tuned(gpu *GPU, input, output cu.Ptr, loads, stores ptx.Access) (Pass, error) {
	params := abi.ReluParams{Input: input, Output: output, Elements: uint64(r.Elements)}
	return gpu.oneLaunch(
		ptx.Variant{Entry: fmt.Sprintf("%s_w%d", abi.ReluKernel, r.ThreadBytes/4), Loads: loads, Stores: stores},
		cu.Grid{Blocks: ceilDiv(int(r.Elements), r.BlockThreads*r.ThreadBytes), Threads: r.BlockThreads},
		abi.Bytes(&params), fmt.Sprintf("%d bytes a thread", r.ThreadBytes))
}
