package schedule

import (
	"testing"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
)

func TestMissTellsAStaleFlagFromAWrongOne(t *testing.T) {
	const key, ticket, lap, laps = 77, 9, 5, 100
	wrong := map[uint64]bool{
		0: false, abi.Token(key, ticket, lap-1): false, abi.Token(key, ticket-1, laps): false,
		abi.Token(key, ticket, lap+1): true, abi.Token(key, ticket+1, 0): true, abi.Token(key+1, ticket, lap): true,
	}
	for bit := range 64 {
		wrong[abi.Token(key, ticket, lap)^1<<bit] = true
	}
	for seen, want := range wrong {
		side := abi.PingPongHalf{InKey: key, Laps: laps, Bytes: 32, Stride: 24}
		r := pingPong{half{side, &abi.PingPongResult{Lap: lap, Seen: seen}}, half{side, &abi.PingPongResult{Lap: lap + 1}}}
		got := r.outcome(ticket).Miss
		if got == nil || *got != (Miss{Pong: true, Lap: lap, Offset: 24, Want: abi.Token(key, ticket, lap), Got: seen, Wrong: want}) {
			t.Errorf("a flag of %#x gave %+v", seen, got)
		}
	}
}
