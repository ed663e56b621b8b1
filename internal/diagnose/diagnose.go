// Package diagnose names the fewest faulty parts that explain some measurements and telemetry.
//
// It serves healthcheck, compare, fleet, the outliers of the measuring presets and the NIC presets. Each of those
// decides which measurements are bad. [Graph.Blame] is the one algorithm that traces bad links to their GPUs, adapters,
// ranks and rails, and [SlowComponents] first rules out what a GPU's own memory, SMs or host link explain.
package diagnose

import "github.com/go-transferbench/transferbench/internal/result"

// Kind is what is wrong with a part.
type Kind = result.FindingKind

// The kinds of finding.
const (
	Stuck   Kind = "stuck"
	Corrupt Kind = "corrupt"
	Slow    Kind = "slow"
	// LinkDown is fewer NVLinks than there should be or a port that is down, and NoPeer the loss of peer access.
	LinkDown Kind = "link-down"
	NoPeer   Kind = "no-peer"
	Missing  Kind = "missing"
	// Faulted is a GPU that has stopped working during the run.
	Faulted Kind = "faulted"
	// Busy and NoMemory keep a GPU from being checked, and are no fault of the hardware.
	Busy     Kind = "busy"
	NoMemory Kind = "no-memory"
	// NoAccess is a rank whose software does not let others at its GPUs' memory.
	NoAccess Kind = "no-access"
)

// Area is the part of a GPU or a cluster that a finding concerns.
type Area = result.Area

// The areas.
const (
	WholeGPU  Area = "GPU"
	GPUMemory Area = "memory"
	HostLink  Area = "host link"
	PeerLinks Area = "peer links"
	PairLink  Area = "link"
	UnderLoad Area = "links under load"
	Compute   Area = "compute"
	// HostMemory is the area of what involves no GPU.
	HostMemory Area = "host memory"
	// Driver is software that keeps all the GPUs from being seen.
	Driver Area = "driver"

	WholeRank Area = "rank"
	Adapter   Area = "NIC"
	// Route is the network between two ranks, and Rail that between all.
	Route     Area = "route"
	Rail      Area = "network"
	GPUDirect Area = "GPUDirect"
	PodLinks  Area = "pod links"
)
