package speedoflight

import (
	"slices"
	"strings"
	"time"

	"github.com/go-transferbench/transferbench/internal/cuda/ptx"
	"github.com/go-transferbench/transferbench/internal/preset/shared"
	"github.com/go-transferbench/transferbench/internal/render/text"
	"github.com/go-transferbench/transferbench/internal/result"
	"github.com/go-transferbench/transferbench/internal/runner"
	"github.com/go-transferbench/transferbench/internal/sol"
	"github.com/go-transferbench/transferbench/internal/workload"
	"github.com/go-transferbench/transferbench/transfer"
)

// The product that gives a GPU's tensor rate runs for this long to warm up, and is then timed for as long.
const (
	rooflineSide = 16384
	rooflineTime = 500 * time.Millisecond
)

func runRooflines(r *runner.Runner) error {
	gpus, err := shared.ListedGPUs(r)
	if err != nil {
		return err
	}
	r.Expect(2 * len(gpus))
	var (
		answer result.SpeedOfLight
		notes  text.Footnotes
		asides numberedNotes
	)
	table := text.Table{Borders: r.Style().Borders, Left: []int{0, 1}, Groups: []int{2, 5, 8}}
	table.Rule()
	table.Row("", "", "Memory", "GB/s", "", "bf16", "TFLOP/s", "", "Ridge", "FLOP/B")
	table.Row("GPU", "Model", "rated", "measured", "share", "rated", "measured", "share", "rated", "measured")
	table.Rule()
	for _, gpu := range gpus {
		memory, product := readMemory(r, gpu), runGEMM(r, gpu)
		notes.Add(memory)
		notes.Add(product)
		line := roofline(r.Machine.GPUs[gpu], memory.Transfers[0], product.Workloads[0])
		about := line.Notes
		if line.Method != "" {
			about = slices.Concat([]string{"gemm: " + line.Method}, about)
		}
		table.Row(slices.Concat([]string{line.GPU, line.Model + asides.mark(about)}, attainedCells(line.Memory, memory), attainedCells(line.Tensor, product),
			[]string{ratedText("%.1f", line.Ridge.Rated, line.Ridge.Doubtful), line.Ridge.Measured.Text("%.1f")})...)
		line.Notes = slices.Concat(line.Notes, ownNotes(memory, product))
		answer.Rooflines = append(answer.Rooflines, line)
	}
	table.Rule()
	r.Answer(table.String()+asides.String()+notes.Notes()+"\n", answer)
	return nil
}

// readMemory reads on every SM, which comes nearer the peak than a copy does.
func readMemory(r *runner.Runner, gpu int) result.Test {
	return r.Run(runner.Case{Test: transfer.Test{Transfers: []transfer.Transfer{{
		Src: []transfer.Mem{{Kind: transfer.Device, Index: gpu}},
		Exe: transfer.Exe{Kind: transfer.Kernel, Index: gpu}, SubExecutors: r.Machine.GPUs[gpu].SMs,
	}}}})
}

func runGEMM(r *runner.Runner, gpu int) result.Test {
	defer func(options transfer.Options) { r.Options = options }(r.Options)
	r.Options.WarmupTime, r.Options.Duration = rooflineTime, rooflineTime
	var c runner.Case
	if r.Machine.GPUs[gpu].Major < ptx.TensorMajor {
		c.Skip = "the GPU has no tensor cores for bfloat16"
	}
	return r.Compute([]workload.Task{{
		Exe: transfer.Exe{Kind: transfer.Kernel, Index: gpu}, Work: workload.Gemm{M: rooflineSide, N: rooflineSide, K: rooflineSide},
	}}, c)
}

// ratingOf returns the rating of a GPU that is present. If it has none, its notes say so.
func ratingOf(gpu transfer.GPU) sol.Rating {
	rating, known := sol.Of(gpu)
	if !known {
		rating.Notes = []string{"no tensor rates are known for this GPU"}
	}
	return rating
}

func roofline(gpu transfer.GPU, read result.Transfer, product result.Workload) result.Roofline {
	rating := ratingOf(gpu)
	memory, tensor := result.Attained{Rated: read.PeakGBps}, result.Attained{Measured: product.Rate}
	if product.Method.Implementation == transfer.PlainKernel {
		tensor.Measured = result.Number{}
	}
	if !read.Cached {
		memory.Measured, memory.Share = read.GBps, read.GBps.Over(read.PeakGBps)
	}
	tensor.Rated, tensor.Doubtful = ratedFigure(rating, "bf16")
	if !tensor.Doubtful {
		tensor.Share = tensor.Measured.Over(tensor.Rated)
	}
	const gigaPerTera = 1e3
	return result.Roofline{
		GPU: product.Exe.String(), Model: gpu.Name, Memory: memory, Tensor: tensor, Method: product.Method.String(), Notes: rating.Notes,
		Ridge: result.Attained{
			Rated: tensor.Rated.Times(gigaPerTera).Over(memory.Rated), Doubtful: tensor.Doubtful,
			Measured: tensor.Measured.Times(gigaPerTera).Over(memory.Measured),
		},
	}
}

func attainedCells(a result.Attained, from result.Test) []string {
	return []string{ratedText("%.1f", a.Rated, a.Doubtful), from.Cell("%.1f", a.Measured), a.Share.Times(100).Text("%.1f%%")}
}

// ownNotes returns the footnotes of some tests, for the formats that have them in the row.
func ownNotes(tests ...result.Test) (lines []string) {
	var notes text.Footnotes
	for _, test := range tests {
		notes.Add(test)
	}
	for line := range strings.Lines(notes.Notes()) {
		lines = append(lines, strings.TrimSpace(strings.TrimPrefix(line, "*")))
	}
	return lines
}
