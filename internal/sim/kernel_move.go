package sim

import (
	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
)

// A moveLaunch is a move kernel that is running.
type moveLaunch struct {
	launch
	params abi.MoveParams
	done   func()

	shares     []share
	unfinished int // transfers

	blocks   []block
	perBlock int // shares
	needs    room
	placed   int // blocks
}

// A block holds its SM until all its shares have ended.
type block struct {
	sm      *room
	running int
}

// A share is the work of one sub-executor.
type share struct {
	cargo
	transfer *moveTransfer
	stamp    abi.Stamp
}

// A moveTransfer is one of the transfers of a launch.
type moveTransfer struct {
	shipment
	shares     []int
	unfinished int
}

// A wave is the shares of one transfer that got their SMs at the same moment. They travel as one.
type wave struct {
	shares      []int
	bytes       float64
	busyWorkers int
}

func runMove(l launch, params abi.MoveParams, done func()) error {
	lanes, threads := int(params.Lanes), l.grid.Threads
	if threads%abi.WarpThreads != 0 || lanes != threads && lanes != abi.WarpThreads {
		return because(cu.ErrLaunchFailed, "a sub-executor of %d threads is neither a warp nor a block of %d in whole warps", lanes, threads)
	}
	ml := &moveLaunch{launch: l, params: params, done: done, perBlock: threads / lanes, needs: l.gpu.block(l.function, l.grid)}
	count := int(params.Count)
	if count == 0 || l.grid.Blocks*ml.perBlock < count {
		return because(cu.ErrLaunchFailed, "%d sub-executors were launched for %d shares", l.grid.Blocks*ml.perBlock, count)
	}
	l.m.clock.After(launchDelay, l.attempt(func() error {
		if err := ml.readShares(); err != nil {
			return err
		}
		ml.blocks = make([]block, (count+ml.perBlock-1)/ml.perBlock)
		l.enter(ml.place)
		return nil
	}))
	return nil
}

func (l *moveLaunch) place() (all bool) {
	first := l.placed
	for l.placed < len(l.blocks) && l.seat(&l.blocks[l.placed], l.needs) {
		l.placed++
	}
	l.start(first, l.placed)
	return l.placed == len(l.blocks)
}

// start sets off the shares of a range of blocks, which have just been given SMs.
func (l *moveLaunch) start(firstBlock, endBlock int) {
	var order []*moveTransfer
	waves := map[*moveTransfer]*wave{}
	for i := firstBlock * l.perBlock; i < min(endBlock*l.perBlock, len(l.shares)); i++ {
		s := &l.shares[i]
		s.stamp.Start = uint64(l.m.clock.Now())
		l.blocks[i/l.perBlock].running++
		w := waves[s.transfer]
		if w == nil {
			w = &wave{}
			waves[s.transfer], order = w, append(order, s.transfer)
		}
		w.shares = append(w.shares, i)
		if s.bytes > 0 {
			w.bytes += float64(s.bytes) / float64(s.team)
			w.busyWorkers++
		}
	}
	for _, t := range order {
		if t.hangs() {
			continue
		}
		w := waves[t]
		sms := float64(w.busyWorkers) * l.smsPerBlock() / float64(l.perBlock)
		trip := l.m.planWork(t.route, blockDelay, w.bytes*float64(l.params.Repeats), sms)
		l.m.travel(trip.stretched(t.stretch), l.attempt(func() error { return l.endWave(t, w) }))
	}
}

func (l *moveLaunch) endWave(t *moveTransfer, w *wave) error {
	for _, i := range w.shares {
		l.shares[i].stamp.Stop = uint64(l.m.clock.Now())
		b := &l.blocks[i/l.perBlock]
		if b.running--; b.running == 0 {
			b.sm.add(l.needs, 1)
		}
	}
	l.dispatch()
	if t.unfinished -= len(w.shares); t.unfinished > 0 {
		return nil
	}
	if err := l.endTransfer(t); err != nil {
		return err
	}
	if l.unfinished--; l.unfinished == 0 {
		l.done()
	}
	return nil
}

// endTransfer moves a transfer's data and writes its stamps.
func (l *moveLaunch) endTransfer(t *moveTransfer) (err error) {
	var stamps []abi.Stamp
	if l.params.Stamps != 0 {
		if stamps, err = array[abi.Stamp](l.primary, l.params.Stamps, len(l.shares), tableAlign); err != nil {
			return err
		}
	}
	for _, i := range t.shares {
		s := &l.shares[i]
		if s.freed() {
			return errFreed
		}
		if l.params.Repeats > 0 {
			s.stamp.Checksum = t.deliver(&s.cargo) * uint64(l.params.Repeats)
		}
		if stamps != nil {
			stamps[i] = s.stamp
		}
	}
	l.m.completions++
	return nil
}
