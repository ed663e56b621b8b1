package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/go-transferbench/transferbench/internal/cluster"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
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

func bySignal(received os.Signal) *interruption {
	number := received.(syscall.Signal)
	return &interruption{text: "interrupted by " + unix.SignalName(number), severity: cluster.Abort, exitCode: 128 + int(number)}
}

// sameSignalWindow is how soon after a signal another counts as the same one. timeout(1) and
// job launchers signal both the process and its group.
const sameSignalWindow = 100 * time.Millisecond

// watchSignals returns a stopper that ends the run at the first signal, or after limit if that is not 0.
// A second signal ends the process.
func watchSignals(limit time.Duration) *stopper {
	s := newStopper()
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // It is under nohup.
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		s.stop(bySignal(<-signals))
		first := time.Now()
		for again := range signals {
			if time.Since(first) > sameSignalWindow {
				os.Exit(bySignal(again).exitCode)
			}
		}
	}()
	if limit > 0 {
		time.AfterFunc(limit, func() {
			s.stop(&interruption{text: fmt.Sprintf("stopped by its time limit of %s", limit), severity: cluster.TimeLimit, exitCode: int(result.Stuck)})
		})
	}
	return s
}

// interruptibleWriter is a writer that gives up on a reader that has stalled, once the run has been told to stop.
type interruptibleWriter struct {
	ctx context.Context
	to  io.Writer
	err error
}

func (w *interruptibleWriter) Write(data []byte) (written int, _ error) {
	// A pipe's worth at a time, so that a slow reader is not taken for a stalled one.
	const piece = 64 << 10
	for written < len(data) && w.err == nil {
		// A write that is left behind must not keep the caller's buffer.
		part := slices.Clone(data[written:min(written+piece, len(data))])
		var n int
		n, w.err = runner.Await(w.ctx, runner.Grace, func() (int, error) { return w.to.Write(part) })
		written += n
	}
	return written, w.err
}
