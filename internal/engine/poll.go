package engine

import (
	"context"
	"time"
)

// startAndWait releases everything that is armed, and waits for it under a watchdog.
func (r *race) startAndWait(ctx context.Context) (err error) {
	dog := newWatchdog(r.engine.host)
	r.began = dog.began
	if r.work != nil {
		r.work.Start()
	}
	if r.crew != nil {
		r.crew.Open()
	}
	for _, t := range r.traffic {
		t.began = r.engine.host.Now()
		t.Start()
	}
	for done := false; err == nil && !done; {
		if done, err = r.poll(&dog); !done && err == nil && dog.due() {
			err = r.watch(ctx, &dog)
		}
	}
	return err
}

// awaitHost waits a little for the adapters and the threads, which keep their own times.
// Blocking leaves this CPU to them. Only the host's clock needs to see each end as it comes.
func (r *race) awaitHost() (done bool) {
	limit := lookEvery
	if r.hostClock && r.work != nil {
		limit = 0
	} else if len(r.loads) > 0 {
		limit = feedEvery
	}
	done = true
	for _, t := range r.traffic {
		if !t.Wait(limit) {
			done, limit = false, 0
		}
	}
	return (r.crew == nil || r.crew.Wait(limit)) && done
}

// poll waits a little, and reports whether the iteration is over.
func (r *race) poll(dog *watchdog) (done bool, err error) {
	clock := r.engine.host
	if err := r.feed(); err != nil {
		return false, err
	}
	hostDone := r.awaitHost()
	if r.work == nil {
		if hostDone {
			r.took = max(r.lastStop()-dog.began, 0)
		}
		return hostDone, nil
	}
	if done, err = r.work.Finished(); err != nil {
		return false, err
	}
	for task := r.firstIssuer; task < r.tasks; task++ {
		if report := r.crew.Report(task); report.Done && report.Err != nil {
			return false, report.Err
		}
	}
	if r.hostClock {
		for i := range r.runners {
			if each := &r.runners[i]; each.seen == 0 && (done && hostDone || r.finished(each)) {
				each.seen = clock.Now() - dog.began
			}
		}
	}
	if r.mixed && r.moved == 0 && (done && hostDone || r.onlyPingPongsLeft()) {
		r.moved = clock.Now() - dog.began
	}
	if done && hostDone {
		r.took = clock.Now() - dog.began
		return true, nil
	}
	if hostDone || r.hostClock {
		waited := dog.waited()
		if len(r.loads) > 0 {
			waited = min(waited, time.Second) // The pause grows with it, and must stay short.
		}
		clock.Idle(waited)
	}
	return false, nil
}

// lastStop returns when the last CPU thread or networked transfer ended.
func (r *race) lastStop() (stop time.Duration) {
	for task := range r.firstIssuer {
		stop = max(stop, r.crew.Report(task).Stop)
	}
	for _, t := range r.traffic {
		for end := range t.partners {
			stop = max(stop, t.began+t.Outcome(end).Stop)
		}
	}
	return stop
}

func (r *race) finished(each *runner) bool {
	switch {
	case each.networked():
		return each.progress().Done
	case each.onGPU():
		return !each.hasJob() || r.work.JobFinished(each.job)
	}
	for thread := range each.SubExecutors {
		if !r.crew.Report(each.job + thread).Done {
			return false
		}
	}
	return true
}
