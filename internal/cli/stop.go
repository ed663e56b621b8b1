package cli

import (
	"context"
	"errors"

	"github.com/go-transferbench/transferbench/internal/cluster"
	"github.com/go-transferbench/transferbench/internal/result"
)

// An interruption is what ended a run early. Its text completes "The run was ...".
type interruption struct {
	text     string
	severity cluster.Severity
	exitCode int
	// call is set when a driver call has not returned.
	call *cluster.StuckCall
	// rank is where it happened.
	rank int
}

func (i *interruption) Error() string { return i.text }

func (i *interruption) verdict() result.Verdict {
	if i.exitCode == int(result.Stuck) {
		return result.Stuck
	}
	return result.Incomplete
}

// A stopper ends a run. It has a context for each severity, which ends with an interruption of that severity
// or a higher one. A signal or a hung driver can therefore still end what a time limit has left to finish.
type stopper struct {
	contexts [cluster.Severities]context.Context
	cancels  [cluster.Severities]context.CancelCauseFunc
}

func newStopper() *stopper {
	s, parent := &stopper{}, context.Background()
	for severity := cluster.Severities - 1; severity >= 0; severity-- {
		s.contexts[severity], s.cancels[severity] = context.WithCancelCause(parent)
		parent = s.contexts[severity]
	}
	return s
}

func (s *stopper) stop(cause *interruption) { s.cancels[cause.severity](cause) }

// context ends with any interruption.
func (s *stopper) context() context.Context { return s.contexts[cluster.TimeLimit] }

// cause returns the first of the most severe interruptions so far, or nil.
func (s *stopper) cause() (cause *interruption) {
	for _, ctx := range s.contexts {
		errors.As(context.Cause(ctx), &cause)
	}
	return cause
}
