package preset

import (
	"context"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/render"
	"github.com/go-transferbench/transferbench/transfer"
)

// rallying is an engine whose round trips spell out their halves: the tens of microseconds
// are the GPU that serves and the units the one that answers, counting from 1.
type rallying struct{ labelling }

func (e *rallying) Run(_ context.Context, test transfer.Test, _ transfer.Options) (transfer.Result, error) {
	e.ran = append(e.ran, test.String())
	var result transfer.Result
	for _, t := range test.Transfers {
		mean := float64(10*(t.Exe.Index+1)+t.Pong.Exe.Index+1) / 1e6
		timing := transfer.Timing{Mean: mean, Seconds: []float64{mean / 2, mean * 3 / 2}}
		result.Transfers = append(result.Transfers, transfer.TransferResult{Transfer: t, Timing: timing, Validated: true})
	}
	return result, nil
}

func TestLatencyPresets(t *testing.T) {
	for file, command := range map[string]string{
		"p2p_latency.txt":            "p2p_latency",
		"p2p_latency_remote.csv":     "USE_REMOTE_READ=1 GPU_MEM_TYPE=1 NUM_LAPS=5 p2p_latency",
		"one2all_latency.txt":        "one2all_latency",
		"a2a_latency.txt":            "a2a_latency",
		"a2a_latency_iterations.txt": "A2A_LOCAL=1 SHOW_ITERATIONS=1 a2a_latency",
	} {
		format, err := render.FormatOfFile(file)
		if err != nil {
			t.Fatal(err)
		}
		engine := &rallying{}
		output := playOn(t, engine, command, format)
		Golden(t, filepath.Join("testdata", file), output+"\nTests:\n"+strings.Join(engine.ran, "\n")+"\n")
	}
}
