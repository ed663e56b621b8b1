// Package health plans the checks of a machine or a cluster, and says from their results which parts are bad.
//
// It runs nothing. It sees only what a real machine shows: the topology, the GPUs'
// vitals, and how each transfer went.
package health

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/go-transferbench/transferbench/internal/machine/telemetry"
	"github.com/go-transferbench/transferbench/transfer"
)

// Kind is what a check exercises.
type Kind string

// The kinds of check.
const (
	Memory  Kind = "memory"
	ToGPU   Kind = "host to GPU"
	FromGPU Kind = "GPU to host"
	// Duplex has the host link busy both ways. Its rate is that of each direction.
	Duplex Kind = "host both ways"
	Peer   Kind = "GPU to GPU"
	// Loaded is one GPU sending to all its peers while they all do the same. Its rate is their total.
	Loaded Kind = "all-to-all"
	// Gemm is a matrix product, on all GPUs at once. Its rates are in TFLOP/s, and those of all others in GB/s.
	Gemm Kind = "gemm"

	// Network is a write from the host memory of one rank to that of another.
	Network Kind = "rank to rank"
	// FromNIC and ToNIC have one end of such a write in the memory of the NIC's GPU.
	FromNIC Kind = "network to GPU"
	ToNIC   Kind = "GPU to network"
	// Pod is a write to a GPU of another rank in the same NVLink domain.
	Pod Kind = "GPU to remote GPU"
)

// A Check is one figure that is judged.
type Check struct {
	Kind Kind
	// By is the executor: within a rank, transfer.Kernel or transfer.CopyEngine.
	By  transfer.ExeKind
	GPU int
	// To is the GPU that a Peer check writes to.
	To int
}

// Unit is that of its rates.
func (c Check) Unit() string {
	if c.Kind == Gemm {
		return "TFLOP/s"
	}
	return "GB/s"
}

// Mover names what moves the data, or computes.
func (c Check) Mover() string {
	if c.Kind == Gemm {
		return "SMs"
	}
	switch c.By {
	case transfer.CopyEngine:
		return "copy engine"
	case transfer.NIC:
		return "RDMA"
	case transfer.TCP:
		return "TCP"
	}
	return "kernel"
}

// name is what a baseline knows a check by.
func (e *Exam) name(c Check) string {
	switch c.Kind {
	case Peer:
		return fmt.Sprintf("%s to %s by %s", e.gpuName(c.GPU), e.gpuName(c.To), c.Mover())
	case Gemm:
		return e.productName(c.GPU)
	}
	return fmt.Sprintf("%s %s by %s", e.gpuName(c.GPU), c.Kind, c.Mover())
}

func (c Check) involves(gpu int) bool { return c.GPU == gpu || c.Kind == Peer && c.To == gpu }

// InRounds reports whether an attempt at the check is made in several rounds. See [Level].
func (c Check) InRounds() bool { return c.onHostLink() }

func (c Check) onHostLink() bool { return c.Kind == ToGPU || c.Kind == FromGPU || c.Kind == Duplex }

func gpuName(gpu int) string { return fmt.Sprint("G", gpu) }

func (e *Exam) gpuName(gpu int) string { return e.notation.Rank(e.rank) + gpuName(gpu) }

// Site is what the machine's owner says that it should be. Zero fields are worked out.
type Site struct {
	GPUs int
	// NoGPUs declares a cluster that has none.
	NoGPUs bool
	// NICs is how many adapters should be up, and LineGBps the least that each should negotiate.
	NICs     int
	LineGBps float64
	// PCIe and NVLinks are the least that each GPU is meant to have. NVLinks may point to 0.
	PCIe    telemetry.PCIeLink
	NVLinks *int
	// Floors replace the rules for a kind of check. That of Duplex is for both
	// directions together, and that of Loaded for each pair.
	Floors map[Kind]float64
	// Baseline holds the rates of an earlier run by name, and BaselinePCI the addresses of its GPUs.
	Baseline    map[string]float64
	BaselinePCI []string
	// BaselineNICs counts its adapters.
	BaselineNICs int
}

// An Exam gathers the results of one machine's checks.
type Exam struct {
	machine transfer.Topology
	site    Site
	// With several ranks, usualPCI has the addresses of the GPUs of a whole one like this, and kin the rates of all.
	rank     int
	notation transfer.Notation
	usualPCI []string
	kin      *kin
	// before and after are the vitals at the start and as last read.
	before, after []telemetry.GPU

	checks []Check
	// attempts holds the rates that each check has shown.
	attempts map[Check][]float64
	faults   []fault
	// unmade says why a check gave no figure, and full which GPUs had no memory for one.
	unmade map[Check]string
	full   map[int]string
	// faulted has the errors of the GPUs that have stopped working.
	faulted map[int]string
	// computes reports that the plan has a Gemm stage. Products is by GPU.
	computes bool
	products map[int]product
}

// New begins an exam. There are vitals for each GPU, read before any was used.
func New(machine transfer.Topology, before []telemetry.GPU, site Site) *Exam {
	return &Exam{
		machine: machine, site: site, before: before, after: before,
		attempts: map[Check][]float64{}, unmade: map[Check]string{}, full: map[int]string{},
		faulted: map[int]string{}, products: map[int]product{},
	}
}

// Update takes newer vitals.
func (e *Exam) Update(now []telemetry.GPU) {
	now = slices.Clone(now)
	for gpu := range now {
		// Figures from while it was in use mean nothing, even if it no longer is.
		now[gpu].InUse = cmp.Or(e.after[gpu].InUse, now[gpu].InUse)
	}
	e.after = now
}

// Measured records one attempt at a check.
func (e *Exam) Measured(c Check, gbps float64) {
	e.note(c)
	e.attempts[c] = append(e.attempts[c], gbps)
	if e.kin != nil {
		e.kin.rates = nil
	}
}

// Unmade records that a check gave no figure.
func (e *Exam) Unmade(c Check, reason string) {
	e.note(c)
	e.unmade[c] = reason
}

// A fault is a transfer whose data was wrong, or never came.
type fault struct {
	check Check
	// to is the GPU or the node that the data went to, and from where it came from.
	from, to transfer.Mem
	stuck    bool
	detail   string
}

// Failed records that a transfer of a check delivered wrong data, or was stuck.
func (e *Exam) Failed(c Check, t transfer.Transfer, stuck bool, detail string) {
	e.Unmade(c, detail)
	e.faults = append(e.faults, fault{c, e.place(t.Src[0]), e.place(t.Dst[0]), stuck, detail})
}

func (e *Exam) place(m transfer.Mem) transfer.Mem {
	if m.Kind == transfer.PinnedNearGPU {
		return e.hostMemory(e.machine.GPUs[m.Index].Node)
	}
	return m
}

func (e *Exam) note(c Check) {
	if _, unmade := e.unmade[c]; !unmade && e.attempts[c] == nil {
		e.checks = append(e.checks, c)
	}
}

// rate returns the best attempt at a check. Disturbances only ever slow a link, while
// a bad one is slow every time.
func (e *Exam) rate(c Check) (gbps float64, measured bool) {
	if len(e.attempts[c]) == 0 {
		return 0, false
	}
	return slices.Max(e.attempts[c]), true
}

// inUse says how another process was seen on a GPU, at the start or since.
func (e *Exam) inUse(gpu int) string { return e.after[gpu].InUse }

// Unavailable says why a check should not be run, or returns "".
func (e *Exam) Unavailable(c Check) string {
	for gpu := range e.machine.GPUs {
		switch {
		case !c.involves(gpu):
		case e.faulted[gpu] != "":
			return fmt.Sprintf("%s has stopped working", e.gpuName(gpu))
		case e.inUse(gpu) != "":
			return fmt.Sprintf("%s is in use", e.gpuName(gpu))
		case e.full[gpu] != "":
			return fmt.Sprintf("%s is out of memory", e.gpuName(gpu))
		}
	}
	if c.Kind == Loaded && len(e.targets(c.GPU)) == 0 {
		return fmt.Sprintf("no peer of %s is available", e.gpuName(c.GPU))
	}
	return ""
}

func (e *Exam) allAvailable() bool {
	for gpu := range e.machine.GPUs {
		if !e.available(gpu) {
			return false
		}
	}
	return true
}

func (e *Exam) available(gpu int) bool {
	return e.inUse(gpu) == "" && e.full[gpu] == "" && e.faulted[gpu] == ""
}

// link returns the path between two GPUs, which is the zero Link when it is unknown.
func (e *Exam) link(a, b int) transfer.Link {
	if links := e.machine.GPUs[a].Links; b < len(links) {
		return links[b]
	}
	return transfer.Link{}
}

func (e *Exam) peers(a, b int) bool { return a != b && e.machine.GPUs[a].Peers[b] }
