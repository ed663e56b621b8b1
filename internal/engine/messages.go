package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/go-transferbench/transferbench/internal/engine/lockstep"
	"github.com/go-transferbench/transferbench/transfer"
)

// Ranks trust what they are told. These checks only see to it that a message which
// makes no sense fails its test, where it would otherwise crash the rank that acts on it.

// checkShare holds the share that rank 0 sent to this rank's machine.
func (e *Engine) checkShare(step *lockstep.Step) error {
	if e.rank == 0 {
		return nil
	}
	options, err := withDefaults(*step.Options)
	step.Options = &options
	if step.Samples < 0 || step.Samples > maxSamples || len(step.Transfers) == 0 {
		err = errors.New("it has no transfers, or its count of samples is out of range")
	}
	for i := 0; err == nil && i < len(step.Transfers); i++ {
		c := checker{&e.topology, transfer.OneRank, newRoute(seenFrom(e.rank, step.Transfers[i]), &options), &options}
		if reason := c.ownPart(); reason != "" {
			err = errors.New(reason)
		} else if c.searches() && step.Operation == lockstep.SetUp {
			err = errors.New("a transfer has no sub-executors")
		}
	}
	if err != nil {
		return fmt.Errorf("rank 0 sent a test that does not fit this rank: %w", err)
	}
	return nil
}

// seenFrom numbers the ranks of a route so that one of them is rank 0, as it is in its own topology.
func seenFrom(rank int, r lockstep.Assignment) lockstep.Assignment {
	shift := func(src *[]transfer.Mem, exe *transfer.Exe, dst *[]transfer.Mem) {
		exe.Rank -= rank
		for _, list := range []*[]transfer.Mem{src, dst} {
			*list = slices.Clone(*list)
			for i := range *list {
				(*list)[i].Rank -= rank
			}
		}
	}
	if shift(&r.Src, &r.Exe, &r.Dst); r.Pong != nil {
		pong := *r.Pong
		shift(&pong.Src, &pong.Exe, &pong.Dst)
		r.Pong = &pong
	}
	return r
}

// ownPart is as much of refusal as can be judged without the machines of other ranks.
func (c checker) ownPart() string {
	if c.pingPong() && !c.Background && !c.computes() {
		if refusal := c.pingPongRefusal(); refusal != nil {
			return refusal.Reason
		}
		return ""
	}
	for _, m := range c.ends() {
		if m.Rank == 0 && c.exists(m) != "" {
			return c.exists(m)
		}
	}
	switch {
	case c.Exe.Rank == 0 && c.executor() != "":
		return c.executor()
	case c.computes() && !c.pingPong() && len(c.Src) == len(c.Work.Operands().Inputs) && len(c.Dst) == 1:
		return ""
	case c.computes() || c.Background:
		return "a workload lacks a part"
	}
	if _, reason := c.shape(); reason != "" {
		return reason
	}
	for end, m := range c.ends() {
		switch {
		case c.networked() && m.Rank == 0 && (c.Adapters[end] < 0 || c.Adapters[end] >= len(c.run.Adapters(c.runs))):
			return fmt.Sprintf("there is no adapter %d", c.Adapters[end])
		case c.networked() && !slices.ContainsFunc(c.ends(), func(m transfer.Mem) bool { return m.Rank == c.Exe.Rank }),
			!c.networked() && m.Rank != c.Exe.Rank && (c.runs == transfer.CPU || allocatedAs[m.Kind] != transfer.Device):
			return "an executor cannot reach its memory"
		}
	}
	return cmp.Or(c.subExecutors(), c.size())
}

// fits reports whether an offer has an entry for each end of a route, where it needs any.
func (r *route) fits(offer lockstep.Handles) bool {
	ends := 0
	if r.networked() || len(r.ranks()) > 1 {
		ends = len(r.Src) + len(r.Dst)
	}
	return len(offer.Buffers) == ends && len(offer.Checksums) == ends
}

// checkAnswer holds an answer to the routes of the rank that gave it. One that comes with an error may be empty.
func checkAnswer(routes []lockstep.Assignment, step lockstep.Step, answer *lockstep.Answer, failed bool) error {
	whole := func(have int, due bool) bool { return have == len(routes) || have == 0 && (failed || !due) }
	sound := whole(len(answer.Handles), step.Operation == lockstep.SetUp) &&
		whole(len(answer.Transfers), step.Operation == lockstep.Describe || step.Operation == lockstep.End && !step.Failed)
	for i := 0; sound && i < len(answer.Handles); i++ {
		sound = (&route{Assignment: routes[i], runs: routes[i].Exe.Kind}).fits(answer.Handles[i])
	}
	if sound {
		return nil
	}
	*answer = lockstep.Answer{}
	return errors.New("its answer does not match its share of the test")
}
