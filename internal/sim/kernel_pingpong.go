package sim

import (
	"slices"
	"time"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/sim/timeline"
)

// Estimates. They rank near before far, describe no machine, and take no account of other traffic.
const (
	// flagAccess is a load or a store at its memory, and the others one way over a link.
	flagAccess     = 250 * time.Nanosecond
	nvlinkCrossing = 500 * time.Nanosecond
	pcieCrossing   = 700 * time.Nanosecond
	socketCrossing = 200 * time.Nanosecond
)

// A player is a half of a ping-pong that has its place on an SM.
type player struct {
	launch
	abi.PingPongHalf
	params abi.PingPongParams
	// src is empty without a source.
	src     []view
	out, in view
	// end reports its score. stopWaiting keeps it from giving up on a partner that has yet to come.
	end         func(abi.PingPongResult)
	stopWaiting func()
}

func runPingPong(l launch, params abi.PingPongParams, done func()) error {
	halves, err := array[abi.PingPongHalf](l.primary, params.Halves, l.grid.Blocks, 8)
	if err != nil {
		return err
	}
	scores, err := array[abi.PingPongResult](l.primary, params.Results, l.grid.Blocks, 8)
	if err != nil {
		return err
	}
	needs, running := l.gpu.block(l.function, l.grid), len(halves)
	players, seats := make([]player, len(halves)), make([]block, len(halves))
	for i, half := range halves {
		p, seat := &players[i], &seats[i]
		*p = player{launch: l, PingPongHalf: half, params: params}
		if err := p.findBuffers(); err != nil {
			return err
		}
		p.end = func(score abi.PingPongResult) {
			score.Ended = 1
			scores[i] = score
			seat.sm.add(needs, 1)
			l.dispatch()
			if running--; running == 0 {
				done()
			}
		}
	}
	state, err := array[abi.Gate](l.primary, params.Gate.Gate, 1, wordBytes)
	if err != nil {
		return err
	}
	play := l.ifSound(func() {
		open := (&gate{memory: &state[0], ticket: params.Gate.Ticket}).open()
		for i := range players {
			if open {
				players[i].begin()
			} else {
				players[i].end(abi.PingPongResult{})
			}
		}
	})
	placed := 0
	l.enter(func() bool {
		for ; placed < len(seats); placed++ {
			if !l.seat(&seats[placed], needs) {
				return false
			}
		}
		l.attempt(func() error { return runGate(l, params.Gate, play) })()
		return true
	})
	return nil
}

func (p *player) findBuffers() (err error) {
	if p.Stride%abi.FlagBytes != 0 || p.Bytes%abi.FlagBytes != 0 || p.Stride >= p.Bytes {
		return because(cu.ErrMisalignedAddress, "flags cannot lie %d bytes apart in a buffer of %d", p.Stride, p.Bytes)
	}
	if p.out, err = p.touch(p.Out, int64(p.Bytes), abi.FlagBytes); err != nil {
		return err
	}
	if p.in, err = p.touch(p.In, int64(p.Bytes), abi.FlagBytes); err != nil || p.Src == 0 {
		return err
	}
	p.src = make([]view, 1)
	p.src[0], err = p.touch(p.Src, wordBytes, wordBytes)
	return err
}

// begin plays with the partner if that is there, and otherwise waits for it.
func (p *player) begin() {
	m := p.m
	leave := func(who *player) { m.players = slices.DeleteFunc(m.players, func(q *player) bool { return q == who }) }
	at := slices.IndexFunc(m.players, func(q *player) bool { return q.Out == p.In && q.In == p.Out && q.Serves != p.Serves })
	if at < 0 {
		m.players = append(m.players, p)
		p.stopWaiting = m.clock.After(p.patience(), func() {
			leave(p)
			p.finish(0, abi.PingPongResult{Seen: *firstFlag(p.in)})
		})
		return
	}
	partner := m.players[at]
	leave(partner)
	partner.stopWaiting()
	if p.Serves != 0 {
		rally(p, partner)
	} else {
		rally(partner, p)
	}
}

// rally moves the flags of lap 0, which any fault strikes, and works out the time of the others.
func rally(ping, pong *player) {
	served := ping.sendTo(pong)
	if !served || !pong.sendTo(ping) {
		pongScore := abi.PingPongResult{Seen: *firstFlag(pong.in)}
		if served {
			pongScore.Lap = 1
		}
		ping.finish(ping.patience(), abi.PingPongResult{Seen: *firstFlag(ping.in)})
		pong.finish(pong.patience(), pongScore)
		return
	}
	lap := ping.timeTo(pong) + pong.timeTo(ping)
	laps := min(ping.Laps, pong.Laps)
	if ping.outOfPolls(lap) || pong.outOfPolls(lap) {
		laps = 0
	}
	took := time.Duration(laps) * lap
	for _, p := range []*player{ping, pong} {
		score := abi.PingPongResult{Nanoseconds: uint64(took), Seen: *firstFlag(p.in), Lap: laps + 1}
		spent := lap + took
		if laps < p.Laps {
			score.Nanoseconds, spent = 0, spent+p.patience()
		}
		p.finish(spent, score)
	}
}

func firstFlag(v view) *uint64 { return &abi.Cast[uint64](v.whole(abi.FlagBytes))[0] }

func (p *player) patience() time.Duration {
	return time.Duration(min(p.params.Nanoseconds, uint64(timeline.Never/2)))
}

func (p *player) finish(after time.Duration, score abi.PingPongResult) {
	p.m.clock.After(after, p.attempt(func() error {
		if used := (cargo{src: p.src, dst: []view{p.out, p.in}}); used.freed() {
			return errFreed
		}
		p.end(score)
		return nil
	}))
}

// The routes of a half's writes and of its polls.
func (p *player) writes() route {
	return route{exe: &p.gpu.place, by: loadsAndStores, src: p.src, dst: []view{p.out}}
}

func (p *player) polls() route {
	return route{exe: &p.gpu.place, by: loadsAndStores, src: []view{p.in}}
}

// sendTo writes the flag of lap 0, and reports whether the partner finds what it waits for.
// To a half that polls, a flag that hangs is the same as one that is dropped.
func (p *player) sendTo(partner *player) bool {
	token := abi.Token(p.OutKey, p.params.Gate.Ticket, 0)
	for _, src := range p.src {
		token ^= uint64(abi.Cast[uint32](src.whole(wordBytes))[0] ^ p.SrcWord)
	}
	fate := p.m.faults.fates(p.writes())[0] | p.m.faults.fates(partner.polls())[0]
	if fate&corrupt != 0 {
		token ^= flippedBit
	}
	if fate&(drop|hang) == 0 {
		*firstFlag(p.out) = token
	}
	return *firstFlag(p.out) == abi.Token(partner.InKey, partner.params.Gate.Ticket, 0)
}

// timeTo returns the time from a half's receiving a flag until its partner has the next.
func (p *player) timeTo(partner *player) time.Duration {
	took := flagAccess + p.crossing(p.out) + partner.load(p.out)
	for _, src := range p.src {
		took += p.load(src)
	}
	return time.Duration(float64(took) * p.m.faults.stretch(p.writes()))
}

func (p *player) outOfPolls(lap time.Duration) bool {
	return p.params.SpinLimit != 0 && time.Duration(p.params.SpinLimit)*p.load(p.in) < lap
}

func (p *player) load(v view) time.Duration { return flagAccess + 2*p.crossing(v) }

// crossing returns the time one way between the half's GPU and some memory.
func (p *player) crossing(v view) time.Duration {
	at := p.m.bankOf(p.polls(), v).at
	switch {
	case at == &p.gpu.place:
		return 0
	case at.gpu != nil && p.m.pair(p.gpu, at.gpu).nvlinks > 0:
		return nvlinkCrossing
	case at.node.Socket != p.gpu.node.Socket:
		return pcieCrossing + socketCrossing
	}
	return pcieCrossing
}
