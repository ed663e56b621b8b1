package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/go-transferbench/transferbench/internal/cluster"
	"github.com/go-transferbench/transferbench/internal/machine"
	"github.com/go-transferbench/transferbench/internal/render"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/transfer"
)

// followers are the other processes of a job, as rank 0 sees them.
type followers struct {
	// leader is nil for a process that runs alone, and until rank 0 listens.
	leader  *cluster.Leader
	stopper *stopper
}

// gather waits for the other ranks. Its error has the request's own, beside theirs.
func (f *followers) gather(ctx context.Context, r *request, console *render.Console) (err error) {
	m := newRendezvous(r)
	defer m.announceProblems(console)()
	console.Status(fmt.Sprintf("Waiting for %d ranks", r.job.Size))
	f.leader, err = m.lead(ctx, console, f.stop)
	defer m.leave()
	if err != nil {
		return errors.Join(r.err, err)
	}
	return f.leader.Gather(ctx)
}

// stop ends the run for a reason that came from another rank.
func (f *followers) stop(cause error) {
	var lost *transfer.LostRank
	var asked *cluster.Interruption
	switch {
	case errors.As(cause, &lost):
		text := fmt.Sprintf("stopped by the loss of rank R%d", lost.Rank)
		f.stopper.stop(&interruption{text: text, severity: cluster.Abort, exitCode: cluster.ExitLost})
	case errors.As(cause, &asked):
		f.stopper.stop(&interruption{text: asked.Error(), severity: asked.Severity, exitCode: asked.ExitCode, call: asked.Call, rank: asked.Rank})
	}
}

// open opens the machine of every rank, and returns one that spans them.
func (f *followers) open(ctx context.Context, r *request) (*openedMachine, error) {
	own := &localRank{request: r}
	all, warnings, err := f.leader.Open(ctx, own.Open)
	if err != nil {
		return nil, err
	}
	m := own.machine.Load()
	m.Description = machine.DescribeJob(all, warnings)
	m.engine.Lead(f.leader.Members(), m.Topology.Ranks)
	m.engine.others = f.leader
	return m, nil
}

// closeMachines releases the machine of every rank, and reports whether that ended before the run was stopped.
func closeMachines(r *request, m *openedMachine, others *followers, console *render.Console) bool {
	ctx := r.stopper.context()
	if ctx.Err() != nil {
		// The time limit was the run's normal end.
		ctx = r.stopper.contexts[cluster.Abort]
	}
	_, err := runner.Await(ctx, runner.Grace, func() (struct{}, error) {
		var ranks sync.WaitGroup
		if others.leader != nil {
			ranks.Go(others.leader.CloseMachines)
		}
		m.close(r, console)
		ranks.Wait()
		return struct{}{}, nil
	})
	return err == nil
}

// settle returns the ranks that were lost at any time, also where no test noticed.
func (f *followers) settle(ctx context.Context) []*transfer.LostRank {
	if f.leader == nil {
		return nil
	}
	return f.leader.Settle(ctx)
}

func (f *followers) release(exitCode int) {
	if f.leader != nil {
		f.leader.Release(exitCode)
	}
}

// refuseJob is refuse for rank 0 of several, which first has to tell the others.
func refuseJob(r *request) int {
	ctx, others := r.stopper.context(), &followers{stopper: r.stopper}
	code := refuseRank(others.gather(ctx, r, render.NewConsole(os.Stderr, 0)))
	for _, lost := range others.settle(ctx) {
		code = max(code, refuseRank(lost))
	}
	others.release(code)
	return code
}
