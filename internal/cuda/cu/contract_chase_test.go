package cu_test

import (
	"testing"
	"time"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/cuda/ptx"
)

func TestContractChase(t *testing.T) { chaseClauses.run(t) }

// chainOf returns memory whose links hold the words.
func chainOf(words ...uint64) []byte {
	memory := make([]uint64, len(words)*abi.LinkBytes/8)
	for i, word := range words {
		memory[i*abi.LinkBytes/8] = word
	}
	return abi.Cast[byte](memory)
}

// chaseOnce launches four blocks, and returns what they wrote.
func chaseOnce(r *rig, g *gpu, params abi.ChaseParams) abi.ChaseWalk {
	r.Helper()
	var view []byte
	params.Walk, view = g.Mapped(len(abi.Bytes(&abi.ChaseWalk{})))
	r.OK(g.Launch(g.Stream, g.Kernel(ptx.Variant{Entry: abi.ChaseKernel}), cu.Grid{Blocks: 4, Threads: 1}, abi.Bytes(&params)))
	r.OK(g.Finish(g.Stream))
	return abi.Cast[abi.ChaseWalk](view)[0]
}

// checksumOf is that of so many steps through words that repeat.
func checksumOf(steps int, words ...uint64) (checksum uint64) {
	for step := range steps {
		checksum = checksum*abi.ChaseFactor + words[step%len(words)]
	}
	return checksum
}

var chaseClauses = clauses{
	"a walk follows the links of device and host memory": func(r *rig, g *gpu) {
		const a, b, c, bursts = 0xA<<60 | 2, 0xB << 32, 0xC<<40 | 1, 999
		chain := chainOf(a, b, c)
		onHost, view := g.Mapped(len(chain))
		copy(view, chain)
		for _, address := range []cu.Ptr{g.Holding(chain), onHost} {
			walk := chaseOnce(r, g, abi.ChaseParams{Chain: address, Nanoseconds: uint64(time.Second), First: 1, Last: 2, Bursts: bursts, Block: 3})
			// The way is 1, 0, 2, and 8,000 steps are two more than whole rounds.
			if walk.Bursts != bursts || walk.End != 2 || walk.Checksum != checksumOf(8000, b, a, c) || walk.Took == 0 {
				r.Errorf("got %+v", walk)
			}
		}
	},
	"a link that leads out of the chain goes to its last": func(r *rig, g *gpu) {
		const wild = 0xFFFFFFFF
		walk := chaseOnce(r, g, abi.ChaseParams{Chain: g.Holding(chainOf(wild, 0)), Nanoseconds: uint64(time.Second), Last: 1})
		if walk.End != 0 || walk.Checksum != checksumOf(abi.ChaseBurst, wild, 0) || walk.Took != 0 {
			r.Errorf("got %+v", walk)
		}
	},
	"a walk ends at its deadline": func(r *rig, g *gpu) {
		const word, bursts = 7 << 32, 1 << 31
		walk := chaseOnce(r, g, abi.ChaseParams{Chain: g.Holding(chainOf(word)), Nanoseconds: uint64(time.Millisecond), Bursts: bursts})
		if walk.Bursts == bursts || walk.Checksum != checksumOf(int(walk.Bursts+1)*abi.ChaseBurst, word) {
			r.Errorf("got %+v", walk)
		}
	},
	"only the chosen block walks": func(r *rig, g *gpu) {
		if walk := chaseOnce(r, g, abi.ChaseParams{Chain: g.Holding(chainOf(1 << 32)), Block: 4}); walk != (abi.ChaseWalk{}) {
			r.Errorf("got %+v", walk)
		}
	},
}
