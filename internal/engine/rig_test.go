package engine

import (
	"slices"
	"testing"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/machine"
	"github.com/go-transferbench/transferbench/internal/machine/host"
	"github.com/go-transferbench/transferbench/internal/sim"
	"github.com/go-transferbench/transferbench/parser"
	"github.com/go-transferbench/transferbench/transfer"
)

// A rig is a machine with at least three Hopper GPUs that are peers.
// The build tag gpu adds the real one, so that both face the same tests.
type rig struct {
	name  string
	parts func(t *testing.T) (host.Machine, cu.Driver)
}

var rigs = []rig{{"simulated", func(t *testing.T) (host.Machine, cu.Driver) { return simulated(t, "hgx-h100") }}}

func onEachRig(t *testing.T, test func(t *testing.T, r rig)) {
	for _, r := range rigs {
		t.Run(r.name, func(t *testing.T) { test(t, r) })
	}
}

func simulated(t *testing.T, profile string) (host.Machine, cu.Driver) {
	t.Helper()
	machine, err := sim.New(profile, nil)
	if err != nil {
		t.Fatal(err)
	}
	driver, err := machine.Driver()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := machine.Leaks(); err != nil {
			t.Error(err)
		}
	})
	return simulatedHost{machine.Host(), machine}, driver
}

type simulatedHost struct {
	host.Machine
	simulator *sim.Machine
}

// meddler comes between the engine and the machine. Each hook is optional.
type meddler struct {
	// context wraps the context of every GPU.
	context func(cu.Context) cu.Context
	// tasks changes what the CPU threads are to do.
	tasks func([]host.Task)
}

type meddledDriver struct {
	cu.Driver
	meddler
}

func (d meddledDriver) Open(device int) (cu.Context, error) {
	context, err := d.Driver.Open(device)
	if err != nil || d.context == nil {
		return context, err
	}
	return d.context(context), nil
}

type meddledHost struct {
	host.Machine
	meddler
}

func (h meddledHost) StartThreads(tasks []host.Task) (host.ThreadPool, error) {
	if h.tasks != nil {
		h.tasks(tasks)
	}
	return h.Machine.StartThreads(tasks)
}

func (r rig) open(t *testing.T, m meddler) *Engine {
	t.Helper()
	machine, driver := r.parts(t)
	e := open(Config{}, meddledHost{machine, m}, func() (cu.Driver, error) { return meddledDriver{driver, m}, nil })
	if h, ok := machine.(simulatedHost); ok {
		e.simulator = h.simulator
	}
	closeAtEnd(t, e)
	return e
}

func openWith(t *testing.T, config Config) *Engine {
	t.Helper()
	e, err := Open(config)
	if err != nil {
		t.Fatal(err)
	}
	closeAtEnd(t, e)
	return e
}

func closeAtEnd(t *testing.T, e *Engine) {
	t.Cleanup(func() {
		if err := e.Close(); err != nil {
			t.Errorf("Close: %v", err)
		}
	})
}

func parse(t *testing.T, e *Engine, line string) transfer.Test {
	t.Helper()
	test, err := parser.Line(line, e.Topology())
	if err != nil {
		t.Fatal(err)
	}
	return test
}

// quick returns options for a short run of the given size.
func quick(bytes int64) transfer.Options {
	return transfer.Options{Bytes: bytes, Iterations: 2, Warmups: 1}
}

// mustRun runs a line, and insists that all of it was validated and timed.
func mustRun(t *testing.T, e *Engine, line string, options transfer.Options) transfer.Result {
	t.Helper()
	result, err := e.Run(t.Context(), parse(t, e, line), options)
	if err != nil {
		t.Fatalf("%s with %+v: %v", line, options, err)
	}
	for i, each := range result.Transfers {
		if !each.Validated || !each.Measured() || len(each.Seconds) != result.Iterations || slices.Min(each.Seconds) < 0 {
			t.Fatalf("%s: transfer %d is %+v", line, i, each)
		}
	}
	for _, each := range result.Executors {
		if !each.Measured() {
			t.Fatalf("%s: executor %s has no timing", line, each.Exe)
		}
	}
	if !result.Aggregate.Measured() {
		t.Fatalf("%s has no aggregate", line)
	}
	return result
}

// open returns an engine on a host and a driver of the test's choosing.
func open(config Config, h host.Machine, load func() (cu.Driver, error)) *Engine {
	return newEngine(machine.New(config, h, load))
}
