package sim

import (
	"time"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
)

// The time of one load, whatever the profile. That of host memory is an H200's, and the others are estimates.
const (
	localLatency  = 150 * time.Nanosecond
	peerLatency   = 750 * time.Nanosecond
	hostLatency   = 1197 * time.Nanosecond
	socketLatency = 130 * time.Nanosecond
)

func (g *gpu) latencyTo(home *place) time.Duration {
	switch {
	case home.gpu == g:
		return localLatency
	case home.gpu != nil:
		return peerLatency
	case home.node.Socket != g.node.Socket:
		return hostLatency + socketLatency
	}
	return hostLatency
}

func runChase(l launch, params abi.ChaseParams, done func()) error {
	if int(params.Block) >= l.grid.Blocks {
		l.occupy(0, done)
		return nil
	}
	l.m.clock.After(launchDelay, l.attempt(func() error {
		chain, err := l.touch(params.Chain, (int64(params.Last)+1)*abi.LinkBytes, 8)
		if err != nil {
			return err
		}
		s := l.m.ship(route{exe: &l.gpu.place, by: loadsAndStores, src: []view{chain}})
		if s.hangs() {
			return nil
		}
		burst := time.Duration(float64(abi.ChaseBurst*l.gpu.latencyTo(chain.home)) * s.stretch)
		walk := s.walk(params, uint64(burst))
		walk.SM = params.Block % uint32(l.gpu.model.SMs)
		l.m.clock.After(burst+time.Duration(walk.Took), l.attempt(func() error {
			if chain.freed {
				return errFreed
			}
			result, err := array[abi.ChaseWalk](l.primary, params.Walk, 1, 8)
			if err != nil {
				return err
			}
			result[0] = walk
			done()
			return nil
		}))
		return nil
	}))
	return nil
}

// walk follows the chain that is the shipment's source, in bursts of so many nanoseconds.
func (s *shipment) walk(params abi.ChaseParams, burst uint64) abi.ChaseWalk {
	chain, walk := s.src[0], abi.ChaseWalk{End: params.First}
	for ; ; walk.Bursts++ {
		for range abi.ChaseBurst {
			word := abi.Cast[uint64](chain.plus(int64(min(walk.End, params.Last)) * abi.LinkBytes).whole(8))[0]
			if s.fates[0]&drop != 0 {
				word = 0
			} else if s.corrupts(0, chain) {
				word ^= flippedBit
			}
			walk.Checksum, walk.End = walk.Checksum*abi.ChaseFactor+word, uint32(word)
		}
		walk.Took = uint64(walk.Bursts) * burst
		if walk.Bursts == params.Bursts || walk.Took+burst > params.Nanoseconds {
			return walk
		}
	}
}
