package launch

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"time"
)

// pmixLibrary has had this name since PMIx 2.
const pmixLibrary = "libpmix.so.2"

// errNotYet means that rank 0 may still publish.
var errNotYet = errors.New("not published yet")

// pmix reaches the launcher's PMIx server through the library.
type pmix struct{ library string }

func (pmix) String() string { return "PMIx" }

func (p pmix) broadcast(ctx context.Context, rank int, text string) (string, func(), error) {
	type outcome struct {
		text string
		err  error
	}
	received, leaving, left := make(chan outcome, 1), make(chan struct{}), make(chan struct{})
	// Some of the library's calls cannot be interrupted, so they are left behind if they take too long.
	go func() {
		defer close(left)
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		client, err := openPMIx(p.library)
		if err != nil {
			received <- outcome{err: err}
			return
		}
		defer client.finalize()
		text, err := broadcastPMIx(ctx, client, rank, text)
		received <- outcome{text, err}
		<-leaving
	}()
	leave := sync.OnceFunc(func() {
		close(leaving)
		select {
		case <-left:
		case <-time.After(leaveLimit):
		}
	})
	select {
	case got := <-received:
		return got.text, leave, got.err
	case <-ctx.Done():
		return "", leave, ctx.Err()
	}
}

// pmixClient is an initialised libpmix.
type pmixClient interface {
	publish(text string) error
	// fence waits for all ranks, and gathers what they have published, if it can.
	fence(ctx context.Context)
	// fetch returns what rank 0 has published, or errNotYet.
	fetch(ctx context.Context) (string, error)
	finalize()
}

func broadcastPMIx(ctx context.Context, client pmixClient, rank int, text string) (string, error) {
	if rank == 0 {
		if err := client.publish(text); err != nil {
			return "", err
		}
	}
	// Without the fence a server fetches what it is asked for, so one that fails or lacks a rank is no obstacle.
	// It comes first because Open MPI 5 can lose a question that arrives before rank 0 has published.
	patience, cancel := halfway(ctx)
	defer cancel()
	client.fence(patience)
	if rank == 0 || ctx.Err() != nil {
		return text, ctx.Err()
	}
	for {
		if text, err := client.fetch(ctx); !errors.Is(err, errNotYet) {
			return text, err
		}
		if err := pause(ctx, askEvery); err != nil {
			return "", err
		}
	}
}
