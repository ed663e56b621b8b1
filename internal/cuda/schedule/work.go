package schedule

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/go-transferbench/transferbench/internal/cuda/startgate"
	"github.com/go-transferbench/transferbench/internal/defaults"
	"github.com/go-transferbench/transferbench/transfer"
)

// Work is a set of jobs that start together. An iteration is [Work.Arm], [Work.Start],
// polling [Work.Finished], and [Work.Outcomes]. None of those allocates.
type Work struct {
	gate *startgate.Gate
	gpus []*gpuWork
	// planned and outcomes have an entry for each job.
	planned  []plannedJob
	outcomes []Outcome
}

// Prepare loads the kernels and makes the streams that the jobs need. It ends any earlier
// Work of the System. Of the options it reads SubIterations, BlockBytes, StreamPerTransfer,
// Kernel, Bulk and PingPong, which must be in range, and whether there is a Load.
func (s *System) Prepare(jobs []Job, options transfer.Options) (*Work, error) {
	options.SubIterations = cmp.Or(options.SubIterations, 1)
	options.BlockBytes = cmp.Or(options.BlockBytes, defaults.BlockBytes)
	w := &Work{gate: &s.gate, planned: make([]plannedJob, len(jobs)), outcomes: make([]Outcome, len(jobs))}
	byGPU := map[int]*gpuWork{}
	on := func(gpu int) *gpuWork {
		if byGPU[gpu] == nil {
			byGPU[gpu] = &gpuWork{gate: &s.gate}
		}
		return byGPU[gpu]
	}
	for i, job := range jobs {
		p := &w.planned[i]
		*p = plannedJob{Job: job, outcome: &w.outcomes[i]}
		if job.Pong == nil {
			on(job.GPU).jobs = append(on(job.GPU).jobs, p)
			continue
		}
		p.pingPong, p.method = s.newPingPong(&job, options), "1 thread for each half"
		ping, pong := on(s.card(job.GPU)), on(s.card(job.Pong.GPU))
		ping.halves = append(ping.halves, &p.pingPong.ping)
		pong.halves = append(pong.halves, &p.pingPong.pong)
	}
	for _, index := range slices.Sorted(maps.Keys(byGPU)) {
		device, err := s.Device(index)
		if err != nil {
			return nil, err
		}
		gpu := byGPU[index]
		gpu.device = device
		if err := gpu.plan(options, s.queues); err != nil {
			return nil, gpu.device.blame(err)
		}
		w.gpus = append(w.gpus, gpu)
	}
	return w, nil
}

// Method says in a few words how a job is carried out.
func (w *Work) Method(job int) string { return w.planned[job].method }

// Warnings say why jobs are Queued.
func (w *Work) Warnings() []string {
	var warnings []string
	for _, gpu := range w.gpus {
		for _, cause := range gpu.contention {
			warnings = append(warnings, fmt.Sprintf("on GPU %d, %s, so each transfer is timed from their common start", gpu.device.index, cause))
		}
	}
	if w.gate.Off() {
		warnings = append(warnings, "kernel launches block, as they do under a profiler, so the start gate is off: "+
			"times are the host's, include launch cost, and run from the common start")
	}
	return warnings
}

// Issuers returns the calls that would deadlock behind the gate. In every iteration,
// each must be called once after [Work.Start], from a thread of its own.
func (w *Work) Issuers() []func() error {
	var issuers []func() error
	for _, gpu := range w.gpus {
		for _, q := range gpu.queues {
			if q.ownThread {
				issuers = append(issuers, func() error { return gpu.device.blame(q.issue()) })
			}
		}
	}
	return issuers
}

// Arm queues one iteration behind the gate. After an error, only [Work.Drained] may be called.
func (w *Work) Arm() error {
	w.gate.Shut()
	for _, gpu := range w.gpus {
		if err := gpu.arm(); err != nil {
			w.gate.Open()
			return gpu.device.blame(err)
		}
	}
	return nil
}

// Start opens the gate.
func (w *Work) Start() {
	w.gate.Open()
	for _, gpu := range w.gpus {
		gpu.start()
	}
}

// Finished reports whether the iteration has ended on every GPU.
func (w *Work) Finished() (bool, error) {
	for _, gpu := range w.gpus {
		for _, q := range gpu.queues {
			if done, err := q.steps[len(q.steps)-1].reached(); !done {
				return false, gpu.device.blame(err)
			}
		}
	}
	return true, nil
}

// JobFinished reports whether one job has ended, though others of its launch may not have.
func (w *Work) JobFinished(job int) bool {
	p := &w.planned[job]
	if p.pingPong != nil {
		return p.pingPong.ended()
	}
	if len(p.stamps) > 0 && !p.step.done {
		return p.stamped()
	}
	done, _ := p.step.reached() // Finished reports the error.
	return done
}

// Outcomes returns an entry for each job of an iteration that has finished, valid until the next.
// It returns none if the gate gave way early; the jobs must then be prepared and run again.
func (w *Work) Outcomes() ([]Outcome, error) {
	if !w.gate.Held() {
		return nil, nil
	}
	for _, gpu := range w.gpus {
		if err := gpu.collect(); err != nil {
			return nil, gpu.device.blame(err)
		}
	}
	for i := range w.planned {
		if p := &w.planned[i]; p.pingPong != nil {
			*p.outcome = p.pingPong.outcome(w.gate.Params().Ticket)
		}
	}
	return w.outcomes, nil
}

// Drained reports whether the GPUs have let go of the buffers after an iteration
// that was given up. The Work cannot be armed again.
func (w *Work) Drained() bool {
	for _, gpu := range w.gpus {
		for _, q := range gpu.queues {
			if !q.drained() {
				return false
			}
		}
	}
	return true
}
