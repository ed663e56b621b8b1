package abi

import "unsafe"

// PingPongKernel takes PingPongParams, and one thread in each block.
// Its side of these structs is in internal/cuda/ptx/kernels/pingpong.cu.
const PingPongKernel = "pingpong"

// Sizes of a flag, and of the structs that come in arrays.
const (
	FlagBytes           = 8
	PingPongHalfBytes   = int(unsafe.Sizeof(PingPongHalf{}))
	PingPongResultBytes = int(unsafe.Sizeof(PingPongResult{}))
)

// PingPongParams is the parameter of the kernel whose blocks are halves of ping-pongs.
type PingPongParams struct {
	// Gate is where the blocks wait before they begin, holding their places on the SMs.
	Gate GateParams
	// Halves and Results point to one of each for every block, in mapped host memory.
	Halves, Results uint64
	// Nanoseconds is how long a half waits for a flag at most.
	Nanoseconds uint64
	// SpinLimit, unless 0, is how often it polls for one at most, from lap 1 on.
	SpinLimit uint32
	_         uint32
}

// PingPongHalf is one side of a ping-pong. In each lap from 0 to Laps it writes a [Token] to a flag
// of Out, and waits for its partner's in a flag of In. Lap 0 only shows that both have begun.
type PingPongHalf struct {
	// Src, unless 0, is read before each write. Any bit that differs from SrcWord is flipped in the token.
	Src           uint64
	Out, In       uint64
	OutKey, InKey uint64
	SrcWord, Laps uint32
	// The flag of lap n is at n * Stride modulo Bytes. Both are multiples of FlagBytes, and Stride is the less.
	Bytes, Stride uint32
	// Serves is 1 for the half that writes first, and 0 for the one that answers.
	Serves uint32
	_      uint32
}

// PingPongResult is what a half reports as it ends.
type PingPongResult struct {
	// Nanoseconds runs from the end of lap 0 to the end of the last.
	Nanoseconds uint64
	// Seen is what the flag held at the last poll.
	Seen uint64
	// Lap is the one that it gave up on, or Laps + 1.
	Lap uint32
	// Ended is 1.
	Ended uint32
}

// The product of these two is 1, modulo 2^64.
const (
	tokenStep    = 0x9E3779B97F4A7C15
	tokenInverse = 0xF1DE83E19937733D
)

// Token returns the value of a flag in one lap of the iteration that has a gate's ticket.
// Those of neighbouring laps and tickets differ in many bits.
func Token(key uint64, ticket, lap uint32) uint64 {
	return key + (uint64(ticket)<<32+uint64(lap))*tokenStep
}

// TokenTurn undoes [Token].
func TokenTurn(key, token uint64) (ticket, lap uint32) {
	turn := (token - key) * tokenInverse
	return uint32(turn >> 32), uint32(turn)
}
