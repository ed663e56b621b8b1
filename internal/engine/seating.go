package engine

import (
	"fmt"

	"github.com/go-transferbench/transferbench/internal/machine/host"
	"github.com/go-transferbench/transferbench/transfer"
)

// Limits on the sub-executors that one test has on one rank.
const (
	// The crew also has a thread for each stream whose copies block.
	maxCPUThreads      = host.MaxThreads / 2
	maxGPUSubExecutors = 1 << 20
	maxConnections     = 1 << 16
	// halvesPerSM is half of the fewest blocks that the SM of any GPU holds, which leaves room for the gate.
	halvesPerSM = 8
)

// seating counts, by rank, what the transfers of a test take so far.
type seating map[int]*seats

type seats struct {
	cpuThreads, gpuSubExecutors, connections int
	// halves counts those of ping-pongs, by GPU.
	halves map[int]int
}

func (s seating) of(rank int) *seats {
	if s[rank] == nil {
		s[rank] = &seats{halves: map[int]int{}}
	}
	return s[rank]
}

// seat adds a transfer that has passed its own checks, and refuses it if its ranks have no room left.
func (s seating) seat(c checker) *transfer.Refusal {
	own := s.of(c.Exe.Rank)
	switch {
	case c.networked():
		for _, m := range c.ends() {
			if s.of(m.Rank).connections += c.SubExecutors; s.of(m.Rank).connections > maxConnections {
				return &transfer.Refusal{Part: transfer.PartSubExecutors, Reason: fmt.Sprintf(
					"a test may have at most %d queue pairs and connections on one rank", maxConnections)}
			}
		}
	case c.runs == transfer.CPU:
		own.cpuThreads += c.SubExecutors
	case c.runs != transfer.CopyEngine:
		own.gpuSubExecutors += c.SubExecutors
	}
	if own.cpuThreads > maxCPUThreads || own.gpuSubExecutors > maxGPUSubExecutors {
		return &transfer.Refusal{Part: transfer.PartSubExecutors, Reason: fmt.Sprintf(
			"a test may have at most %d CPU threads and %d GPU sub-executors in all", maxCPUThreads, maxGPUSubExecutors)}
	}
	// Halves that do not all run at once would wait for each other.
	for i, half := range c.halves {
		gpu := half.Exe.Index
		own.halves[gpu]++
		if most := halvesPerSM * c.home().GPUs[gpu].SMs; own.halves[gpu] > most {
			return &transfer.Refusal{Part: transfer.PartExecutor, Pong: i == 1,
				Reason: fmt.Sprintf("GPU %d can run at most %d halves of ping-pongs at once", gpu, most)}
		}
	}
	return nil
}
