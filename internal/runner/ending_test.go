package runner

import (
	"context"
	"testing"

	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/transfer"
)

// The limit comes during the second test of an endless run. The engine gives that test up if it is told to.
func TestTheLimitOfAnEndlessRunLetsItsTestFinish(t *testing.T) {
	for want, finish := range map[result.Verdict]step{
		result.Pass:    succeed,
		result.Stuck:   failWith(transfer.ErrStuck, transfer.TransferResult{Stuck: true}),
		result.Corrupt: failWith(transfer.ErrMismatch),
	} {
		r, doc := newRunner(t, nil, nil, succeed, func(ctx context.Context, reachLimit func()) (transfer.Result, error) {
			reachLimit()
			if ctx.Err() != nil {
				return transfer.Result{}, ctx.Err()
			}
			return finish(ctx, nil)
		})
		r.config.Abort = t.Context()
		r.Endless()
		r.Run(oneCopy)
		if last := r.Run(oneCopy); last.Status == result.Skipped || doc.Verdict != want || !r.Stopped() || !r.EndedAtLimit() {
			t.Errorf("the last test is %s, and the verdict %s, want %s", last.Status, doc.Verdict, want)
		}
	}
}

func TestUnusableGPUsSpoilOnlyARunThatTestsSomething(t *testing.T) {
	for tests, want := range []result.Verdict{result.Pass, result.Incomplete} {
		r, doc := newRunner(t, nil, nil, succeed)
		r.config.UnusableGPUs = "the GPUs were not tested"
		for range tests {
			r.Run(oneCopy)
		}
		r.Finish()
		if doc.Verdict != want {
			t.Errorf("after %d tests the verdict is %s", tests, doc.Verdict)
		}
	}
}
