// Package cluster is the control channel of a job with several ranks.
//
// Rank 0 is the [Leader]. It listens until every other rank, a [Follower], has dialled it and
// both have proved that they hold the job's secret. The leader then calls on the followers
// until it gives them their exit code. Each end of a connection watches for the other's
// heartbeat. docs/cluster.md has the deadlines and the threat model.
package cluster

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/go-transferbench/transferbench/internal/engine/lockstep"
	"github.com/go-transferbench/transferbench/internal/machine"
	"github.com/go-transferbench/transferbench/internal/machine/telemetry"
)

// Config is a rank's part in a job.
type Config struct {
	Rank, Size int
	// Key is what [NewKey] made of the job's secret.
	Key Key
	// JoinLimit is how long the other ranks have to arrive, counted from Began, and then to open their machines.
	Began     time.Time
	JoinLimit time.Duration
	// SilenceLimit is how long a rank may go without a heartbeat. Rank 0's holds for all.
	SilenceLimit time.Duration
	Intent       Intent
}

// Handler does a follower's work. Open comes first, and Telemetry may be called during a step.
type Handler interface {
	// Open is given the address at which the other ranks can reach this one.
	Open(local netip.Addr) (machine.Description, error)
	lockstep.Participant
	telemetry.Source
	// Close releases the machine. It is the last call, and is left out if the job was cut short.
	Close()
}

// Severity says how much of a run an interruption ends.
type Severity int

const (
	// TimeLimit may be the normal end of a run, which then finishes the test that is under way.
	TimeLimit Severity = iota
	// Abort is a signal or a lost rank, after which only a test with endless iterations is finished.
	Abort
	// DriverHang leaves nothing that is worth waiting for.
	DriverHang
	// Severities is their number.
	Severities
)

// A StuckCall is a driver call that has not returned.
type StuckCall struct {
	// GPU is the index of the one that it is for, or -1.
	GPU     int
	Message string
	// Others names the calls that began later, and have not returned either.
	Others []string
}

// An Interruption is a follower's wish to end the job, because of a signal, its time limit or its driver.
type Interruption struct {
	Rank int
	// Text completes "The run was ...".
	Text     string
	ExitCode int
	Severity Severity
	Call     *StuckCall
}

func (i *Interruption) Error() string { return fmt.Sprintf("%s on rank R%d", i.Text, i.Rank) }

// ExitLost is the exit code of a job that has lost a rank.
const ExitLost = 4

// maxExitCode is the highest that the kernel passes on whole. It would turn 256 into a pass.
const maxExitCode = 255
