package sim

import (
	"fmt"
	"math"
	"slices"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
)

// A moveLaunch is a move kernel that is running.
type moveLaunch struct {
	launch
	params abi.MoveParams
	done   func()
	// loadBytes is the width of the kernel's loads, and depth the most of them in a batch.
	loadBytes uint64
	depth     int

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
	// starting is the wave that [moveLaunch.start] is gathering.
	starting *wave
}

// A wave is the shares of one transfer that got their SMs at the same moment. They travel as one.
type wave struct {
	shares      []int
	bytes       float64
	busyWorkers int
}

// moveKernel stands in for a kernel with a name such as move_w4_d8, which gives the words in a load and the most loads in a batch.
func moveKernel(entry string) kernel {
	words, depth := 1, math.MaxUint16
	_, _ = fmt.Sscanf(entry, abi.MoveKernel+"_w%d_d%d", &words, &depth)
	if entry == abi.BulkKernel {
		words = abi.BulkUnit / wordBytes
	}
	return kernelOf(func(l launch, params abi.MoveParams, done func()) error {
		return (&moveLaunch{launch: l, params: params, done: done, loadBytes: uint64(max(words, 1)) * wordBytes, depth: depth}).run()
	})
}

func (l *moveLaunch) run() error {
	lanes, threads := int(l.params.Lanes), l.grid.Threads
	if threads%abi.WarpThreads != 0 || lanes != threads && lanes != abi.WarpThreads {
		return because(cu.ErrLaunchFailed, "a sub-executor of %d threads is neither a warp nor a block of %d in whole warps", lanes, threads)
	}
	l.perBlock, l.needs = threads/lanes, l.gpu.block(l.function, l.grid)
	count := int(l.params.Count)
	if count == 0 || l.grid.Blocks*l.perBlock < count {
		return because(cu.ErrLaunchFailed, "%d sub-executors were launched for %d shares", l.grid.Blocks*l.perBlock, count)
	}
	l.m.clock.After(launchDelay, l.attempt(func() error {
		if err := l.readShares(); err != nil {
			return err
		}
		l.blocks = make([]block, (count+l.perBlock-1)/l.perBlock)
		l.enter(l.place)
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
	for i := firstBlock * l.perBlock; i < min(endBlock*l.perBlock, len(l.shares)); i++ {
		s := &l.shares[i]
		s.stamp.Start = uint64(l.m.clock.Now())
		l.blocks[i/l.perBlock].running++
		if s.transfer.starting == nil {
			s.transfer.starting = &wave{shares: make([]int, 0, s.transfer.unfinished)}
			order = append(order, s.transfer)
		}
		w := s.transfer.starting
		w.shares = append(w.shares, i)
		if s.bytes > 0 {
			w.bytes += float64(s.bytes) / float64(s.team)
			w.busyWorkers++
		}
	}
	for _, t := range order {
		w := t.starting
		t.starting = nil
		if t.hangs() {
			continue
		}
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
	atOnce := l.isOnePlainTeam(t)
	for n, i := range t.shares {
		s := &l.shares[i]
		switch {
		case atOnce && n > 0:
		case s.freed():
			return errFreed
		case l.params.Repeats == 0:
		case atOnce:
			t.deliver(&cargo{src: s.src, dst: s.dst, offset: s.offset, bytes: s.bytes, team: 1})
		default:
			s.stamp.Checksum = t.deliver(&s.cargo) * uint64(l.params.Repeats)
		}
		if stamps != nil {
			stamps[i] = s.stamp
		}
	}
	l.m.completions++
	return nil
}

// isOnePlainTeam reports whether one worker would leave the same data as all of a transfer's shares,
// which is far quicker than taking their stripes in turn.
func (l *moveLaunch) isOnePlainTeam(t *moveTransfer) bool {
	first := &l.shares[t.shares[0]]
	if len(first.dst) == 0 || first.team != int64(len(t.shares)) || slices.Max(t.fates) != 0 {
		return false
	}
	return !slices.ContainsFunc(t.shares, func(i int) bool {
		s := &l.shares[i]
		return s.offset != first.offset || s.bytes != first.bytes || s.team != first.team ||
			!slices.Equal(s.src, first.src) || !slices.Equal(s.dst, first.dst)
	})
}
