package engine

import (
	"cmp"
	"context"
	"fmt"
	"math/bits"
	"slices"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/schedule"
	"github.com/go-transferbench/transferbench/internal/engine/lockstep"
	"github.com/go-transferbench/transferbench/internal/limits"
	"github.com/go-transferbench/transferbench/internal/verify"
	"github.com/go-transferbench/transferbench/transfer"
)

// sourceBytes is what a half reads of its source.
const sourceBytes = 4

func (r *route) pingPong() bool { return r.Pong != nil }

// newHalves returns the two halves of a ping-pong, each as a route of its own.
func newHalves(t transfer.Transfer) []*route {
	half := func(src []transfer.Mem, exe transfer.Exe, dst []transfer.Mem) *route {
		return &route{Assignment: lockstep.Assignment{Transfer: transfer.Transfer{Src: src, Exe: exe, Dst: dst}}, runs: exe.Kind, half: true}
	}
	return []*route{half(t.Src, t.Exe, t.Dst), half(t.Pong.Src, t.Pong.Exe, t.Pong.Dst)}
}

// pingPongRefusal is refusal for a ping-pong.
func (c checker) pingPongRefusal() *transfer.Refusal {
	sides := [2]checker{c, c}
	for i := range sides {
		sides[i].route = c.halves[i]
	}
	for _, rule := range []func(own, partner checker) (transfer.Part, string){checker.halfExists, checker.halfReaches} {
		for i, own := range sides {
			if part, reason := rule(own, sides[1-i]); reason != "" {
				return &transfer.Refusal{Part: part, Pong: i == 1, Reason: reason}
			}
		}
	}
	if laps := c.Pong.Laps; laps < 1 || laps > limits.MaxLaps/c.options.SubIterations {
		return &transfer.Refusal{Reason: fmt.Sprintf(
			"there are %d laps, but with all sub-iterations there must be from 1 to %d", laps, limits.MaxLaps)}
	}
	return nil
}

func (c checker) halfExists(checker) (transfer.Part, string) {
	switch {
	case c.Exe.Kind != transfer.Kernel:
		return transfer.PartExecutor, fmt.Sprintf("each half of a ping-pong needs a kernel (executor G), not executor %c", c.Exe.Kind)
	case c.executor() != "":
		return transfer.PartExecutor, c.executor()
	case len(c.Src) > 1:
		return transfer.PartSource, "a half of a ping-pong takes one source, or N for none"
	case len(c.Src) == 1 && c.exists(c.Src[0]) != "":
		return transfer.PartSource, c.exists(c.Src[0])
	case len(c.Dst) != 1:
		return transfer.PartDestination, "a half of a ping-pong needs one destination, for the flag that its partner polls"
	}
	return transfer.PartDestination, c.exists(c.Dst[0])
}

// halfReaches checks that a half can read its source and write its flag, and that its partner can poll that.
func (c checker) halfReaches(partner checker) (transfer.Part, string) {
	if partner.Exe.Rank != c.Exe.Rank {
		return transfer.PartExecutor, c.reachesRank(transfer.Mem{Rank: partner.Exe.Rank})
	}
	if c.Dst[0].Rank != c.Exe.Rank {
		return transfer.PartDestination, c.reachesRank(c.Dst[0])
	}
	if len(c.Src) == 1 && c.reaches(c.Src[0], true) != "" {
		return transfer.PartSource, c.reaches(c.Src[0], true)
	}
	flag := c.Dst[0]
	if flag.Kind == transfer.Managed && c.Exe.Index != partner.Exe.Index {
		return transfer.PartDestination, "a flag in managed memory would migrate between the two GPUs, so a lap would time page faults; use memory G or C"
	}
	for _, user := range []checker{c, partner} {
		if allocatedAs[flag.Kind] == transfer.Device && !user.isPeer(flag.Index) {
			return transfer.PartDestination, fmt.Sprintf("GPU %d has no peer access to %s; flags in host memory (C) need none", user.Exe.Index, c.names.Mem(flag))
		}
	}
	return transfer.PartDestination, cmp.Or(c.reaches(flag, true), partner.reaches(flag, true))
}

// placeHalves gives each half its buffers, and the ping-pong the sources of both and then their flags.
func (e *Engine) placeHalves(l *layout, r *route) {
	flagBytes := (l.options.PingPong.FlagBytes + abi.FlagBytes - 1) / abi.FlagBytes * abi.FlagBytes
	for _, half := range r.halves {
		for _, m := range half.Src {
			half.buffers = append(half.buffers, e.place(l, half, m, 0, sourceBytes))
		}
		half.buffers = append(half.buffers, e.place(l, half, half.Dst[0], 0, flagBytes))
	}
	ping, pong := r.halves[0], r.halves[1]
	r.buffers = slices.Concat(ping.sources(), pong.sources(), ping.destinations(), pong.destinations())
}

func (r *route) pingPongJob() schedule.Job {
	var jobs [2]schedule.Job
	for i, half := range r.halves {
		jobs[i] = half.gpuJob()
		for _, b := range half.sources() {
			jobs[i].SrcWord = b.firstWord
		}
	}
	job := jobs[0]
	job.Pong, job.Laps, job.Bytes = &jobs[1], r.Pong.Laps, r.destinations()[0].bytes
	return job
}

// clearFlags fills the flags of every ping-pong with zeros, which tell one that never came from a wrong one.
func (v *validator) clearFlags(ctx context.Context) error {
	set, zeros := &scanSet{engine: v.engine}, verify.Pattern{Count: 1, Overlay: verify.Repeat([]byte{0})}
	defer set.close()
	for i, r := range v.routes {
		for _, half := range r.halves {
			flags := half.destinations()[0]
			set.add(region{i, flags, &verify.Scan{Address: flags.data(), Bytes: flags.bytes, Pattern: zeros, Action: verify.Write}, false})
		}
	}
	return set.run(ctx, nothing)
}

// checkFlags accounts for the flags that were given up on in the last iteration:
// one that held a wrong value is a mismatch, and one that never came is stuck.
func (s *share) checkFlags() error {
	var stuck []string
	for i := range s.runners {
		r := &s.runners[i]
		miss := r.outcome.Miss
		if miss == nil {
			continue
		}
		writer, reader := r.halves[0], r.halves[1]
		if miss.Pong {
			writer, reader = reader, writer
		}
		writer.destinations()[0].missed = true
		if r.stuck = !miss.Wrong; r.stuck {
			stuck = append(stuck, fmt.Sprintf("in %s, %s gave up waiting for the flag of %s in lap %d",
				s.name(r.route), s.notation.Exe(reader.Exe), s.notation.Exe(writer.Exe), miss.Lap))
		} else if s.validator.mismatches[i] == nil {
			s.validator.mismatches[i] = wrongFlag(writer.Dst[0], miss)
		}
	}
	if len(stuck) > 0 {
		return fmt.Errorf("%w: %s", transfer.ErrStuck, listed(stuck))
	}
	return nil
}

func wrongFlag(flag transfer.Mem, miss *schedule.Miss) *transfer.Mismatch {
	m := &transfer.Mismatch{Mem: flag, Damage: transfer.Misplaced, Offset: miss.Offset, Want: miss.Want, Got: miss.Got, Words: 1}
	differ := miss.Want ^ miss.Got
	if bits.OnesCount64(differ) <= 2 {
		m.Damage = transfer.BitFlipped
	}
	if uint32(differ) != 0 && differ>>32 != 0 {
		m.Words = 2
	}
	return m
}

// onlyPingPongsLeft reports whether every other transfer has finished.
func (r *race) onlyPingPongsLeft() bool {
	for i := range r.runners {
		if each := &r.runners[i]; !each.pingPong() && !r.finished(each) {
			return false
		}
	}
	return true
}

// outlasts reports whether many of a ping-pong's laps came after the other transfers had ended.
func outlasts(each transfer.TransferResult, others transfer.Timing) bool {
	const margin = 1.1
	return each.Transfer.Pong != nil && others.Measured() && each.Mean*float64(each.Transfer.Pong.Laps) > margin*others.Mean
}
