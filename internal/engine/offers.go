package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/engine/lockstep"
)

// offers returns what the other ranks of each route need to know of its buffers here.
func (s *share) offers() []lockstep.Handles {
	offers := make([]lockstep.Handles, len(s.routes))
	for i, r := range s.routes {
		if !r.networked() && len(r.ranks()) == 1 {
			continue
		}
		offer := lockstep.Handles{Buffers: make([][]byte, len(r.buffers)), Checksums: make([]uint64, len(r.buffers))}
		copy(offer.Checksums, s.validator.expected[i].checksums)
		for end, b := range r.buffers {
			if b.here && r.networked() {
				offer.Buffers[end] = b.traffic.Endpoint(b.end)
			} else if b.here {
				offer.Buffers[end] = b.handle
			}
		}
		offers[i] = offer
	}
	return offers
}

// accept takes up the offers of all ranks: it maps their GPU memory, and connects to their adapters.
func (s *share) accept(ctx context.Context, offers []lockstep.Handles) error {
	if len(offers) != len(s.routes) {
		return fmt.Errorf("%d offers came for %d transfers", len(offers), len(s.routes))
	}
	for i, r := range s.routes {
		if !r.fits(offers[i]) {
			return fmt.Errorf("the offers for %s do not match its ends", s.name(r))
		}
		copy(s.validator.expected[i].checksums, offers[i].Checksums)
		for end, b := range r.buffers {
			if r.here && !b.here && !r.networked() {
				if err := s.engine.borrow(r, b, offers[i].Buffers[end]); err != nil {
					return fmt.Errorf("%s cannot use %s: %w", s.notation.Exe(r.Exe), s.notation.Mem(b.mem), err)
				}
			}
		}
	}
	return s.connectTraffic(ctx, offers)
}

// borrow maps another rank's buffer for the GPU that executes a route.
func (e *Engine) borrow(r *route, b *buffer, handle []byte) error {
	sharer, err := e.sharer(r.Exe.Index)
	if err != nil {
		return err
	}
	address, err := sharer.Import(b.want.reach, handle, b.want.bytes)
	if err == nil {
		b.allocation = &allocation{request: b.want, address: address, free: func() error { return sharer.Release(address) }}
	}
	return err
}

func (s *share) releaseImports() (first error) {
	for _, r := range s.routes {
		for _, b := range r.buffers {
			if !b.here && b.allocation != nil {
				first = cmp.Or(first, s.blame(r, b.free()))
			}
		}
	}
	return first
}

func (e *Engine) sharer(gpu int) (cu.Exporter, error) {
	context, err := e.context(gpu)
	if err != nil {
		return nil, err
	}
	sharer, ok := context.(cu.Exporter)
	if !ok {
		return nil, errors.New("this driver cannot share GPU memory")
	}
	return sharer, nil
}
