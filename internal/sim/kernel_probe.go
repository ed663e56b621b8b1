package sim

import (
	"time"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/sim/timeline"
)

// Estimates. They show that a probe works, and describe no GPU.
const (
	// seatDelay is the time from one block's start to the next one's.
	seatDelay = 2 * time.Nanosecond
	// The GPU's clock moves in steps of clockTick, and reading it takes clockRead.
	clockTick = 32 * time.Nanosecond
	clockRead = 20 * time.Nanosecond
)

// occupy calls end once a kernel that moves no data has started all its blocks and spun for
// a while. The faults of a transfer within its GPU strike it too.
func (l launch) occupy(spin time.Duration, end func()) {
	within := route{exe: &l.gpu.place}
	if l.m.faults.fates(within)[0]&hang == 0 {
		took := float64(launchDelay+time.Duration(l.grid.Blocks)*seatDelay) * l.m.faults.stretch(within)
		l.m.clock.After(time.Duration(took)+spin, end)
	}
}

func runEmpty(l launch, _ abi.EmptyParams, done func()) error {
	l.occupy(0, done)
	return nil
}

func runClock(l launch, params abi.ClockParams, done func()) error {
	blocks, sms := l.grid.Blocks, l.gpu.model.SMs
	// Blocks that find no room wait for others to end, and those wait for them at the barrier.
	late := 0
	if held := sms * l.gpu.emptySM().fits(l.gpu.block(l.function, l.grid)); params.Barrier != 0 && blocks > held {
		late = (blocks - 1) / held * held
	}
	reads := uint64(params.Reads)
	spin := time.Duration(reads) * clockRead
	if late > 0 {
		spin += time.Duration(min(params.Nanoseconds, uint64(timeline.Never/2)))
	}
	began := l.m.clock.Now() + launchDelay
	l.occupy(spin, l.attempt(func() error {
		readings, err := array[abi.ClockReading](l.primary, params.Readings, blocks, 8)
		if err != nil {
			return err
		}
		apart := seatDelay
		if params.Barrier != 0 {
			arrivals, err := array[uint32](l.primary, params.Barrier, 1, wordBytes)
			if err != nil {
				return err
			}
			arrivals[0] += uint32(blocks)
			apart /= 2
		}
		for i := range readings {
			if readings[i] = (abi.ClockReading{SM: uint32(i % sms)}); i >= late {
				r := &readings[i]
				r.Time, r.Tick = uint64((began + time.Duration(i)*apart).Truncate(clockTick)), uint32(clockTick)
				r.Took = reads * uint64(clockRead)
				r.Sum = r.Took * (reads + 1) / 2
			}
		}
		done()
		return nil
	}))
	return nil
}
