package runner

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/go-transferbench/transferbench/internal/render"
	"github.com/go-transferbench/transferbench/transfer"
)

// pauser returns the hook of USE_INTERACTIVE, which gives time to attach a profiler
// or a debugger. It does not wait once stdin has ended.
func pauser(ctx context.Context, notation transfer.Notation, stdin io.Reader, console *render.Console) func(transfer.Stage, [][]transfer.Buffer) error {
	lines := bufio.NewReader(stdin)
	return func(at transfer.Stage, buffers [][]transfer.Buffer) error {
		select {
		case <-ctx.Done():
			// Endless iterations end with an interruption, and still have to be validated.
			return nil
		default:
		}
		if at == transfer.BeforeWarmups {
			for i, ends := range buffers {
				for _, buffer := range ends {
					console.Print(fmt.Sprintf("Transfer %d: %s is at %#x\n", i, notation.Mem(buffer.Mem), buffer.Address))
				}
			}
			console.Print("Memory is prepared. Press Enter to start the transfers.\n")
		} else {
			console.Print("The transfers have ended. Press Enter to validate them.\n")
		}
		_, err := Await(ctx, 0, func() (string, error) { return lines.ReadString('\n') })
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, io.EOF):
			return nil
		}
		return err
	}
}
