package sim

import (
	"cmp"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
)

func reluKernel(variant string) (kernel, bool) {
	words, known := map[string]uint64{"w1": 1, "w2": 2, "w4": 4}[variant]
	return kernelOf(func(l launch, params abi.ReluParams, done func()) error {
		return runRelu(l, params, words*wordBytes, done)
	}), known
}

func runRelu(l launch, params abi.ReluParams, accessBytes uint64, done func()) error {
	input, inputErr := l.operand(params.Input, 1, accessBytes, params.Elements)
	output, outputErr := l.operand(params.Output, 1, accessBytes, params.Elements)
	tile := uint64(l.grid.Threads) * accessBytes
	if err := cmp.Or(inputErr, outputErr, l.expect(ceilDiv(params.Elements, tile))); err != nil {
		return err
	}
	p := &pass{launch: l, inputs: []operand{input}, outputs: []operand{output}}
	p.finish = p.computing(params, p.inputs, 1, func(i int64) uint32 { return uint32(max(int32(input.bits(i)), 0)) })
	p.run(done)
	return nil
}
