package preset

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/preset/shared"
	"github.com/go-transferbench/transferbench/internal/render"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/parser"
)

func Upload() command.Command {
	return command.Command{
		Name: "upload", Summary: "Copy from the host to each GPU in turn", Example: "upload 64M", Title: "Upload",
		Settings: []settings.Any{shared.NumGPUs},
		Run: func(r *runner.Runner) error {
			gpus, err := shared.RequireGPUs(r)
			r.Expect(len(gpus))
			for _, gpu := range gpus {
				test, err := parser.Line(fmt.Sprintf("1 1 (P%d D%[1]d G%[1]d)", gpu.Index), r.Machine)
				if err != nil {
					return err
				}
				r.Show(r.Run(runner.Case{Test: test}))
			}
			return err
		},
	}
}

func TestThePresetOfTheGuideRuns(t *testing.T) {
	guide, guideErr := os.ReadFile("../../CONTRIBUTING.md")
	source, err := os.ReadFile("upload_test.go")
	_, shown, _ := strings.Cut(string(guide), "```go\n")
	if shown, _, _ = strings.Cut(shown, "```"); shown == "" || !strings.Contains(string(source), shown) {
		t.Errorf("CONTRIBUTING.md does not show this file's preset (%v, %v)", guideErr, err)
	}
	p, engine := Upload(), &labelling{}
	values, _, err := p.Resolve(nil, settings.Input{Getenv: func(string) string { return "" }})
	if err != nil {
		t.Fatal(err)
	}
	w := render.NewWriter(result.Document{}, render.Layout{}, values, render.NewConsole(io.Discard, 0), []*render.Output{{Format: render.Text, To: io.Discard}})
	err = p.Run(runner.New(t.Context(), runner.Config{Engine: engine, Machine: testMachine, Settings: values, Report: w}))
	if want := []string{"1 1 (P0->D0->G0)", "1 1 (P1->D1->G1)"}; err != nil || !slices.Equal(engine.ran, want) {
		t.Errorf("it ran %q (%v), want %q", engine.ran, err, want)
	}
}
