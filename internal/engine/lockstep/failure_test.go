package lockstep

import (
	"errors"
	"fmt"
	"testing"

	"github.com/go-transferbench/transferbench/internal/cuda/cu"
)

func TestTheDriversCodeCrossesRanks(t *testing.T) {
	got := Pack(fmt.Errorf("GPU 1: %w", &cu.Error{Call: "cuEventQuery", Code: cu.ErrECC}))
	if !errors.Is(got.Err(), cu.ErrECC) || cu.Faulted(Pack(errors.New("other")).Err()) {
		t.Errorf("it is sent as %#v", got)
	}
}
