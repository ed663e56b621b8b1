package cli

import (
	"context"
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

func bySignal(received os.Signal) *interruption {
	number := received.(syscall.Signal)
	return &interruption{text: "interrupted by " + unix.SignalName(number), severity: cluster.Abort, exitCode: 128 + int(number)}
}

// echoTime is how soon after a signal another counts as the same one. timeout(1) and
// job launchers signal both the process and its group.
const echoTime = 100 * time.Millisecond

// watch returns a stopper that ends the run at the first signal, or after limit if that is not 0.
// A second signal ends the process.
func watch(limit time.Duration) *stopper {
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
			if time.Since(first) > echoTime {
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

// impatient is a writer that gives up on a reader that has stalled, once the run has been told to stop.
type impatient struct {
	ctx context.Context
	to  io.Writer
	err error
}

func (w *impatient) Write(data []byte) (written int, _ error) {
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
