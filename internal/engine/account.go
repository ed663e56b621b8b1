package engine

import (
	"github.com/go-transferbench/transferbench/internal/engine/lockstep"
	"github.com/go-transferbench/transferbench/transfer"
)

// account says what this rank saw of its share. Rank 0 strikes out the timings that other ranks' findings spoil.
func (s *share) account() (answer lockstep.Answer) {
	iterations := s.samples.iterations
	for i := range s.runners {
		r, times := &s.runners[i], &s.samples.transfers[i]
		each := transfer.TransferResult{Mismatch: s.validator.mismatches[i], Stuck: r.stuck, Broken: r.broken, Buffers: r.describeBuffers()}
		if r.Background {
			load := r.describeLoad()
			load.Mismatch = each.Mismatch
			answer.Loads = append(answer.Loads, load)
		} else if r.here {
			each.Staged, each.Cached, each.Method, each.CPUs = r.staged(&s.engine.topology), r.cached, r.method, s.cpusUsed(r)
			each.Validated, each.Queued = s.validator.blindSpot(i) == "", 2*times.queued > iterations
			each.Timing, each.Start = times.timing(r.Bytes), times.delay/float64(max(iterations, 1))
		}
		answer.Transfers = append(answer.Transfers, each)
	}
	for _, executor := range s.samples.executors {
		each, bytes := transfer.ExecutorResult{Exe: executor.exe}, int64(0)
		for _, i := range executor.transfers {
			bytes += s.routes[i].Bytes
		}
		if bytes > 0 {
			each.Timing = executor.timing(bytes)
		}
		answer.Executors = append(answer.Executors, each)
	}
	s.addWarnings()
	answer.Warnings = s.warnings
	return answer
}

func (s *share) addWarnings() {
	if s.work != nil {
		for _, warning := range s.work.Warnings() {
			s.warn("%s", warning)
		}
	}
	if s.firstIssuer > 0 && s.crew != nil && s.crew.Crowded() != "" {
		s.warn("%s", s.crew.Crowded())
	}
	for i, r := range s.routes {
		if 2*s.samples.transfers[i].late > s.samples.iterations {
			s.warn("transfers of %s waited for others instead of running alongside them, so they are timed from the common start", unranked(r.executor()))
		}
		if r.here && r.Contended {
			s.warn("another rank executes on the same GPU or CPUs, so transfers take turns, and are timed by the host from the common start")
		}
		if reason := s.validator.blindSpot(i); r.here && reason != "" {
			s.warn("%s, so wrong data could pass: such transfers are marked as not validated", reason)
		}
		for _, b := range r.buffers {
			if b.here && b.unverified != "" {
				s.warn("the placement of %s is unverified: %s", transfer.Mem{Kind: b.mem.Kind, Index: b.mem.Index}, b.unverified)
			}
		}
	}
}

// unranked is an executor as a warning names it. Rank 0 adds the ranks that gave the warning.
func unranked(exe transfer.Exe) transfer.Exe {
	exe.Rank = 0
	return exe
}

func (r *route) describeBuffers() []transfer.Buffer {
	described := make([]transfer.Buffer, len(r.buffers))
	for i, b := range r.buffers {
		described[i] = transfer.Buffer{Mem: b.mem, At: b.at, Unread: r.writeOnly && i < len(r.Src), Missed: b.missed, Node: b.want.node}
		if b.here {
			described[i].Address, described[i].Verified = b.data(), b.node != noNode && b.unverified == ""
		}
	}
	return described
}
