package engine

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/go-transferbench/transferbench/internal/cuda/schedule"
	"github.com/go-transferbench/transferbench/internal/engine/lockstep"
	"github.com/go-transferbench/transferbench/internal/nic"
	"github.com/go-transferbench/transferbench/internal/partition"
	"github.com/go-transferbench/transferbench/transfer"
)

// The two ends of a networked route, as positions among its buffers and its adapters.
const sourceEnd, destinationEnd = 0, 1

func (r *route) networked() bool { return r.runs.Networked() }

// activeEnd returns the end that is the executor's: the source for a write, the destination for a read.
func (r *route) activeEnd() int {
	if r.Exe.Rank == r.Src[0].Rank {
		return sourceEnd
	}
	return destinationEnd
}

// traffic is this rank's ends on one transport.
type traffic struct {
	nic.Traffic
	// partners has, for each end, its route and the other end of that.
	partners []struct{ route, end int }
	// began is when it was started, and origins is scratch space for the first start on each adapter.
	began   time.Duration
	origins []time.Duration
}

// openTraffic opens this rank's ends of executors I, N and E. RDMA comes first, because
// it moves on only while it is waited for.
func (r *race) openTraffic() error {
	e := r.engine
	for _, kind := range []transfer.ExeKind{transfer.NIC, transfer.TCP} {
		t := &traffic{origins: make([]time.Duration, len(e.topology.Adapters(kind)))}
		var ends []nic.End
		for i, rt := range r.routes {
			for end, b := range rt.buffers {
				if rt.runs == kind && b.here {
					b.traffic, b.end = t, len(ends)
					ends = append(ends, e.newEnd(rt, end, r.options.BlockBytes))
					t.partners = append(t.partners, struct{ route, end int }{i, 1 - end})
				}
			}
		}
		if len(ends) == 0 {
			continue
		}
		transport := e.rdma
		if kind == transfer.TCP {
			transport = e.tcp
		}
		var err error
		if t.Traffic, err = transport.Open(ends, r.options); err != nil {
			return err
		}
		r.traffic = append(r.traffic, t)
	}
	return nil
}

func (e *Engine) newEnd(r *route, end int, blockBytes int64) nic.End {
	b := r.buffers[end]
	own := nic.End{
		Adapter: r.Adapters[end], Source: end == sourceEnd, Active: end == r.activeEnd(),
		Address: b.data(), Bytes: r.Bytes, Slices: partition.Split(r.Bytes, blockBytes, r.SubExecutors),
	}
	if b.want.kind == transfer.Device {
		own.DMABuf = func() (int, uint64, error) {
			sharer, err := e.sharer(b.mem.Index)
			if err != nil {
				return -1, 0, err
			}
			fd, offset, err := sharer.DMABuf(b.data(), b.bytes)
			if err != nil {
				err = fmt.Errorf("GPU %d: %w", b.mem.Index, err)
			}
			return fd, offset, err
		}
	}
	return own
}

func (r *race) connectTraffic(ctx context.Context, offers []lockstep.Handles) error {
	for _, t := range r.traffic {
		cards := make([][]byte, len(t.partners))
		for end, partner := range t.partners {
			cards[end] = offers[partner.route].Buffers[partner.end]
		}
		if err := t.Connect(ctx, cards); err != nil {
			return err
		}
	}
	return nil
}

func (r *race) closeTraffic() (first error) {
	for _, t := range r.traffic {
		first = cmp.Or(first, t.Close())
	}
	return first
}

// progress sums up the ends of a networked route that are on this rank.
func (r *route) progress() nic.Outcome {
	all := nic.Outcome{Done: true}
	for _, b := range r.buffers {
		if b.here {
			end := b.traffic.Outcome(b.end)
			all.Done, all.Moved, all.Err = all.Done && end.Done, all.Moved+end.Moved, cmp.Or(all.Err, end.Err)
		}
	}
	return all
}

// active returns the executor's own end of a networked route that it runs here.
func (r *route) active() (*traffic, nic.Outcome) {
	b := r.buffers[r.activeEnd()]
	return b.traffic, b.traffic.Outcome(b.end)
}

// collectTraffic gives each networked transfer an outcome, timed from the first start on its adapter.
func (r *race) collectTraffic() error {
	for _, t := range r.traffic {
		for adapter := range t.origins {
			t.origins[adapter] = math.MaxInt64
		}
	}
	var broken []string
	for i := range r.runners {
		each := &r.runners[i]
		if !each.networked() {
			continue
		}
		if err := each.progress().Err; err != nil {
			each.stuck, each.broken = true, err.Error()
			broken = append(broken, fmt.Sprintf("%s: %s", r.name(each.route), err))
		} else if each.here {
			t, end := each.active()
			origin := &t.origins[each.executor().Index]
			*origin = min(*origin, end.Start)
		}
	}
	if len(broken) > 0 {
		return fmt.Errorf("%w: %w in %s", transfer.ErrStuck, transfer.ErrNetwork, listed(broken))
	}
	for i := range r.runners {
		if each := &r.runners[i]; each.networked() && each.here {
			t, end := each.active()
			origin := t.origins[each.executor().Index]
			ran := schedule.Interval{Start: (end.Start - origin).Seconds(), Stop: (end.Stop - origin).Seconds()}
			each.outcome = schedule.Outcome{Own: ran, Launch: ran}
		}
	}
	return nil
}
