package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-transferbench/transferbench/internal/engine/lockstep"
	"github.com/go-transferbench/transferbench/internal/workload"
	"github.com/go-transferbench/transferbench/transfer"
)

// executorOrder lists the kinds of executor in the order of a result.
const executorOrder = "CGDINBTE"

// allocatedAs maps each kind of memory to the nearest that CUDA has.
var allocatedAs = map[transfer.MemKind]transfer.MemKind{
	transfer.Pinned:            transfer.Pinned,
	transfer.PinnedNearGPU:     transfer.Pinned,
	transfer.PinnedCoherent:    transfer.Pinned,
	transfer.PinnedNonCoherent: transfer.Pinned,
	transfer.PinnedUncached:    transfer.PinnedUncached,
	transfer.Pageable:          transfer.Pageable,
	transfer.Device:            transfer.Device,
	transfer.DeviceFineGrained: transfer.Device,
	transfer.DeviceUncached:    transfer.Device,
	transfer.Managed:           transfer.Managed,
}

// layout is a test that has been checked, or one rank's share of it. Only a share has buffers.
type layout struct {
	options  transfer.Options
	notation transfer.Notation
	// samples is how many times are kept for one figure. Means cover every iteration.
	samples  int
	routes   []*route
	warnings []string
	// noPeer is for [transfer.Result.NoPeer], on rank 0.
	noPeer [][2]transfer.Mem
	// mixed means that there are both ping-pongs and other transfers.
	mixed bool
}

// route is one transfer or workload of a layout. Loads come last.
type route struct {
	// Route has its size and sub-executors filled in.
	lockstep.Assignment
	// runs is the kind of executor that really does the work.
	runs      transfer.ExeKind
	writeOnly bool
	// here means that the executor is on this rank, and half that the route is one of a ping-pong's.
	here, half bool
	// buffers holds the sources, then the destinations.
	buffers []*buffer
	// halves has the two of a ping-pong, whose buffers are also among those above.
	halves []*route
	// pass is set for a workload on a GPU, and feeder if that is a load.
	pass   workload.Pass
	feeder *workload.Feeder
}

func (r *route) reads() bool  { return len(r.Src) > 0 && !r.writeOnly }
func (r *route) copies() bool { return r.runs == transfer.CopyEngine || r.runs == transfer.Batch }

// sources returns the buffers that are read.
func (r *route) sources() []*buffer {
	if r.writeOnly {
		return nil
	}
	return r.buffers[:r.firstDestination()]
}

func (r *route) destinations() []*buffer { return r.buffers[r.firstDestination():] }

func (r *route) firstDestination() int {
	if r.pingPong() {
		return len(r.Src) + len(r.Pong.Src)
	}
	return len(r.Src)
}

// used returns the buffers that are read or written.
func (r *route) used() []*buffer { return r.buffers[r.firstDestination()-len(r.sources()):] }

// executor returns the executor without what does not set it apart from others.
func (r *route) executor() transfer.Exe {
	if r.networked() {
		return transfer.Exe{Rank: r.Exe.Rank, Kind: r.runs, Index: r.Adapters[r.activeEnd()]}
	}
	return transfer.Exe{Rank: r.Exe.Rank, Kind: r.Exe.Kind, Index: r.Exe.Index}
}

// ends returns the sources, then the destinations.
func (r *route) ends() []transfer.Mem { return slices.Concat(r.Src, r.Dst) }

// ranks lists those that have a part in the route.
func (r *route) ranks() []int {
	ranks := []int{r.Exe.Rank}
	for _, m := range r.ends() {
		if !slices.Contains(ranks, m.Rank) {
			ranks = append(ranks, m.Rank)
		}
	}
	return ranks
}

func (l *layout) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(l.warnings, warning) {
		l.warnings = append(l.warnings, warning)
	}
}

// resolve checks a whole test against the machines of all ranks.
func (e *Engine) resolve(test transfer.Test, options transfer.Options) (*layout, error) {
	options, err := withDefaults(options)
	if err != nil {
		return nil, err
	}
	if len(test.Transfers) == 0 {
		return nil, errors.New("the test has no transfers")
	}
	l := &layout{options: options, notation: e.topology.Notation()}
	seats := seating{}
	for i, t := range test.Transfers {
		r := newRoute(lockstep.Assignment{Position: i, Transfer: t}, &options)
		c := checker{&e.topology, l.notation, r, &options}
		refusal := c.refusal()
		if refusal == nil {
			refusal = seats.seat(c)
		}
		if refusal != nil {
			refusal.Transfer = i
			return nil, refusal
		}
		r.Fabric = c.needsFabric()
		l.add(r)
	}
	l.budgetSamples()
	return l, e.addLoads(l)
}

func (l *layout) budgetSamples() {
	executors := map[transfer.Exe]bool{}
	for _, r := range l.routes {
		executors[r.executor()] = true
	}
	l.samples = min(maxSamples, maxTestSamples/(len(l.routes)+len(executors)+1))
}

func (l *layout) add(r *route) {
	l.routes = append(l.routes, r)
	l.mixed = l.mixed || !r.Background && r.pingPong() != l.routes[0].pingPong()
}

func newRoute(given lockstep.Assignment, options *transfer.Options) *route {
	r := &route{Assignment: given, runs: given.Exe.Kind}
	if r.computes() {
		return r
	}
	if r.pingPong() {
		r.SubExecutors, r.Bytes, r.halves = 0, 0, newHalves(r.Transfer)
		return r
	}
	if r.writeOnly = options.WriteOnly; r.Bytes == 0 {
		r.Bytes = options.Bytes
	}
	switch {
	case r.runs == transfer.NearestNIC:
		r.runs = transfer.NIC
	case r.runs == transfer.CPU && options.CPUThreads > 0:
		r.SubExecutors = options.CPUThreads
	case r.runs == transfer.Kernel && options.UseCopyEngine:
		r.runs = transfer.CopyEngine
		if r.SubExecutors == 0 {
			r.SubExecutors = 1
		}
	}
	return r
}
