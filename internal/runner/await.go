package runner

import (
	"context"
	"fmt"
	"time"
)

// Grace is how long a blocked call is waited for once the run has been told to stop.
const Grace = 3 * time.Second

// proportionalGrace, as a grace, grows with the time that the call has run. An endless test still
// has to end its iteration and validate it, neither of which takes longer than all before.
const proportionalGrace time.Duration = -1

// Await returns what call returns. If ctx ends and call has not returned within
// grace, it leaves call behind and returns an error that wraps the cause of ctx.
//
// A call into the driver, a read of stdin and a write to a full pipe can all block
// for ever, and none may keep the finished results from being written.
func Await[T any](ctx context.Context, grace time.Duration, call func() (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	done, began := make(chan outcome, 1), time.Now()
	go func() {
		value, err := call()
		done <- outcome{value, err}
	}()
	select {
	case o := <-done:
		return o.value, o.err
	case <-ctx.Done():
	}
	if grace == proportionalGrace {
		grace = Grace + 2*time.Since(began)
	}
	select {
	case o := <-done:
		return o.value, o.err
	case <-time.After(grace):
		var none T
		return none, abandoned{context.Cause(ctx)}
	}
}

// abandoned is the error for a call that was left behind.
type abandoned struct{ cause error }

func (a abandoned) Error() string { return fmt.Sprintf("still blocked after the run was %s", a.cause) }
func (a abandoned) Unwrap() error { return a.cause }
