// Package speedoflight is the preset sol, which compares GPUs with their rated speed.
package speedoflight

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-transferbench/transferbench/internal/command"
	"github.com/go-transferbench/transferbench/internal/preset/shared"
	"github.com/go-transferbench/transferbench/internal/render/csv"
	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/settings"
	"github.com/go-transferbench/transferbench/internal/sol"
)

var (
	listPeaks = settings.Setting[bool]{
		Name: "PEAKS", Source: settings.FlagOnly, Type: settings.Switch, Default: "0",
		Help: "List the rated rates of the GPU named, or of all; it needs no GPU",
	}.Quiet()
	estimateTime = settings.Setting[bool]{
		Name: "ESTIMATE", Source: settings.FlagOnly, Type: settings.Switch, Default: "0",
		Help: "Give the least time for some work, on the GPU named or else those present",
	}.Quiet()
)

// Preset is the preset sol.
func Preset() command.Command {
	return command.Command{
		Name: "sol", Summary: "Set the GPUs beside their rated speed, or estimate the least time for some work",
		Example: "sol --estimate H200 bf16=2e15 float32=300T", Title: "Speed of light",
		MoreHelp: command.Section("Modes", []string{
			"sol\tMeasure memory bandwidth and the bf16 tensor rate, beside the rated figures",
			"sol --peaks H100\tRated rates by data type",
			"sol --estimate H200 bf16=2e15\tThe least time for so many operations in each type",
			"sol --estimate H200 --parameters 7B\tThe least time to train a transformer on a token",
		}),
		Settings: slices.Concat([]settings.Any{listPeaks, estimateTime}, estimateSettings,
			[]settings.Any{shared.GPUIndices, settings.Size.WithDefault("1G"), shared.KernelsOnly, shared.ReadSources, settings.NoLoad}),
		Operands: &command.Operands{Usage: "[NAME] [TYPE=COUNT...]", Split: splitSize},
		OwnCSV:   true, Columns: csv.RooflineColumns(),
		Alone: func(v *settings.Values) bool { return listPeaks.Get(v) || estimateTime.Get(v) },
		Run:   runSpeedOfLight,
	}
}

// sizeForm leaves out numbers such as 4090, which name a GPU.
var sizeForm = regexp.MustCompile(`(?i)^(\d{6,}|[\d.]+[kmg]i?b?)$`)

func splitSize(args []string) (operands, size []string) {
	if len(args) > 0 && sizeForm.MatchString(args[0]) {
		return args[1:], args[:1]
	}
	return args, nil
}

func runSpeedOfLight(r *runner.Runner) error {
	peaks, estimate := listPeaks.Get(r.Settings), estimateTime.Get(r.Settings)
	stray := slices.IndexFunc(estimateSettings, func(s settings.Any) bool { return given(r, s) })
	switch {
	case peaks && estimate:
		return errors.New("--peaks and --estimate cannot be given together")
	case (peaks || estimate) && settings.Size.Given(r.Settings):
		return settings.Size.Reject(r.Settings, "left out, since nothing is measured; work is given as TYPE=COUNT, or by --parameters")
	case estimate:
		return runEstimate(r)
	case stray >= 0:
		return fmt.Errorf("--%s needs --estimate", estimateSettings[stray].Describe().Flag())
	case peaks:
		return runPeaks(r)
	case len(r.Operands) > 0:
		return fmt.Errorf("unexpected argument %q: sol measures the GPUs that are present, and takes a name only with --peaks or --estimate", r.Operands[0])
	}
	return runRooflines(r)
}

// given is [settings.Setting.Given] for a setting of any type.
func given(r *runner.Runner, s settings.Any) bool {
	return settings.Setting[any]{Name: s.Describe().Name}.Given(r.Settings)
}

func runPeaks(r *runner.Runner) (err error) {
	ratings := sol.All()
	if len(r.Operands) > 0 {
		if ratings, err = sol.Find(strings.Join(r.Operands, " ")); err != nil {
			return err
		}
	}
	var (
		answer result.SpeedOfLight
		notes  numberedNotes
	)
	head := []string{"GPU", "Part", "SMs", "MHz"}
	for _, t := range sol.Types() {
		head = append(head, string(t))
	}
	table := text.Table{Borders: r.Style().Borders, Left: []int{0, 1}, Groups: []int{2, 4}}
	table.Heading(head...)
	for _, rating := range ratings {
		record := result.Rating{
			Name: rating.Name, Part: rating.Part, SMs: rating.SMs, BoostMHz: rating.BoostMHz, TFLOPS: map[string]result.Number{}, Notes: rating.Notes,
		}
		if rating.SMsDoubtful {
			record.Doubtful = []string{"sms"}
		}
		row := []string{rating.Name + notes.mark(rating.Notes), rating.Part, ratedText("%.0f", result.Known(float64(rating.SMs)), rating.SMsDoubtful), fmt.Sprint(rating.BoostMHz)}
		for _, t := range sol.Types() {
			tflops, doubtful := ratedFigure(rating, t)
			record.TFLOPS[string(t)] = tflops
			if doubtful {
				record.Doubtful = append(record.Doubtful, string(t))
			}
			row = append(row, ratedText("%.1f", tflops, doubtful))
		}
		table.Row(row...)
		answer.Ratings = append(answer.Ratings, record)
	}
	table.Rule()
	r.Answer("Rated dense tensor rates in TFLOP/s, or TOP/s for integers. A ? marks a doubtful figure.\n"+table.String()+notes.String(), answer)
	return nil
}

func ratedFigure(rating sol.Rating, t sol.Type) (tflops result.Number, doubtful bool) {
	if rate, ok := rating.Rates[t]; ok {
		return result.Known(rate.TFLOPS), rate.Doubtful
	}
	return result.Number{}, false
}

func ratedText(format string, f result.Number, doubtful bool) string {
	if doubtful {
		format += "?"
	}
	return csv.RatedCell(format, f)
}

// numberedNotes are what the rows of a table refer to.
type numberedNotes []string

// mark returns the reference to some notes, to follow a name, or "" if it has none.
func (n *numberedNotes) mark(notes []string) string {
	if len(notes) == 0 {
		return ""
	}
	text := strings.Join(notes, "; ")
	if !slices.Contains(*n, text) {
		*n = append(*n, text)
	}
	return fmt.Sprintf(" [%d]", slices.Index(*n, text)+1)
}

func (n *numberedNotes) String() (text string) {
	for i, note := range *n {
		text += fmt.Sprintf("[%d] %s\n", i+1, note)
	}
	return text
}
