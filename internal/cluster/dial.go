package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/go-transferbench/transferbench/transfer"
)

const (
	// headStart is what each of rank 0's addresses has over the next.
	headStart = 250 * time.Millisecond
	// The pause between two tries at an address doubles from firstPause to longestPause.
	firstPause, longestPause = 10 * time.Millisecond, 500 * time.Millisecond
)

// Join dials rank 0 at each of its addresses, again and again until one answers. The error
// is a [*transfer.LostRank] if none did within the limit, and the context's cause if that ended.
func Join(ctx context.Context, addresses []string, config Config) (*Follower, error) {
	limited, stop := context.WithDeadline(ctx, config.Began.Add(config.JoinLimit))
	defer stop()
	greeting := &hello{Rank: config.Rank, Size: config.Size, Intent: config.Intent.clipped()}
	for {
		c, errs := reachAny(limited, addresses, config.Key)
		if c == nil {
			if ctx.Err() != nil {
				return nil, context.Cause(ctx)
			}
			return nil, unreached(addresses, errs, config.JoinLimit)
		}
		c.send(greeting)
		answer, _ := c.decoder.decode(maxGreeting) // rank 0 may have made room for others, so it is tried again
		w, ok := answer.(*welcome)
		if ok && w.Refusal == "" && c.raw.SetDeadline(time.Time{}) == nil {
			return &Follower{connection: c, silenceLimit: w.SilenceLimit, cancels: map[uint64]context.CancelFunc{}}, nil
		}
		c.close()
		if ok && w.Refusal != "" {
			return nil, errors.New(w.Refusal)
		}
		wait(limited, nil, longestPause)
	}
}

// unreached explains why no address led to rank 0.
func unreached(addresses []string, errs []error, limit time.Duration) error {
	causes, unauthenticated := make([]string, len(errs)), 0
	for i, err := range errs {
		causes[i] = fmt.Sprintf("%s (%v)", addresses[i], plainError(err))
		if errors.Is(err, errWrongSecret) {
			unauthenticated++
		}
	}
	if unauthenticated == len(errs) {
		return fmt.Errorf("the process at %s does not hold this rank's secret: give every rank the same TB_TOKEN, "+
			"and each job a port of its own", strings.Join(addresses, ", "))
	}
	return &transfer.LostRank{Rank: 0, Reason: fmt.Sprintf("it did not answer within %s at %s", limit, strings.Join(causes, ", "))}
}

// reachAny returns a connection to the first address that proves itself, or else an error for each.
func reachAny(ctx context.Context, addresses []string, key Key) (first *connection, errs []error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	connections := make(chan *connection)
	errs = make([]error, len(addresses))
	for i, address := range addresses {
		go func() {
			wait(ctx, nil, time.Duration(i)*headStart)
			var c *connection
			c, errs[i] = reach(ctx, address, key)
			connections <- c
		}()
	}
	for range addresses {
		if c := <-connections; c != nil && first == nil {
			first = c
			stop()
		} else if c != nil {
			c.close()
		}
	}
	return first, errs
}

// reach tries one address until the context ends, or a process with another secret answers.
func reach(ctx context.Context, address string, key Key) (*connection, error) {
	cause := errors.New("no answer")
	for pause := firstPause; ctx.Err() == nil; pause = min(2*pause, longestPause) {
		c, err := try(ctx, address, key)
		if err == nil || errors.Is(err, errWrongSecret) {
			return c, err
		}
		// A try that was cut short says less than the one before.
		var netErr net.Error
		if ctx.Err() == nil && (!errors.As(err, &netErr) || !netErr.Timeout()) {
			cause = err
		}
		wait(ctx, nil, pause)
	}
	return nil, cause
}

func try(ctx context.Context, address string, key Key) (*connection, error) {
	// Go turns Nagle's algorithm off for every TCP connection.
	dialer := net.Dialer{Timeout: handshakeLimit}
	raw, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	keep := context.AfterFunc(ctx, func() { _ = raw.Close() })
	c, err := proveToLeader(raw, key)
	if !keep() {
		return nil, ctx.Err()
	}
	if err != nil {
		_ = raw.Close()
	}
	return c, err
}
