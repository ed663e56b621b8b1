package sim_test

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/cuda/abi"
	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/cuda/ptx"
	"github.com/go-transferbench/transferbench/internal/machine/host"
	"github.com/go-transferbench/transferbench/internal/sim"
	"github.com/go-transferbench/transferbench/internal/sim/drivertest"
	"github.com/go-transferbench/transferbench/internal/verify"
)

// size is large enough for fixed costs to be lost in a transfer's time.
const size = 4 << 30

// bench is a simulated machine in a test, which fails if anything is left held.
type bench struct {
	*drivertest.Rig
	machine *sim.Machine
}

func newBench(t *testing.T, profile string, faults ...string) bench {
	t.Helper()
	return newRanks(t, profile, 1, faults...)[0]
}

func benchOf(t *testing.T, m *sim.Machine) bench {
	r := &drivertest.Rig{T: t, Host: m.Host()}
	var err error
	if r.Driver, err = m.Driver(); !errors.Is(err, cu.ErrNoDevice) {
		r.OK(err)
	}
	r.Later(m.Leaks)
	return bench{r, m}
}

// A benchTransfer is one of the transfers that run together, with its outcome.
type benchTransfer struct {
	exe      string
	gpu      *drivertest.GPU
	src, dst []cu.Ptr
	// keepers fill and check each buffer, and are nil for host memory.
	keepers map[cu.Ptr]*drivertest.GPU
	count   int

	stream      cu.Stream
	move        *drivertest.Move
	start, stop cu.Event
	firstTask   int
	// unread is the sum of the source words, less those of the checksums.
	unread uint64

	gbps  float64
	stuck bool
	// wrong has a tally for each destination.
	wrong []verify.Tally
}

var location = regexp.MustCompile(`([A-Z])(\d+)`)

// prepare sets up a transfer written as "SRC EXE DST [COUNT]", where a node is named by its ID.
// Peer access is enabled wherever it can be.
func (b bench) prepare(text string) *benchTransfer {
	b.Helper()
	e := &benchTransfer{keepers: map[cu.Ptr]*drivertest.GPU{}}
	var src, dst string
	_, _ = fmt.Sscan(text, &src, &e.exe, &dst, &e.count)
	ordinal, _ := strconv.Atoi(e.exe[1:])
	if e.exe[0] != 'C' {
		e.gpu = b.GPU(ordinal)
	}
	allocate := func(end string) (list []cu.Ptr) {
		for _, parts := range location.FindAllStringSubmatch(end, -1) {
			index, _ := strconv.Atoi(parts[2])
			var p cu.Ptr
			switch {
			case parts[1] == "M":
				p = b.GPU(index).Memory(cu.ManagedMemory, size)
			case parts[1] == "G":
				p = b.GPU(index).Memory(cu.DeviceMemory, size)
				e.keepers[p] = b.GPU(index)
				b.GPU(index).Kernel(ptx.Variant{Entry: abi.CheckKernel}) // It would not load behind hung work.
				if can, _ := b.Driver.CanAccessPeer(ordinal, index); can {
					b.OK(e.gpu.EnablePeer(b.GPU(index).Context))
				}
			case parts[1] == "C" && e.gpu != nil:
				p = e.gpu.Registered(index, size)
			default:
				p = b.Pageable(index, size)
			}
			list = append(list, p)
		}
		return list
	}
	e.src, e.dst = allocate(src), allocate(dst)
	for i, p := range e.src {
		e.unread += b.scan(e, p, abi.FillKernel, verify.Pattern{First: uint32(i), Count: 1, Summable: true}).Sum
	}
	for _, p := range e.dst {
		b.scan(e, p, abi.FillKernel, verify.Pattern{Count: uint32(len(e.src)), Summable: true, Poison: true})
	}
	if e.gpu != nil {
		e.stream, e.start, e.stop = e.gpu.AddStream(), e.gpu.AddEvent(), e.gpu.AddEvent()
	}
	if e.exe[0] == 'G' {
		const threads = 512
		if e.count == 0 {
			e.count = e.gpu.SMs
		}
		e.move = e.gpu.NewMove(threads, e.gpu.Team(e.src, e.dst, size, e.count, threads))
	}
	return e
}

func (b bench) scan(e *benchTransfer, p cu.Ptr, kernel string, pattern verify.Pattern) (tally verify.Tally) {
	if keeper := e.keepers[p]; keeper != nil {
		tally, err := keeper.Scan(kernel, p, size, pattern)
		b.OK(err)
		return tally
	}
	pass := map[string]func([]uint32, uint64, *verify.Pattern) verify.Tally{abi.FillKernel: verify.Fill, abi.CheckKernel: verify.Check}[kernel]
	for _, span := range b.Host.Spans(p, size) {
		tally.Add(pass(span.Words, span.First, &pattern))
	}
	return tally
}

func (e *benchTransfer) issue() error {
	g := e.gpu
	err := g.Record(e.stream, e.start)
	switch {
	case e.move != nil:
		err = errors.Join(err, e.move.Launch(e.stream))
	case len(e.src) == 0:
		err = errors.Join(err, g.Set(e.stream, e.dst[0], verify.Constant, size/4))
	default:
		err = errors.Join(err, g.Copy(e.stream, e.dst[0], e.src[0], size))
	}
	return errors.Join(err, g.Record(e.stream, e.stop))
}

// tasks returns the threads of a CPU transfer, or the one that issues a GPU's.
func (e *benchTransfer) tasks() (tasks []host.Task) {
	if e.gpu != nil {
		return []host.Task{{Node: host.AnyNode, Call: e.issue}}
	}
	node, _ := strconv.Atoi(e.exe[1:])
	part := uint64(size / e.count)
	for i := range uint64(e.count) {
		task := host.Task{Node: node, Bytes: int64(part)}
		for _, p := range e.src {
			task.Src = append(task.Src, p+i*part)
		}
		for _, p := range e.dst {
			task.Dst = append(task.Dst, p+i*part)
		}
		tasks = append(tasks, task)
	}
	return tasks
}

// runTogether runs transfers together, once. They are separated by commas.
func (b bench) runTogether(transfers string) []*benchTransfer {
	b.Helper()
	var (
		running []*benchTransfer
		tasks   []host.Task
	)
	for text := range strings.SplitSeq(transfers, ",") {
		e := b.prepare(text)
		e.firstTask = len(tasks)
		running, tasks = append(running, e), append(tasks, e.tasks()...)
	}
	pool, err := b.Host.StartThreads(tasks)
	b.OK(err)
	defer pool.Stop()
	pool.Arm()
	pool.Open()
	pool.Wait(drivertest.Patience)
	for _, e := range running {
		b.finish(e, pool)
	}
	for _, e := range running {
		for _, p := range e.dst {
			e.wrong = append(e.wrong, b.scan(e, p, abi.CheckKernel, verify.Pattern{Count: uint32(len(e.src)), Summable: true}))
		}
	}
	return running
}

func (b bench) finish(e *benchTransfer, pool host.ThreadPool) {
	b.Helper()
	var seconds float64
	for i := range e.tasks() {
		report := pool.Report(e.firstTask + i)
		b.OK(report.Err)
		e.stuck = e.stuck || !report.Done
		seconds, e.unread = max(seconds, (report.Stop-report.Start).Seconds()), e.unread-report.Checksum
	}
	if e.gpu != nil && !e.stuck {
		if e.stuck = errors.Is(e.gpu.Await(e.stop), drivertest.ErrTimeout); !e.stuck {
			seconds = e.gpu.Seconds(e.start, e.stop)
		}
	}
	if e.move != nil {
		e.unread -= e.move.Checksum()
	}
	e.gbps = size / 1e9 / seconds
	b.Wrecked = b.Wrecked || e.stuck
}

// outcome sums up how a transfer went: ok, stuck, misread, or the damage at each destination.
func (e *benchTransfer) outcome() string {
	switch {
	case e.stuck:
		return "stuck"
	case len(e.dst) == 0 && e.unread != 0:
		return "misread"
	case len(e.dst) == 0:
		return "ok"
	}
	words := make([]string, len(e.wrong))
	for i, tally := range e.wrong {
		switch {
		case tally.Wrong == 0:
			words[i] = "ok"
		case tally.Wrong == 1 && tally.Flipped == 1:
			words[i] = "flipped"
		case tally.Wrong == tally.Unwritten && tally.First() == 0:
			words[i] = "unwritten"
		default:
			words[i] = fmt.Sprintf("%+v", tally)
		}
	}
	return strings.Join(words, "+")
}

// wantRates fails unless the transfers move the right data and their simulated rates are within 1% of those given.
// One rate stands for all.
func (b bench) wantRates(transfers string, want ...float64) {
	b.Helper()
	for i, e := range b.runTogether(transfers) {
		want := want[min(i, len(want)-1)]
		if !near(e.gbps, want) || strings.Trim(e.outcome(), "ok+") != "" {
			b.Errorf("transfer %d of %q: %.1f GB/s and %s, want %.1f and ok", i, transfers, e.gbps, e.outcome(), want)
		}
	}
}

func near(got, want float64) bool { return math.Abs(got/want-1) < 0.01 }
