package workload

import (
	"fmt"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/cuda/ptx"
)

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
