package cu_test

import (
	"testing"
	"time"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/cuda/ptx"
	"github.com/go-transferbench/transferbench/internal/sim/drivertest"
)

func TestContractPingPong(t *testing.T) { pingPongClauses.run(t) }

const contractLaps = 100

// partners returns two halves that belong together, with three flags each.
func partners(g *gpu) (ping, pong abi.PingPongHalf) {
	const bytes = 3 * abi.FlagBytes
	a, b := g.Holding(make([]byte, bytes)), g.Holding(make([]byte, bytes))
	ping = abi.PingPongHalf{Out: a, In: b, OutKey: 0xA11CE, InKey: 0xB0B, Laps: contractLaps, Bytes: bytes, Stride: abi.FlagBytes, Serves: 1}
	pong = ping
	pong.Out, pong.In, pong.OutKey, pong.InKey, pong.Serves = b, a, ping.InKey, ping.OutKey, 0
	return ping, pong
}

// playHalves launches each half on a stream of its own, and returns their scores.
func playHalves(r *rig, g *gpu, gate *drivertest.Gate, open bool, patience time.Duration, halves ...abi.PingPongHalf) []abi.PingPongResult {
	r.Helper()
	kernel := g.Kernel(ptx.Variant{Entry: abi.PingPongKernel})
	table, tableView := g.Mapped(len(halves) * abi.PingPongHalfBytes)
	scores, scoresView := g.Mapped(len(halves) * abi.PingPongResultBytes)
	copy(abi.Cast[abi.PingPongHalf](tableView), halves)
	clear(scoresView)
	streams := make([]cu.Stream, len(halves))
	for i := range streams {
		streams[i] = g.AddStream()
	}
	for i, stream := range streams {
		params := abi.PingPongParams{
			Gate: gate.Params, Halves: table + uint64(i*abi.PingPongHalfBytes), Results: scores + uint64(i*abi.PingPongResultBytes), Nanoseconds: uint64(patience),
		}
		r.OK(g.Launch(stream, kernel, cu.Grid{Blocks: 1, Threads: 1}, abi.Bytes(&params)))
	}
	if open {
		gate.Open()
	}
	for _, stream := range streams {
		r.OK(g.Finish(stream))
	}
	return abi.Cast[abi.PingPongResult](scoresView)[:len(halves)]
}

var pingPongClauses = clauses{
	"halves in two launches play all their laps": func(r *rig, g *gpu) {
		ping, pong := partners(g)
		ping.Src, ping.SrcWord = g.Holding([]byte{1, 2, 3, 4}), 0x04030201
		for i, score := range playHalves(r, g, g.NewGate(amply), true, 200*time.Millisecond, ping, pong) {
			if score.Ended != 1 || score.Lap != contractLaps+1 || score.Nanoseconds == 0 {
				r.Errorf("half %d has the score %+v", i, score)
			}
		}
	},
	"a half without a partner gives up": func(r *rig, g *gpu) {
		ping, _ := partners(g)
		if score := playHalves(r, g, g.NewGate(amply), true, time.Millisecond, ping)[0]; score != (abi.PingPongResult{Ended: 1}) {
			r.Errorf("the score is %+v", score)
		}
	},
	"a wrong source word spoils the token": func(r *rig, g *gpu) {
		ping, pong := partners(g)
		ping.Src, ping.SrcWord = g.Holding([]byte{1, 2, 3, 4}), 0x04030200
		gate := g.NewGate(amply)
		want := abi.PingPongResult{Seen: abi.Token(ping.OutKey, gate.Params.Ticket, 0) ^ 1, Ended: 1}
		if scores := playHalves(r, g, gate, true, 50*time.Millisecond, ping, pong); scores[1] != want || scores[0].Lap != 0 {
			r.Errorf("the scores are %+v", scores)
		}
	},
	"no half begins before the gate opens": func(r *rig, g *gpu) {
		ping, _ := partners(g)
		gate := g.NewGate(time.Millisecond)
		score := playHalves(r, g, gate, false, time.Millisecond, ping)[0]
		if flag := abi.Cast[uint64](g.Read(ping.Out, abi.FlagBytes))[0]; flag != 0 || !gate.Expired() || score != (abi.PingPongResult{Ended: 1}) {
			r.Errorf("the flag is %#x and the score %+v; the gate expired: %v", flag, score, gate.Expired())
		}
	},
}
