package schedule

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/cuda/ptx"
	"github.com/go-transferbench/transferbench/transfer"
)

// flagDeadline is how long a half waits for one flag at most. A lap takes microseconds.
// Under load the first flag also waits for a pass to end, so that the partner gets an SM.
const flagDeadline, loadedFlagDeadline = 250 * time.Millisecond, 2 * time.Second

var errNoGate = errors.New("a ping-pong cannot be measured where kernel launches block, " +
	"as they do under a profiler or CUDA_LAUNCH_BLOCKING=1: it needs its kernels to run at the same time")

// A Miss is the first flag of a ping-pong that a half gave up waiting for.
type Miss struct {
	// Pong means that the flag is the second half's answer.
	Pong bool
	// Lap counts from 1. Lap 0 is the untimed one, in which the halves meet.
	Lap int
	// Offset is that of the flag in its buffer.
	Offset    int64
	Want, Got uint64
	// Wrong means that the flag held neither 0 nor the token of an earlier lap.
	Wrong bool
}

// half is one side of a ping-pong, and its block of a launch.
type half struct {
	abi.PingPongHalf
	result *abi.PingPongResult
}

// pingPong is the two halves of a ping-pong.
type pingPong struct{ ping, pong half }

func (s *System) newPingPong(job *Job, options transfer.Options) *pingPong {
	side := func(own, partner *Job) half {
		out, in := own.Dst[0], partner.Dst[0]
		return half{PingPongHalf: abi.PingPongHalf{
			Src: firstOf(own.Src), SrcWord: own.SrcWord, Out: out, In: in, OutKey: s.flagKey(out), InKey: s.flagKey(in),
			Laps: uint32(job.Laps * options.SubIterations), Bytes: uint32(job.Bytes),
			Stride: uint32(ceilDiv(options.PingPong.Stride, abi.FlagBytes) * abi.FlagBytes % job.Bytes),
		}}
	}
	r := &pingPong{side(job, job.Pong), side(job.Pong, job)}
	r.ping.Serves = 1
	return r
}

// flagKey is the same each time that a run is prepared, so that older tokens are still known for what they are.
func (s *System) flagKey(address uint64) uint64 { return rand.NewPCG(s.seed, address).Uint64() }

func (r *pingPong) ended() bool {
	return atomic.LoadUint32(&r.ping.result.Ended) != 0 && atomic.LoadUint32(&r.pong.result.Ended) != 0
}

// outcome reads the results of the iteration that had a ticket.
func (r *pingPong) outcome(ticket uint32) Outcome {
	// In each lap the second half receives first.
	behind := &r.pong
	if r.ping.result.Lap < r.pong.result.Lap {
		behind = &r.ping
	}
	lap, got := behind.result.Lap, behind.result.Seen
	if lap > behind.Laps {
		laps := Interval{Stop: float64(r.ping.result.Nanoseconds) / 1e9}
		return Outcome{Own: laps, Launch: laps}
	}
	itsTicket, itsLap := abi.TokenTurn(behind.InKey, got)
	older := itsTicket < ticket && itsLap <= behind.Laps || itsTicket == ticket && itsLap < lap
	return Outcome{Miss: &Miss{
		Pong: behind == &r.ping, Lap: int(lap), Offset: int64(lap) * int64(behind.Stride) % int64(behind.Bytes),
		Want: abi.Token(behind.InKey, ticket, lap), Got: got, Wrong: got != 0 && !older,
	}}
}

// card returns the first GPU that is the same hardware as this one. It is another only where GPUs are
// aliases, whose halves must share a launch: two launches could end up in one hardware queue.
func (s *System) card(gpu int) int {
	if gpu < 0 || gpu >= len(s.gpus) {
		return gpu
	}
	return slices.IndexFunc(s.gpus, func(g transfer.GPU) bool { return g.UUID == s.gpus[gpu].UUID && g.PCI == s.gpus[gpu].PCI })
}

// planHalves puts one launch of all the GPU's halves ahead of its other queues. Its blocks wait at
// the gate themselves, so they have their SMs before any transfer does, and nothing is queued before them.
func (s *gpuWork) planHalves(options transfer.Options) error {
	if len(s.halves) == 0 {
		return nil
	}
	if s.gate.Off() {
		return errNoGate
	}
	d, count, streams, events := s.device, len(s.halves), len(s.queues), 2*len(s.steps)
	function, err := d.Kernel(ptx.Variant{Entry: abi.PingPongKernel})
	if err != nil {
		return err
	}
	if err := errors.Join(grow(&d.streams, streams+1, d.context.NewStream), grow(&d.events, events+2, d.context.NewEvent)); err != nil {
		return err
	}
	address, view, err := d.halves.Reserve(count * (abi.PingPongHalfBytes + abi.PingPongResultBytes))
	if err != nil {
		return err
	}
	table, results := abi.Cast[abi.PingPongHalf](view), abi.Cast[abi.PingPongResult](view[count*abi.PingPongHalfBytes:])[:count]
	for i, h := range s.halves {
		table[i], h.result = h.PingPongHalf, &results[i]
	}
	params := &abi.PingPongParams{
		Halves: address, Results: address + uint64(count*abi.PingPongHalfBytes),
		Nanoseconds: uint64(flagDeadline), SpinLimit: uint32(options.PingPong.SpinLimit),
	}
	if s.loaded {
		params.Nanoseconds = uint64(loadedFlagDeadline)
	}
	launch := &step{context: d.context, start: d.events[events], stop: d.events[events+1], submit: func(stream cu.Stream) error {
		clear(results)
		params.Gate = s.gate.Params()
		return d.context.Launch(stream, function, cu.Grid{Blocks: count, Threads: 1}, abi.Bytes(params))
	}}
	s.queues = slices.Insert(s.queues, 0, &queue{context: d.context, stream: d.streams[streams], steps: []*step{launch}, selfGated: true})
	return nil
}
