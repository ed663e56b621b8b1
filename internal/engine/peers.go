package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/engine/lockstep"
	"github.com/go-transferbench/transferbench/transfer"
)

// denials are the ways in which a sound GPU refuses a peer that it has advertised.
var denials = []cu.Code{cu.ErrInvalidDevice, cu.ErrMapFailed, cu.ErrPeerUnsupported, cu.ErrTooManyPeers, cu.ErrNotPermitted, cu.ErrNotSupported}

// connect enables peer access among the GPUs that each transfer involves, where they have it.
// It returns the pairs that turn out not to.
func (e *Engine) connect(l *layout) (denied []lockstep.Denial, err error) {
	done := map[[2]int]bool{}
	for _, r := range l.routes {
		for _, pair := range r.peerPairs() {
			if from, to := pair[0], pair[1]; from != to && e.topology.GPUs[from].Peers[to] && !done[pair] {
				done[pair] = true
				err := e.enablePeer(from, to)
				if code, _ := errors.AsType[cu.Code](err); slices.Contains(denials, code) {
					lockstep.Separate(&e.topology, 0, from, to)
					denied = append(denied, lockstep.Denial{GPUs: pair, Reason: code.Error(), AtLimit: code == cu.ErrTooManyPeers})
				} else if err != nil {
					return denied, err
				}
			}
		}
	}
	return denied, nil
}

// noteDenials takes in the pairs that the ranks found to have no peer access as they set up,
// and refuses the test if it cannot do without them.
func (p *party) noteDenials() error {
	e, denied := p.engine, false
	for _, g := range p.guests {
		for _, d := range g.answer.Denials {
			a, b := min(d.GPUs[0], d.GPUs[1]), max(d.GPUs[0], d.GPUs[1])
			if a < 0 || a == b || b >= len(e.topology.Rank(g.rank).GPUs) {
				return fmt.Errorf("rank %d has no pair of GPUs %d and %d", g.rank, a, b)
			}
			lockstep.Separate(&e.topology, g.rank, a, b)
			pair := [2]transfer.Mem{{Rank: g.rank, Kind: transfer.Device, Index: a}, {Rank: g.rank, Kind: transfer.Device, Index: b}}
			if denied = true; !d.AtLimit {
				p.noPeer = append(p.noPeer, pair)
			}
			p.warn("the driver advertises peer access between %s and %s, but would not enable it, so they go on without: %s",
				p.notation.Mem(pair[0]), p.notation.Mem(pair[1]), d.Reason)
		}
	}
	for _, r := range p.routes {
		if !denied || r.computes() {
			continue
		}
		if refusal := (checker{&e.topology, p.notation, r, &p.options}).refusal(); refusal != nil {
			refusal.Transfer = r.Position
			return refusal
		}
	}
	return nil
}

// peerPairs lists each GPU that may have to reach the memory of a GPU, with that one.
func (r *route) peerPairs() (pairs [][2]int) {
	reach := func(from int, buffers []*buffer) {
		for _, b := range buffers {
			if b.here && b.want.kind == transfer.Device {
				pairs = append(pairs, [2]int{from, b.mem.Index})
			}
		}
	}
	switch {
	case !r.here || !r.onGPU():
	case r.pingPong():
		for _, half := range r.halves {
			reach(half.Exe.Index, slices.Concat(half.sources(), r.destinations()))
		}
	default:
		reach(r.Exe.Index, r.used())
	}
	if r.copies() {
		// A kernel reaches out from its own GPU. The driver may start a copy from either end.
		for _, pair := range pairs {
			pairs = append(pairs, [2]int{pair[1], pair[0]})
			reach(pair[1], r.used())
		}
	}
	return pairs
}

func (e *Engine) enablePeer(from, to int) error {
	device, err := e.gpus.Device(from)
	if err != nil {
		return err
	}
	peer, err := e.gpus.Device(to)
	if err != nil {
		return err
	}
	return device.EnablePeer(peer)
}

// staged reports whether a copy between GPUs has to go through host memory.
func (r *route) staged(t *transfer.Topology) bool {
	if !r.copies() || !r.reads() || r.buffers[0].want.kind != transfer.Device || !r.buffers[0].here {
		return false
	}
	peers := t.GPUs[r.Src[0].Index].Peers
	return slices.ContainsFunc(r.destinations(), func(b *buffer) bool { return b.here && b.want.kind == transfer.Device && !peers[b.mem.Index] })
}
