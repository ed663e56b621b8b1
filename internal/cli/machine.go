package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
	"github.com/go-transferbench/transferbench/internal/cuda/drivercall"
	"github.com/go-transferbench/transferbench/internal/cuda/nvml"
	"github.com/go-transferbench/transferbench/internal/engine"
	"github.com/go-transferbench/transferbench/internal/engine/lockstep"
	"github.com/go-transferbench/transferbench/internal/machine/host"
	"github.com/go-transferbench/transferbench/internal/machine/telemetry"
	"github.com/go-transferbench/transferbench/internal/plural"
	"github.com/go-transferbench/transferbench/internal/render"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/transfer"
)

// maxHardwareQueues is the most that the driver takes from CUDA_DEVICE_MAX_CONNECTIONS.
const maxHardwareQueues = 32

// machine is an open engine and what is known of its hardware.
type machine struct {
	engine   *monitoredEngine
	topology transfer.Topology
	facts    []telemetry.GPU
	// rankFacts has the facts of each of several ranks.
	rankFacts [][]telemetry.GPU
	// warnings say what is unknown of it, and why.
	warnings []string
	// unusableGPUs, when not empty, says that it has GPUs which nobody hid, and why none can be used.
	unusableGPUs string
	// system delivers the description of the host. It is nil when no output has room for one.
	system chan result.System
}

// openMachine opens the real or the simulated machine, or those of a job, and records it in the report.
func openMachine(ctx context.Context, r *request, others *followers, w *render.Writer) (m *machine, err error) {
	// This is read while CUDA starts, which takes longer.
	var system chan result.System
	if r.line.Simulate == "" && w.NeedsWhole() {
		system = make(chan result.System, 1)
		go func() { system <- result.ReadSystem(context.WithoutCancel(ctx)) }()
	}
	if r.joins() {
		m, err = others.open(ctx, r)
	} else {
		m, err = runner.Await(ctx, 0, func() (*machine, error) { return open(r, nil) })
	}
	if err != nil {
		return nil, err
	}
	m.system = system
	for _, warning := range m.warnings {
		w.Warn(warning)
	}
	w.Doc.Host, w.Doc.Machine = m.topology.Host, result.NewMachine(m.topology)
	w.Doc.Machine.Faults = r.line.Fault
	w.Doc.Machine.SetFacts(m.facts)
	for rank, facts := range m.rankFacts {
		w.Doc.Machine.SetRankFacts(rank, facts)
	}
	return m, nil
}

func (r *request) engineConfig() engine.Config {
	v := r.values
	return engine.Config{
		Simulate: r.line.Simulate, Faults: r.line.Fault, Ranks: int(r.line.Ranks),
		PCIOrder: settings.PCIOrder.Get(v), AllNodes: settings.AllNodes.Get(v),
		HardwareQueues: min(settings.HardwareQueues.Get(v), maxHardwareQueues),
		NICFilter:      settings.NICFilter.Get(v), NICPort: settings.NICPort.Get(v),
		ClosestNICs: settings.ClosestNICs.Get(v), SinglePod: settings.SinglePod.Get(v),
	}
}

// open opens this process's machine. Seat is nil unless it is one of several.
func open(r *request, seat *lockstep.RankInfo) (m *machine, err error) {
	e := &monitoredEngine{}
	if r.line.Simulate == "" {
		// NVML starts while CUDA does.
		e.monitor = nvml.Start()
	}
	opened, err := engine.Open(r.engineConfig())
	if err != nil {
		return nil, err
	}
	e.Engine = opened
	if seat != nil {
		e.Join(*seat)
	}
	m = &machine{engine: e, topology: e.Topology()}
	gpus := e.Topology().GPUs
	r.driver.gpus.Store(&gpus)
	m.warnings = barredNodes(m.topology.Nodes)
	var noLinks error
	if e.monitor != nil {
		if len(gpus) == 0 {
			m.explainNoGPU(realGPUAccess(r.values.Getenv))
		}
		// One GPU has no links to tell of.
		if len(m.topology.GPUs) > 1 {
			noLinks = e.monitor.Annotate(&m.topology)
		}
		// Host memory must lie where the report and the health check take it to.
		for i, gpu := range m.topology.GPUs {
			e.Locate(i, gpu.Node)
		}
	}
	if seat != nil && m.topology.Pod == "" {
		m.topology.Pod, m.topology.NoPod = e.monitor.Pod(m.topology.GPUs)
	}
	m.facts = m.readFacts(0, &m.topology, noLinks)
	// Only a simulated machine has its ranks by now.
	for rank := range m.topology.Ranks {
		m.rankFacts = append(m.rankFacts, m.readFacts(rank, &m.topology.Ranks[rank], nil))
	}
	return m, nil
}

// barredNodes warns of nodes with CPUs that the process may not use, since the others are numbered without them.
func barredNodes(nodes []transfer.Node) (warnings []string) {
	var ids []int
	for _, node := range nodes {
		if host.Barred(node) && node.AllCPUs > 0 {
			ids = append(ids, node.ID)
		}
	}
	if ids == nil {
		return nil
	}
	return []string{fmt.Sprintf("this process may use no CPU and no memory of the kernel's NUMA nodes %v, so they are left out, and C0 is node %d", ids, nodes[0].ID)}
}

// explainNoGPU completes the reason why the driver shows no GPU, and notes whether that keeps a run from passing.
func (m *machine) explainNoGPU(access gpuAccess) {
	t := &m.topology
	t.NoGPU += visibleDevices()
	if gpus := access.unusable(); gpus > 0 {
		t.NoGPU += "; the PCI bus has " + plural.Count(gpus, "NVIDIA GPU")
		m.unusableGPUs = "the GPUs were not tested, because " + t.NoGPU
	} else if access.hiddenByUser(0) {
		// A driver that does not work takes nothing from a user who wants no GPU.
		t.DriverFailed = false
	}
}

// visibleDevices completes the reason why there is no GPU, where the variable that hides them may be the cause.
func visibleDevices() string {
	const name = "CUDA_VISIBLE_DEVICES"
	value, set := os.LookupEnv(name)
	// The driver is loaded by now. It answers a list with one GPU twice as an invalid device.
	if _, err := cu.Load(); set && (errors.Is(err, cu.ErrNoDevice) || errors.Is(err, cu.ErrInvalidDevice)) {
		return fmt.Sprintf("; %s is %q", name, value)
	}
	return ""
}

// readFacts returns those of a rank's GPUs, and notes in its topology what they show.
// It warns of what is unknown, once if the links are unknown for the same reason.
func (m *machine) readFacts(rank int, topology *transfer.Topology, noLinks error) []telemetry.GPU {
	gpus, err := m.engine.Telemetry(telemetry.Query{Depth: telemetry.Attributes, Rank: rank})
	unknown := func(what string, why error) {
		if why != nil {
			m.warnings = append(m.warnings, fmt.Sprintf("%s are unknown because %v", what, why))
		}
	}
	if fmt.Sprint(err) == fmt.Sprint(noLinks) {
		unknown("GPU links and peaks", err)
	} else {
		unknown("GPU links", noLinks)
		unknown("peaks", err)
	}
	for i, facts := range gpus {
		topology.GPUs[i].C2C = facts.C2C
	}
	return gpus
}

// describe adds the description of the host to the report, unless it is slow to come.
func (m *machine) describe(w *render.Writer) {
	if m.system == nil {
		return
	}
	select {
	case w.Doc.Machine.System = <-m.system:
	case <-time.After(time.Second):
	}
}

// close releases the engine. It waits for as long as a driver call is under way, which is the watchdog's
// to judge. Anything else that hangs, such as a network library, is given up with a warning.
func (m *machine) close(r *request, console *render.Console) {
	closed := make(chan error, 1)
	go func() { closed <- m.engine.Close() }()
	patience := time.Duration(drivercall.Compile) * settings.DriverTimeout.Get(r.values)
	for {
		select {
		case err := <-closed:
			if err != nil {
				console.Warn(fmt.Sprintf("the machine was not released cleanly: %v", err))
			}
			return
		case <-time.After(patience):
			if r.driver.blockedCall() == "" {
				console.Warn("the machine was not released in time, which is left to the end of the process")
				return
			}
		}
	}
}
