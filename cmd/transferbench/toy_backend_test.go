package main

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/cuda/schedule"
	"github.com/go-transferbench/transferbench/internal/engine"
	"github.com/go-transferbench/transferbench/internal/engine/backend"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/transfer"
)

// The test binary is also the command, so this registers a toy backend for the one process that asks for it.
func init() {
	if mode := os.Getenv("TOY_BACKEND"); mode != "" {
		engine.Register(func() backend.Backend { return toyBackend{skipsAWord: mode == "faulty"} })
	}
}

// toyBackend takes over executor C, and copies with Go's own copy.
type toyBackend struct{ skipsAWord bool }

func (toyBackend) Accept(t *backend.Transfer, options *transfer.Options) bool {
	if t.Exe.Kind != transfer.CPU {
		return false
	}
	backend.AcceptCopy(t, transfer.CPU, options)
	return true
}

func (toyBackend) Refusal(c backend.Checker) *transfer.Refusal {
	return c.Copy(backend.CopyRules{Reaches: func(m transfer.Mem, _ bool) string {
		if m.Kind != transfer.Pageable {
			return "the toy reaches only pageable memory"
		}
		return ""
	}})
}

func (toyBackend) Needs(t *backend.Transfer, options *transfer.Options) backend.Needs {
	return backend.CopyNeeds(t, options, false)
}

func (toyBackend) SlowestSeconds(*backend.Transfer, *backend.Env) float64 { return 1 }

func (b toyBackend) Prepare(env *backend.Env, transfers []*backend.Transfer) (backend.Work, error) {
	for _, t := range transfers {
		t.Method = "a toy"
	}
	return toyWork{toyBackend: b, env: env, transfers: transfers}, nil
}

type toyWork struct {
	backend.Passive
	toyBackend
	env       *backend.Env
	transfers []*backend.Transfer
}

func (w toyWork) Start() {
	host := w.env.Host
	for _, t := range w.transfers {
		from, to := host.Spans(t.Buffers[0].Data(), t.Bytes)[0].Words, host.Spans(t.Buffers[1].Data(), t.Bytes)[0].Words
		if w.skipsAWord {
			from = from[:len(from)-1]
		}
		began := host.Now()
		copy(to, from)
		ran := schedule.Interval{Stop: (host.Now() - began).Seconds()}
		t.Outcome = schedule.Outcome{Own: ran, Launch: ran}
	}
}

// The toy has no code that allocates, fills, repeats, validates or reports.
func TestAToyBackendRunsThroughTheCommand(t *testing.T) {
	run := func(mode, line string, code int) (doc result.Document, stderr string) {
		var messages strings.Builder
		cmd := command(t, "", "cmdline", "64K", line, "--format", "json", "--num-iterations", "4")
		cmd.Env, cmd.Stderr = append(cmd.Env, "TOY_BACKEND="+mode), &messages
		stdout, err := cmd.Output()
		wantExit(t, err, code)
		check(t, json.Unmarshal(stdout, &doc))
		return doc, messages.String()
	}
	doc, _ := run("sound", "1 1 H0 C0 H0", 0)
	if test := doc.Tests[0]; test.Status != result.OK || test.Transfers[0].Method != "a toy" || len(test.Transfers[0].Seconds) != 4 {
		t.Errorf("the toy gave %+v", test)
	}
	doc, _ = run("faulty", "1 1 H0 C0 H0", 3)
	if wrong := doc.Tests[0].Transfers[0].Mismatch; wrong == nil || wrong.Offset != 64<<10-4 {
		t.Errorf("the toy that leaves out the last word gave %+v", doc.Tests[0])
	}
	if _, stderr := run("sound", "1 1 C0 C0 H0", 1); !strings.Contains(stderr, "the toy reaches only pageable memory") {
		t.Errorf("the toy's refusal gave %s", stderr)
	}
}
