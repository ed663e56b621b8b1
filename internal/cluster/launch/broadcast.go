package launch

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"time"
)

// MaxPayload is the most that rank 0 can broadcast.
const MaxPayload = 4096

// ErrSilent is in the error of [Job.Broadcast] when its context ended before rank 0 was heard from.
var ErrSilent = errors.New("rank 0 was not heard from")

const (
	// key is what the payload is filed under.
	key = "transferbench"
	// leaveLimit is how long a launcher is given to see a rank off.
	leaveLimit = 2 * time.Second
	// askEvery is the pause before a rank asks again for what rank 0 has not yet published.
	askEvery = 100 * time.Millisecond
)

// encoding has none of the characters that PMI gives a meaning.
var encoding = base64.RawURLEncoding

// exchange is a launcher's way to pass text from rank 0 to the others.
type exchange interface {
	fmt.Stringer
	// broadcast is as Job.Broadcast, but leave may be nil with an error.
	broadcast(ctx context.Context, rank int, text string) (received string, leave func(), err error)
}

// Exchanges reports whether the launcher offers what [Job.Broadcast] needs.
func (j Job) Exchanges() bool { return j.exchange != nil }

// Broadcast gives every rank the payload of rank 0; that of the others is ignored. Every rank calls it, once.
// It waits for a missing rank for only half of the time to the context's deadline, so that the others
// can still meet and find out which it is.
//
// Call leave when the ranks have met or given up, and in any case before the process exits, or the launcher
// takes it for a crash. It is never nil, can be called again, and returns within two seconds.
func (j Job) Broadcast(ctx context.Context, payload []byte) (received []byte, leave func(), err error) {
	if !j.Exchanges() {
		return nil, func() {}, errors.New("the launcher passes nothing between ranks")
	}
	if j.Rank == 0 && len(payload) > MaxPayload {
		return nil, func() {}, fmt.Errorf("%d bytes are too many to pass through the launcher, which takes %d", len(payload), MaxPayload)
	}
	text, leave, err := j.exchange.broadcast(ctx, j.Rank, encoding.EncodeToString(payload))
	if err == nil {
		if received, err = encoding.DecodeString(text); err == nil {
			return received, leave, nil
		}
	}
	if leave != nil {
		leave()
	}
	switch {
	case ctx.Err() == nil:
		err = fmt.Errorf("the ranks cannot meet through the %s of %s: %w; to do without it, set %s and %s",
			j.exchange, j.Launcher, err, HostVariable, TokenVariable)
	case j.Rank > 0:
		err = fmt.Errorf("%w through the %s of %s: %w", ErrSilent, j.exchange, j.Launcher, context.Cause(ctx))
	default:
		err = fmt.Errorf("the %s of %s did not answer: %w", j.exchange, j.Launcher, context.Cause(ctx))
	}
	return nil, func() {}, err
}

// halfway limits the wait for all ranks, which leaves those who are there the time to meet.
func halfway(ctx context.Context) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		return context.WithTimeout(ctx, time.Until(deadline)/2)
	}
	return context.WithCancel(ctx)
}

// pause waits before a rank asks again.
func pause(ctx context.Context, length time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(length):
		return nil
	}
}
