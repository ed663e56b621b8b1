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

// enablePeers enables peer access for those pairs of GPUs that have it, and returns the pairs that turn out not to.
func (e *Engine) enablePeers(pairs [][2]int) (denied []lockstep.Denial, err error) {
	done := map[[2]int]bool{}
	for _, pair := range pairs {
		from, to := pair[0], pair[1]
		if from == to || !e.topology.GPUs[from].Peers[to] || done[pair] {
			continue
		}
		done[pair] = true
		err := e.gpus.EnablePeer(from, to)
		if code, _ := errors.AsType[cu.Code](err); slices.Contains(denials, code) {
			lockstep.Separate(&e.topology, 0, from, to)
			denied = append(denied, lockstep.Denial{GPUs: pair, Reason: code.Error(), AtLimit: code == cu.ErrTooManyPeers})
		} else if err != nil {
			return denied, err
		}
	}
	return denied, nil
}

// noteDenials takes in the pairs that the ranks found to have no peer access as they set up,
// and refuses the test if it cannot do without them.
func (c *coordinator) noteDenials() error {
	e, p, anyDenied := c.engine, c.plan, false
	for _, each := range c.participants {
		for _, d := range each.answer.Denials {
			a, b := min(d.GPUs[0], d.GPUs[1]), max(d.GPUs[0], d.GPUs[1])
			if a < 0 || a == b || b >= len(e.topology.Rank(each.rank).GPUs) {
				return fmt.Errorf("rank %d has no pair of GPUs %d and %d", each.rank, a, b)
			}
			anyDenied = true
			lockstep.Separate(&e.topology, each.rank, a, b)
			pair := [2]transfer.Mem{{Rank: each.rank, Kind: transfer.Device, Index: a}, {Rank: each.rank, Kind: transfer.Device, Index: b}}
			if !d.AtLimit {
				p.noPeer = append(p.noPeer, pair)
			}
			p.warn(fmt.Sprintf("the driver advertises peer access between %s and %s, but would not enable it, so they go on without: %s",
				p.notation.Mem(pair[0]), p.notation.Mem(pair[1]), d.Reason))
		}
	}
	if !anyDenied {
		return nil
	}
	for _, t := range p.transfers {
		if refusal := e.refusal(p, t, nil); refusal != nil {
			return refusal
		}
	}
	return nil
}
